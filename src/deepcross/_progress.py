"""A progress bar on standard error, shown if the `deepcross` logger is enabled for INFO."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from deepcross._world import is_under_torchrun

logger = logging.getLogger("deepcross")


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function that advances it by a number of rows."""
    console = Console(stderr=True)
    counters = TextColumn("{task.completed:,.0f} rows, {task.fields[rate]:,.0f} rows/s")
    columns = (TextColumn(title), BarColumn(), counters, TimeElapsedColumn())
    is_leader = not is_under_torchrun() or os.environ["RANK"] == "0"
    shown = is_leader and console.is_terminal and logger.isEnabledFor(logging.INFO)
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task(title, total=total, rate=0)
        start = time.perf_counter()
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            bar.update(task, completed=done, rate=done / (time.perf_counter() - start))

        yield advance
