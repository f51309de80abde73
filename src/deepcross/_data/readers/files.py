"""The bytes of a log's file, which must stay as they are while the log is in use."""

import contextlib
import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from deepcross._errors import DeepcrossError
from deepcross._stores import Location

MOVED = "it was moved or deleted"


class File(ABC):
    """A file on this machine or an object in a store, as it was when it was listed."""

    def __init__(self, location: Location, size: int) -> None:
        self.location = location
        self.name = str(location)
        self.size = size  # In bytes.

    @abstractmethod
    def open(self) -> contextlib.AbstractContextManager[pa.NativeFile]:
        """Open it for reading at any position."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the file is no longer as it was."""

    @property
    def buffer_size(self) -> int:
        """How many bytes to read at a time, or 0 if small reads are cheap."""
        return 0

    @functools.cached_property
    def start(self) -> bytes:
        """The first bytes, which show the format."""
        with self.open() as source:
            return bytes(source.read(5))

    @functools.cached_property
    def digest(self) -> str:
        """A short hash of the content, which identifies the file whatever its name and place."""
        sha256 = hashlib.sha256()
        with self.open() as source:
            while piece := source.read(self.buffer_size or 1 << 20):
                sha256.update(piece)
        return sha256.hexdigest()[:16]

    def _changed(self, change: str) -> DeepcrossError:
        return DeepcrossError(
            f"{self.name} changed while it was being read: {change}.\n"
            "Start again when nothing writes to it, or give a copy of it."
        )


class LocalFile(File):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stat = path.stat()
        super().__init__(path, self._stat.st_size)

    def open(self) -> contextlib.AbstractContextManager[pa.NativeFile]:
        self._path.open("rb").close()  # Python's error names the file and the cause apart.
        return contextlib.closing(pa.OSFile(self.name))

    def check(self) -> None:
        if change := self._change():
            raise self._changed(change) from None

    def _change(self) -> str | None:
        before = self._stat
        try:
            now = self._path.stat()
        except FileNotFoundError:
            return MOVED
        if now.st_ino != before.st_ino:
            return "another file took its place"
        if now.st_size != before.st_size:
            return f"it had {before.st_size:,} bytes, and now has {now.st_size:,}"
        if now.st_mtime_ns != before.st_mtime_ns:
            return "it was written to"
        return None


@contextlib.contextmanager
def unchanged(files: Sequence[File]) -> Iterator[None]:
    """Check the files at the end of a `with` block.

    A change also replaces any error from the block, since half a row is only its symptom.
    """
    try:
        yield
    finally:
        for file in files:
            file.check()
