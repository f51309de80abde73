"""Expand paths, folders and globs to a list of files."""

import fnmatch
import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from deepcross._errors import DeepcrossError, did_you_mean

# Tables that keep the files of their old versions, by the bookkeeping that is in their folders.
_VERSIONED_TABLES = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/snap-*.avro": "Iceberg"}
_DRAFT_ENDINGS = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._copying_", "~")


def list_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files that the paths name, in the order given, with folders and globs sorted."""
    files = []
    for given in paths:
        if not os.fspath(given):
            raise DeepcrossError("the path of the data is empty.\nName a file, folder or glob.")
        path = Path(given)
        found = [file for match in _expand_glob(path) for file in _walk(match)]
        if not found:
            raise DeepcrossError(f"{path} holds no data files.\nName a CSV, JSON or Parquet file.")
        files += found
    _refuse_versioned_tables(files)
    return files


def list_event_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Like `list_files`, but a folder is a feed: it may be empty, and may hold drafts."""
    files: list[Path] = []
    for path in paths:
        is_folder = os.fspath(path) and Path(path).is_dir()
        files += map(Path, feed_files(Path(path))) if is_folder else list_files([path])
    return files


def feed_files(folder: Path) -> list[str]:
    """The files in and below a folder that is being written to, without those named as drafts."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        finished = (name for name in names if not name.lower().endswith(_DRAFT_ENDINGS))
        files += [f"{parent}{os.sep}{name}" for name in finished if not _is_hidden(name)]
    return sorted(files)


def digest(path: Path) -> str:
    """A short hash of a file's content, which identifies the file whatever its name."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _expand_glob(path: Path) -> list[Path]:
    """The path itself if it exists, or else its matches as a glob. Raise if there are none."""
    if path.exists():
        return [path]
    pattern = os.path.expanduser(path)  # noqa: PTH111  (Path.expanduser raises on "~name")
    if matches := sorted(map(Path, glob.glob(pattern, recursive=True))):  # noqa: PTH207
        matches = [match for match in matches if not _reaches_hidden(match, Path(pattern))]
        # "logs/**" matches a folder and its contents, which must not be read twice.
        folders = {match for match in matches if match.is_dir()}
        return [match for match in matches if folders.isdisjoint(match.parents)]
    neighbours = sorted(other.name for other in path.parent.glob("[!.]*"))
    hint = f"\n{did_you_mean(path.name, neighbours)}" if neighbours else ""
    raise DeepcrossError(f"{path}: no such file or folder.{hint}")


def _walk(path: Path) -> Iterator[Path]:
    """Yield the path if it is a file, or else the files below it, sorted and not hidden."""
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if not _is_hidden(child.name):
                yield from _walk(child)
    elif path.is_file():
        yield path
    else:
        raise DeepcrossError(
            f"{path} is not a regular file, and a log is read more than once.\n"
            "Save it to a file first."
        )


def _is_hidden(name: str) -> bool:
    """Whether this is a dotfile, or bookkeeping such as Spark's ``_SUCCESS`` and ``_temporary``.

    A name such as ``_day=3`` is a partition, and holds data.
    """
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _reaches_hidden(match: Path, pattern: Path) -> bool:
    """Whether a glob's match is hidden or in a hidden folder, which the glob did not ask for."""
    asked_for = list(filter(_is_hidden, pattern.parts))
    return any(
        _is_hidden(name) and not any(fnmatch.fnmatch(name, part) for part in asked_for)
        for name in match.parts
    )


def _refuse_versioned_tables(files: Iterable[Path]) -> None:
    """Raise if a Parquet file belongs to a table whose log says which of its files still count."""
    parents = {file.resolve().parent for file in files if file.suffix == ".parquet"}
    for folder in sorted({folder for parent in parents for folder in (parent, *parent.parents)}):
        for bookkeeping, kind in _VERSIONED_TABLES.items():
            if any(folder.glob(bookkeeping)):
                raise DeepcrossError(
                    f"{folder} is a table in the {kind} format, which is not read: its files may "
                    "hold rows that were deleted or overwritten.\n"
                    "Export its current version to another folder, as plain Parquet."
                )
