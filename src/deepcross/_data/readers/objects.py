"""A log's objects in a store. Small ones are copied once, and others streamed in each pass.

A log is read several times, and a small object costs more in requests than in bytes.
"""

import contextlib
import itertools
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from deepcross._data.readers.files import MOVED, File
from deepcross._files import scratch_folder_of
from deepcross._stores import REQUEST_BYTES, Uri, in_parallel

MAX_COPY_BYTES = 64 << 20  # Of one object.
MAX_COPIES_BYTES = 2 << 30  # Of all of a log's, which also take at most a quarter of the free disk.


class Copies:
    """The scratch folder for the copies of one log's objects. It lasts as long as they do."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._free_bytes = 0
        self._numbers = itertools.count()

    def reserve(self, size: int, scratch: str) -> Path | None:
        """A new path for a copy of that size, if there is room for one."""
        if size > MAX_COPY_BYTES:
            return None
        if self._folder is None:
            self._folder = scratch_folder_of(self, scratch)
            self._free_bytes = min(MAX_COPIES_BYTES, shutil.disk_usage(self._folder).free // 4)
        if size > self._free_bytes:
            return None
        self._free_bytes -= size
        return self._folder / str(next(self._numbers))

    def release(self, path: Path, size: int) -> None:
        path.unlink()
        self._free_bytes += size


class StoredFile(File):
    def __init__(self, uri: Uri, size: int, copies: Copies) -> None:
        super().__init__(uri, size)
        self._uri = uri
        self._copies = copies
        self._copy: Path | None = None
        self._tag: bytes | None = None  # The store's name for the version that was first opened.

    @property
    def buffer_size(self) -> int:
        return 0 if self._copy else REQUEST_BYTES

    def open(self) -> contextlib.AbstractContextManager[pa.NativeFile]:
        return contextlib.closing(pa.OSFile(str(self._copy))) if self._copy else self._stream()

    def check(self) -> None:
        """This would cost a request, so the object is checked only when it is opened and closed."""

    def reserve_copy(self, scratch: str) -> Path | None:
        return None if self._copy else self._copies.reserve(self.size, scratch)

    def copy_to(self, path: Path) -> None:
        with self._stream() as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy, REQUEST_BYTES)
        self._copy = path

    def drop_copy(self) -> None:
        if self._copy:
            self._copies.release(self._copy, self.size)
            self._copy = None

    @contextlib.contextmanager
    def _stream(self) -> Iterator[pa.NativeFile]:
        with self._open_same_version() as source:
            try:
                yield source
            except OSError as error:
                self._open_same_version().close()  # A change would explain it.
                raise self._uri.error("read", error) from None
        self._open_same_version().close()

    def _open_same_version(self) -> pa.NativeFile:
        with self._uri.requesting("read"):
            try:
                source = self._uri.open()
            except FileNotFoundError:
                raise self._changed(MOVED) from None
            size, headers = source.size(), source.metadata()
        tag = headers.get("ETag", headers.get("etag", b""))
        if size != self.size:
            raise self._changed(f"it had {self.size:,} bytes, and now has {size:,}")
        if self._tag not in (None, tag):
            raise self._changed("another object took its place")
        self._tag = tag
        return source


def fetch(files: Iterable[File], scratch: str = "") -> None:
    """Copy the small objects among these files to the folder `scratch`, several at a time."""
    stored = [file for file in files if isinstance(file, StoredFile)]
    wanted = [(file, path) for file in stored if (path := file.reserve_copy(scratch))]
    in_parallel(lambda pair: pair[0].copy_to(pair[1]), wanted)


def drop_copies(files: Iterable[File]) -> None:
    """Make room for others, since these files will not be read."""
    for file in files:
        if isinstance(file, StoredFile):
            file.drop_copy()
