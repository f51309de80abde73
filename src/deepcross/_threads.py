"""Spread independent tasks over the cores."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Literal, Self, TypeVar

import joblib
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from deepcross._world import even_part

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores(processes: int = 1) -> int:
    """How many cores each of so many processes may use.

    They share the CPU affinity and the container's quota. `OMP_NUM_THREADS` limits each of them.
    """
    share = max(1, int(joblib.cpu_count()) // processes)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # It may be a list.
    return min(share, int(limit)) if limit.isdecimal() and int(limit) > 0 else share


def even_slices(length: int, parts: int) -> list[slice]:
    """Split `range(length)` into `parts` slices of nearly equal size.

    >>> even_slices(5, 2)
    [slice(0, 2, None), slice(2, 5, None)]
    """
    return [even_part(length, number, parts) for number in range(parts)]


class Threads:
    """A thread pool for Numba kernels, Arrow and torch, all of which release the GIL."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or cores()
        self._pool = ThreadPoolExecutor(self.count)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run `task` on every item in parallel, and return the results in order."""
        if self.count == 1:
            return list(map(task, items))
        items = list(items)
        # With a thread for every item, the caller takes the first, and need not be woken after it.
        own = 1 if len(items) <= self.count else 0
        futures = [self.submit(task, item) for item in items[own:]]
        try:
            return [*map(task, items[:own]), *(future.result() for future in futures)]
        finally:
            for future in futures:
                future.cancel()

    def submit(self, task: Callable[[Item], Result], item: Item) -> Future[Result]:
        """Start `task(item)` in the background, with the caller's context variables."""
        return self._pool.submit(contextvars.copy_context().run, task, item)


class Prefetched(Iterator[Item]):
    """Makes the next item on another thread, while the caller works on the last. None is no item.

    >>> with Prefetched(iter("ab")) as letters:
    ...     list(letters)
    ['a', 'b']
    """

    def __init__(self, items: Iterator[Item]) -> None:
        self._items, self._thread = items, Threads(1)
        self._next = self._start_next()

    def _start_next(self) -> Future[Item | None]:
        return self._thread.submit(lambda items: next(items, None), self._items)

    def __next__(self) -> Item:
        if (item := self._next.result()) is None:
            raise StopIteration
        self._next = self._start_next()
        return item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait([self._next])


class _LibraryThreads:
    """The thread pools of Arrow and of NumPy's BLAS, which belong to the whole process.

    Of calls that overlap, the first sets the limits and the last lifts them.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        self._undo = ExitStack()

    @functools.cached_property
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    @contextmanager
    def limit(self, threads: int | Literal["auto"]) -> Iterator[None]:
        """Give Arrow at most `threads`. BLAS gets one, since our own threads call it."""
        with self._lock:
            if not self._users:
                limiter = _on_new_thread(functools.partial(self._blas.limit, limits=1))
                self._undo.callback(_on_new_thread, limiter.restore_original_limits)
                self._undo.callback(pa.set_cpu_count, pa.cpu_count())
                pa.set_cpu_count(min(pa.cpu_count(), cores() if threads == "auto" else threads))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


def _on_new_thread(task: Callable[[], Result]) -> Result:
    """Once a thread has limited OpenBLAS, threadpoolctl lets no other do so until it has ended."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(task).result()


limit_library_threads = _LibraryThreads().limit
