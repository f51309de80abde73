"""What a worker has to say about its own files reaches the user once, through the leader."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from deepcross._world import World

logger = logging.getLogger("deepcross")


@contextmanager
def notes_through_leader(world: World) -> Iterator[None]:
    """At the end of the `with` block, the leader logs whatever only other workers have logged."""
    notes: dict[str, int] = {}

    def keep(record: logging.LogRecord) -> bool:
        notes[record.getMessage()] = record.levelno
        return world.is_leader

    level = logger.level
    if not world.is_leader:
        logger.setLevel(logging.INFO)
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
        logger.setLevel(level)
    for message, severity in world.reduce(notes, dict.__or__).items():
        if world.is_leader and message not in notes:
            logger.log(severity, message)
