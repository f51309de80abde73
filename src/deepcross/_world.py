"""The workers that share a job, as code that needs no torch sees them. Usually there is one."""

import functools
import operator
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from deepcross._errors import DeepcrossError

CONTACT_SECONDS = 5.0

Item = TypeVar("Item")
Value = TypeVar("Value")


class LostWorker(DeepcrossError):
    """Another worker has died, or cannot be reached."""


@dataclass(frozen=True)
class World:
    """Collective operations. Every worker must call them in the same order.

    This class is a world of one. `ProcessGroup` gives the first two methods their other workers.
    """

    rank: int = 0
    world_size: int = 1

    def all_gather_object(self, value: Value) -> list[Value]:
        """Each worker's value, in order of rank."""
        return [value]

    def all_to_all(self, messages: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Send an array of bytes to each rank, and return the one that each has sent here."""
        return list(messages)

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def is_distributed(self) -> bool:
        return self.world_size > 1

    def broadcast_object(self, compute: Callable[[], Value]) -> Value:
        """Call `compute` on the leader alone, and return its result on every worker."""
        return cast(Value, self.all_gather_object(compute() if self.is_leader else None)[0])

    def reduce(self, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
        """Merge the workers' values in order of rank, so that all get the same result."""
        return functools.reduce(merge, self.all_gather_object(value))

    def sum(self, value: Value) -> Value:
        """The total of the workers' values. Lists are joined."""
        return self.reduce(value, operator.add)

    def concatenate(self, array: np.ndarray) -> np.ndarray:
        return np.concatenate(self.all_gather_object(array))

    def interleave(self, items: Iterable[Item]) -> Iterator[Item]:
        """Every worker's items, in one order on all. One item of each is in memory at a time."""
        own = iter(items)
        while True:
            turn = [item for item in self.all_gather_object(next(own, None)) if item is not None]
            if not turn:
                return
            yield from turn

    def keeping_in_touch(self, items: Iterable[Item]) -> Iterator[Item]:
        """This worker's items, for a long loop that has no collective operation of its own.

        The workers meet every few seconds until all are done. So one that fails soon stops the
        others, and one that ends early does not time out.
        """
        last_contact = time.monotonic()
        for item in items:
            yield item
            if time.monotonic() - last_contact >= CONTACT_SECONDS:
                self.all_gather_object("busy")
                last_contact = time.monotonic()
        while "busy" in self.all_gather_object("done"):
            pass

    def own_part(self, length: int) -> slice:
        """This worker's part of `range(length)`."""
        return even_part(length, self.rank, self.world_size)


ALONE = World()


def even_part(length: int, number: int, parts: int) -> slice:
    """
    >>> even_part(5, 0, 2), even_part(5, 1, 2)
    (slice(0, 2, None), slice(2, 5, None))
    """
    return slice(length * number // parts, length * (number + 1) // parts)


def is_under_torchrun() -> bool:
    return "WORLD_SIZE" in os.environ and "RANK" in os.environ
