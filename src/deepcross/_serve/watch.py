"""Poll a model that may be replaced at any time."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

POLL_SECONDS = 0.5


Signature = tuple[int, ...]


class ModelWatcher:
    """Detects a new model. Create it before reading the model, or a change may be missed.

    A model is a main file, and parts beside it whose names match the pattern `parts`. A copy may
    bring the main file first, so after a failed load a change to the parts counts too.
    """

    def __init__(self, path: Path, parts: str) -> None:
        self._path = path
        self._pattern = parts
        self._main = signature(path)
        self._has_failed = False
        self._parts_at_load: dict[Path, Signature] = {}
        self._parts_at_last_check: dict[Path, Signature] = {}

    def has_changed(self) -> bool:
        """Whether there is something new to load since the last check."""
        previous_main, self._main = self._main, signature(self._path)
        if self._main != previous_main:
            return True
        if not self._has_failed:
            return False
        previous, parts = self._parts_at_last_check, self._parts()
        self._parts_at_last_check = parts
        # Parts that are still growing are not worth a try.
        return parts == previous and parts != self._parts_at_load

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Wrap an attempt to load the model, so that the watcher knows whether it failed."""
        self._parts_at_load = self._parts_at_last_check = self._parts()
        self._has_failed = True
        yield
        self._has_failed = False

    def _parts(self) -> dict[Path, Signature]:
        try:
            folders = {self._path.parent, Path(os.path.realpath(self._path)).parent}
            return {p: signature(p) for folder in folders for p in folder.glob(self._pattern)}
        except OSError:
            return {}


def signature(path: Path | str) -> Signature:
    """What changes when a file is written or replaced. Empty if there is none."""
    try:
        status = os.stat(path)  # noqa: PTH116  (it is far quicker than making a Path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def run_periodically(task: Callable[[], None]) -> Iterator[None]:
    """Run `task` on a background thread every `POLL_SECONDS`, until the block ends."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(POLL_SECONDS):
            task()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
