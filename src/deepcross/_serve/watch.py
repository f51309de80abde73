"""Poll a file that may be replaced at any time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

POLL_SECONDS = 0.5


class FileWatcher:
    """Detects changes to a file. Create it before reading the file, or a change may be missed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_signature = self._signature()

    def has_changed(self) -> bool:
        """Whether the file has changed, appeared or vanished since the last check."""
        previous = self._last_signature
        self._last_signature = self._signature()
        return previous != self._last_signature

    def _signature(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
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
