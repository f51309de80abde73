"""Objects in a store such as S3, named by a URI and reached through `pyarrow.fs`.

Arrow is imported late, to keep `--help` quick.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeAlias, TypeVar
from urllib.parse import unquote

from deepcross._errors import DeepcrossError

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.fs import FileInfo, FileSystem

REQUEST_BYTES = 4 << 20  # Each read is a request, so an object is read in pieces of this size.
UPLOAD_BYTES = 64 << 20  # The most that waits in memory to be sent.
PARALLEL_REQUESTS = 8

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://([^/]*)(.*)", re.DOTALL)
# What may follow each scheme's "://". None of these can hold a key.
_ROOTS = {
    **dict.fromkeys(["s3", "gs", "gcs"], r"[\w.-]+"),  # A bucket.
    **dict.fromkeys(["abfs", "abfss"], r"[\w.-]+(@[\w.-]+)?"),  # A container, and its account.
    **dict.fromkeys(["hdfs", "viewfs"], r"[\w.-]+(:\d+)?"),  # A host, and its port.
}

Item = TypeVar("Item")
Result = TypeVar("Result")


class StoreError(DeepcrossError):
    """A request to a store failed."""


class AccessDenied(StoreError):
    """A store refused the key, or the key may not do what was asked."""


@dataclass(frozen=True, order=True)
class Bucket:
    """The root of a store, such as ``s3://logs``. The URIs that derive from it share a client."""

    uri: str

    @functools.cached_property
    def client(self) -> tuple[FileSystem, str]:
        """The file system, and its own name for this root."""
        from pyarrow.fs import FileSystem

        filesystem, root = FileSystem.from_uri(f"{self.uri}/")
        return filesystem, root


@dataclass(frozen=True, order=True)
class Uri:
    """A place in a store, with the methods of `Path` that make sense there. `locate` makes one.

    A folder is the start that the names of some objects share.
    """

    bucket: Bucket
    parts: tuple[str, ...] = ()
    # What a listing said of it. That spares a request for each question, as `os.DirEntry` does.
    listed: FileInfo | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return "/".join([self.bucket.uri, *self.parts])

    def __truediv__(self, names: str) -> Uri:
        return Uri(self.bucket, (*self.parts, *filter(None, names.split("/"))))

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Uri:
        return Uri(self.bucket, self.parts[:-1])

    @property
    def parents(self) -> list[Uri]:
        return [Uri(self.bucket, self.parts[:n]) for n in reversed(range(len(self.parts)))]

    def resolve(self) -> Uri:
        """Itself: a store has no links and no working folder."""
        return self

    def looked_up(self) -> Uri:
        """The same place, which answers later questions as the store does now."""
        return Uri(self.bucket, self.parts, self._info())

    def exists(self) -> bool:
        return bool(self._info().type.name != "NotFound")

    def is_dir(self) -> bool:
        return bool(self._info().type.name == "Directory")

    def is_file(self) -> bool:
        return bool(self._info().is_file)

    def size(self) -> int:
        return int(self._info().size)

    def iterdir(self) -> list[Uri]:
        """What a folder holds. Nothing if it does not exist."""
        from pyarrow.fs import FileSelector

        with self.requesting("list"):
            found = self._filesystem.get_file_info(FileSelector(self._key, allow_not_found=True))
        return [Uri(self.bucket, (*self.parts, info.base_name), info) for info in found]

    def open(self) -> pa.NativeFile:
        """Open the object. Call this, and read, inside `requesting`."""
        return self._filesystem.open_input_file(self._key)

    def read_bytes(self) -> bytes:
        with self.requesting("read"), self.open() as source:
            return bytes(source.read())

    def download(self, path: Path) -> None:
        with self.requesting("read"), self.open() as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy, REQUEST_BYTES)

    def upload(self, path: Path) -> None:
        """Store a file's content. The object appears, or is replaced, only once it is whole."""
        import pyarrow as pa

        def send() -> None:
            with (
                pa.memory_map(str(path)) as source,
                self._filesystem.open_output_stream(self._key, compression=None) as sink,
            ):
                while piece := source.read_buffer(UPLOAD_BYTES):
                    sink.write(piece)
                    sink.flush()

        # Closing the stream publishes what was sent so far. Ctrl-C would do that to half a file,
        # but it only interrupts the main thread.
        try:
            with self.requesting("write"), ThreadPoolExecutor(1) as pool:
                pool.submit(send).result()
        except AccessDenied:
            check_bucket(self)  # Some servers take the request for one to create the bucket.
            raise

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            with self.requesting("remove"):
                self._filesystem.delete_file(self._key)

    @contextmanager
    def requesting(self, verb: str) -> Iterator[None]:
        """Turn a failed request into an error that names this URI."""
        import pyarrow as pa

        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise self.error(verb, error) from None

    def error(self, verb: str, error: Exception) -> StoreError:
        failure = f"cannot {verb} {self}"
        if isinstance(error, FileNotFoundError):
            return StoreError(f"{failure}: it does not exist.\nCheck the name.")
        cause = str(error).strip().rpartition("AWS Error ")[2].rstrip(".")
        if re.search("ACCESS_DENIED|ACCESS_KEY|SIGNATURE|HTTP status 40[13]", cause):
            return AccessDenied(
                f"{failure}: the store refused the key ({cause}).\nCheck AWS_ACCESS_KEY_ID and "
                f"AWS_SECRET_ACCESS_KEY, and that the key may {verb} there."
            )
        if "NO_SUCH_BUCKET" in cause:
            return _missing_bucket(self)
        if "NETWORK_CONNECTION" in cause:
            return StoreError(
                f"{failure}: the connection failed ({cause}).\n"
                "Check the network and any AWS_ENDPOINT_URL, and try again."
            )
        return StoreError(f"{failure}: {cause}.\nCheck the name and your keys, and try again.")

    def _info(self) -> FileInfo:
        with self.requesting("read"):
            return self.listed or self._filesystem.get_file_info(self._key)

    @property
    def _filesystem(self) -> FileSystem:
        return self.bucket.client[0]

    @property
    def _key(self) -> str:
        return "/".join([self.bucket.client[1].rstrip("/"), *self.parts])


Location: TypeAlias = Path | Uri
PathOrUri: TypeAlias = str | os.PathLike[str] | Uri  # As a user or a caller may give it.


def locate(given: PathOrUri) -> Location:
    """The path or the place in a store that a user named. It makes no request.

    A URI that is refused may hold a secret, so its error shows only the scheme.

    >>> str(locate("s3://logs/2024/") / "a.csv"), locate("file:///logs/a%20b.csv").name
    ('s3://logs/2024/a.csv', 'a b.csv')
    """
    if isinstance(given, Uri):
        return given
    text = os.fspath(given)
    if not (match := _URI.fullmatch(text)):
        scheme, separator, _ = text.partition(":/")
        if separator and scheme in _ROOTS:
            raise DeepcrossError(
                f"a path that starts with {scheme}:/ lacks a slash, which pathlib drops.\n"
                f'Give the URI as text, such as "{scheme}://BUCKET/NAME".'
            )
        return Path(text)
    scheme, root, path = match[1].lower(), match[2], match[3]
    if scheme == "file" and not root:
        return Path(unquote(path))
    if scheme not in _ROOTS:
        raise DeepcrossError(
            f"deepcross cannot reach a URI that starts with {scheme}://\n"
            "Give a path, or a URI such as s3://BUCKET/NAME. The others are gs, abfs and hdfs."
        )
    if not re.fullmatch(_ROOTS[scheme], root) or re.search(r"\?[\w-]+=", path):
        raise DeepcrossError(
            f"a URI must be like {scheme}://BUCKET/NAME, with no key and no option in it.\n"
            "Set those in the environment, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
        )
    return Uri(Bucket(f"{scheme}://{root}")) / path


def local_path(given: PathOrUri, flag: str) -> Path:
    """The value of a flag that takes no URI."""
    if isinstance(place := locate(given), Uri):
        raise DeepcrossError(f"{place} is in a store.\nGive {flag} a folder on this machine.")
    return place


def _missing_bucket(place: Uri) -> StoreError:
    return StoreError(
        f"{place}: there is no bucket {place.bucket.uri}.\n"
        "Check its name and any AWS_ENDPOINT_URL, or create it."
    )


def check_bucket(place: Location) -> None:
    """Raise if a place that was not found is in a bucket that does not exist."""
    if isinstance(place, Uri):
        with suppress(AccessDenied):  # A key may be limited to one folder.
            if not Uri(place.bucket).exists():
                raise _missing_bucket(place)


def size_of(file: Location) -> int:
    return file.size() if isinstance(file, Uri) else file.stat().st_size


def in_parallel(request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Each item's result, in order. After a failure, the requests that still wait are dropped."""
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(request, items))
