"""Expand paths, folders and globs to a list of files."""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from deepcross._errors import DeepcrossError, did_you_mean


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
    return files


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
        # "logs/**" matches a folder and its contents, which must not be read twice.
        folders = {match for match in matches if match.is_dir()}
        return [
            match
            for match in matches
            if folders.isdisjoint(match.parents) and not _is_hidden(match)
        ]
    neighbours = sorted(other.name for other in path.parent.glob("[!.]*"))
    hint = f"\n{did_you_mean(path.name, neighbours)}" if neighbours else ""
    raise DeepcrossError(f"{path}: no such file or folder.{hint}")


def _walk(path: Path) -> Iterator[Path]:
    """Yield the path if it is a file, or else the files below it, sorted and not hidden."""
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if not _is_hidden(child):
                yield from _walk(child)
    elif path.is_file():
        yield path
    else:
        raise DeepcrossError(
            f"{path} is not a regular file, and a log is read more than once.\n"
            "Save it to a file first."
        )


def _is_hidden(path: Path) -> bool:
    """Whether the path is a dotfile, or bookkeeping such as Spark's ``_SUCCESS``."""
    return path.name.startswith((".", "_"))
