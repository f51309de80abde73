"""Spread independent tasks over the cores."""

import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def even_slices(length: int, parts: int) -> list[slice]:
    """Split `range(length)` into `parts` slices of nearly equal size.

    >>> even_slices(5, 2)
    [slice(0, 2, None), slice(2, 5, None)]
    """
    edges = (np.arange(parts + 1) * length // parts).tolist()
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


class Threads:
    """A thread pool for Numba kernels, Arrow and torch, all of which release the GIL."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or cores()
        self._pool = ThreadPoolExecutor(self.count)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run `task` on every item in parallel, and return the results in order."""
        if self.count == 1:
            return list(map(task, items))
        return list(self._pool.map(task, items))

    def submit(self, task: Callable[[Item], Result], item: Item) -> Future[Result]:
        """Start `task(item)` in the background."""
        return self._pool.submit(task, item)
