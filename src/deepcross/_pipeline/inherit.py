"""What an update takes over from the model that it starts from."""

import dataclasses
import logging
from collections.abc import Collection

from deepcross._data import Column, names
from deepcross._dataset.recurrence import NON_RECURRING
from deepcross._errors import DeepcrossError
from deepcross._settings import Role, Settings

# These describe one run or one log, and start from their defaults each time.
PER_RUN = (
    "negative_rate",
    "allow_seen",
    "since",
    "until",
    "epochs",
    "seed",
    "device",
    "precision",
    "threads",
    "scratch",
)
# These made the shape of the model, which an update cannot change.
FIXED = (
    "label",
    "target",
    "position",
    "features",
    "user",
    "item",
    "delay",
    "history_size",
    "list_separator",
    "plain",
    "embedding_size",
    "numbers",
    "statistics",
    "recipe",
    "cross",
    "structure",
    "cross_layers",
    "rank",
    "experts",
    "hidden",
    "large_hidden",
    "batch_norm",
    "members",
)
MOVABLE = (Role.weight, Role.impressions, Role.group)

logger = logging.getLogger("deepcross")


def inherit_settings(previous: Settings, given: Settings, explicit: Collection[str]) -> Settings:
    """The settings of an update. A `given` default is no change, unless it is `explicit`."""
    defaults = Settings()
    changes = {
        name: value
        for name, value in dataclasses.asdict(given).items()
        if name in PER_RUN or name in explicit or value != getattr(defaults, name)
    }
    for name in FIXED:
        if name in changes and changes[name] != getattr(previous, name):
            raise _unchangeable(f'setting "{name}"', repr(getattr(previous, name)))
    was_sampled = previous.negative_rate < 1
    if was_sampled and given.negative_rate == 1 and "negative_rate" not in explicit:
        logger.warning(
            f"the model's last log kept {previous.negative_rate:g} of its non-clicks, and this one "
            "is taken to keep them all. If it is sampled too, give --negative-rate."
        )
    return previous.updated(changes)


def inherit_columns(previous: list[Column], settings: Settings) -> list[Column]:
    """The columns of an update. Roles stay, but a `MOVABLE` one may go to an unused column."""
    columns = {column.name: column for column in previous}
    for name, column in columns.items():
        if column.role in MOVABLE and column.reason.startswith("named by"):
            columns[name] = Column(name, Role.ignored, f"no longer the {column.role}")
    for named in settings.named_roles():
        name = names.match([named.column], columns).get(named.column, named.column)
        before = columns[name].role if name in columns else Role.ignored
        if named.role in MOVABLE and before is Role.ignored:
            columns[name] = Column(name, named.role, f"named by --{named.setting}")
        elif named.role is not before and not (
            name in columns and columns[name].reason == NON_RECURRING
        ):
            raise _unchangeable(f'column "{named.column}"', before)
    return list(columns.values())


def _unchangeable(what: str, before: str) -> DeepcrossError:
    return DeepcrossError(
        f"{what} is {before} in the model to go on from, and an update cannot change that.\n"
        "Leave it as it was, or train a new model."
    )
