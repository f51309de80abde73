"""Noticing that a file has changed while it was in use."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepcross._errors import DeepcrossError


class FileVersion:
    """A path, with the state of its file at the time that this object was made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stat = path.stat()

    def __fspath__(self) -> str:
        return str(self.path)

    def check(self) -> None:
        """Raise if the file is no longer as it was."""
        if change := self._change():
            raise DeepcrossError(
                f"{self.path} changed while it was being read: {change}.\n"
                "Start again when nothing writes to it, or give a copy of it."
            ) from None

    def _change(self) -> str | None:
        before = self._stat
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return "it was moved or deleted"
        if now.st_ino != before.st_ino:
            return "another file took its place"
        if now.st_size != before.st_size:
            return f"it had {before.st_size:,} bytes, and now has {now.st_size:,}"
        if now.st_mtime_ns != before.st_mtime_ns:
            return "it was written to"
        return None


@contextlib.contextmanager
def unchanged(files: Sequence[FileVersion]) -> Iterator[None]:
    """Check the files at the end of a `with` block.

    A change also replaces any error from the block, since half a row is only its symptom.
    """
    try:
        yield
    finally:
        for file in files:
            file.check()
