"""Expand paths, URIs, folders and globs to a list of files."""

import fnmatch
import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from deepcross._data.readers import delta
from deepcross._data.readers.files import File, LocalFile
from deepcross._data.readers.objects import Copies, StoredFile
from deepcross._data.readers.partitions import Partition, partition_of
from deepcross._data.readers.parts import Part
from deepcross._errors import DeepcrossError, did_you_mean
from deepcross._stores import (
    AccessDenied,
    Location,
    PathOrUri,
    Uri,
    check_bucket,
    in_parallel,
    locate,
)

_DRAFT_ENDINGS = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._copying_", "~")

Listable: TypeAlias = PathOrUri | Part  # A part has been listed already, and stays as it is.
PartitionFilter: TypeAlias = Callable[[Partition], bool]


def as_paths(source: object) -> list[Listable]:
    """The paths that a user gave, alone or in a list. None at all if it is a frame."""
    given = source if isinstance(source, list | tuple) else [source]
    paths = [path for path in given if isinstance(path, str | os.PathLike | Uri | Part)]
    return paths if len(paths) == len(given) else []


def describe(paths: Sequence[Listable]) -> str:
    """A name for them all, to use in messages."""
    first = paths[0].file.name if isinstance(paths[0], Part) else locate(paths[0])
    return str(first) + (f" (and {len(paths) - 1} more)" if len(paths) > 1 else "")


def list_files(
    paths: Iterable[Listable], is_wanted: PartitionFilter = lambda _: True, *, is_feed: bool = False
) -> list[Part]:
    """The files that the paths name, in the order given, with folders and globs sorted.

    A folder is opened only if its partition `is_wanted`. If `is_feed`, a folder that is named may
    be empty, and may hold drafts.
    """
    lister = _Lister(is_wanted)
    parts = []
    for given in paths:
        if given == "":
            raise DeepcrossError("the path of the data is empty.\nName a file, folder or glob.")
        parts += [given] if isinstance(given, Part) else lister.parts(locate(given), is_feed)
    lister.refuse_parts_of_tables()
    return parts


def feed_files(folder: Path) -> list[str]:
    """The files in and below a folder that is being written to, without those named as drafts."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        finished = (name for name in names if not _is_draft(name))
        files += [f"{parent}{os.sep}{name}" for name in finished if not _is_hidden(name)]
    return sorted(files)


class _Lister:
    """Lists each folder once, since in a store that is a request."""

    def __init__(self, is_wanted: PartitionFilter) -> None:
        self._is_wanted = is_wanted
        self._skipped = 0  # Places that were not wanted.
        self._listings: dict[Location, dict[str, Location]] = {}
        self._parquet_folders: set[Location] = set()
        self._copies = Copies()

    def parts(self, place: Location, is_feed: bool) -> list[Part]:
        skipped_before = self._skipped
        place = _looked_up(place)
        is_feed = is_feed and place.is_dir()
        matches = [place] if place.exists() else self._glob(place)
        parts = list(self._walk(matches, is_feed))
        if parts or is_feed or self._skipped > skipped_before:
            return parts
        if matches:
            raise DeepcrossError(f"{place} holds no data files.\nName a CSV, JSON or Parquet file.")
        check_bucket(place)
        neighbours = []
        with suppress(OSError, AccessDenied):
            neighbours = [name for name in self._list(place.parent) if not name.startswith(".")]
        hint = f"\n{did_you_mean(place.name, neighbours)}" if neighbours else ""
        raise DeepcrossError(f"{place}: no such file or folder.{hint}")

    def refuse_parts_of_tables(self) -> None:
        """Raise if a Parquet file was in a table whose log says which of its files still count."""
        parents = {parent.resolve() for parent in self._parquet_folders}
        for folder in sorted({f for parent in parents for f in (parent, *parent.parents)}, key=str):
            with suppress(AccessDenied, PermissionError):  # Only a folder below may be allowed.
                if kind := self._table_format(folder):
                    remedy = "Export its current version to another folder, as plain Parquet."
                    if kind == "Delta":
                        remedy = "Name the table itself, and choose rows with --since and --until."
                    raise DeepcrossError(
                        f"{folder} is a table in the {kind} format, whose files may hold rows that "
                        f"were deleted or overwritten.\n{remedy}"
                    )

    def _table_format(self, folder: Location) -> str | None:
        if self._child(folder, delta.LOG_FOLDER):
            return "Delta"
        if self._child(folder, ".hoodie"):
            return "Hudi"
        metadata = self._child(folder, "metadata")
        if metadata and metadata.is_dir() and fnmatch.filter(self._list(metadata), "snap-*.avro"):
            return "Iceberg"
        return None

    def _glob(self, pattern: Location) -> list[Location]:
        """A glob's matches, sorted. It is matched a name at a time, to open no needless folder."""
        if isinstance(pattern, Path):
            pattern = Path(os.path.expanduser(pattern))  # noqa: PTH111  (Path's raises on "~name")
        steps: list[Location] = [pattern, *pattern.parents]
        steps.reverse()
        while len(steps) > 1 and not glob.has_magic(steps[1].name):
            del steps[0]
        found = [start] if (start := _looked_up(steps[0])).exists() else []
        for name in (step.name for step in steps[1:]):
            if name == "**":
                found = self._with_folders_below(found)
            elif glob.has_magic(name):
                children = (c for f in self._open(found) for c in self._children(f, asked=name))
                found = [child for child in children if fnmatch.fnmatchcase(child.name, name)]
            else:
                found = [c for f in self._wanted_folders(found) if (c := self._child(f, name))]
        # "logs/**" matches a folder and its contents, which must not be read twice.
        matches = set(found)
        outermost = (match for match in matches if matches.isdisjoint(match.parents))
        return sorted(outermost, key=lambda match: match.parts)

    def _with_folders_below(self, places: list[Location]) -> list[Location]:
        if not (folders := self._open(places)):
            return []
        return folders + self._with_folders_below([c for f in folders for c in self._children(f)])

    def _walk(self, places: list[Location], is_feed: bool) -> Iterator[Part]:
        """Yield the places that are files, and the files below the others that are not hidden."""
        opened = set(self._open(places))
        for place in places:
            if place in opened and delta.LOG_FOLDER in self._list(place):
                yield from self._delta_parts(place)
            elif place in opened:
                yield from self._walk(self._children(place), is_feed)
            elif not place.is_dir() and not (is_feed and _is_draft(place.name)):
                yield from self._plain_part(place)

    def _plain_part(self, place: Location) -> Iterator[Part]:
        if not place.is_file():
            raise DeepcrossError(
                f"{place} is not a regular file, and a log is read more than once.\n"
                "Save it to a file first."
            )
        if self._admits(partition := partition_of(place.parent)):
            if place.suffix == ".parquet":
                self._parquet_folders.add(place.resolve().parent)
            yield Part(self._file(place), partition)

    def _delta_parts(self, table: Location) -> Iterator[Part]:
        schema, files = delta.current_version(table)
        for path, size, partition in files:
            if self._admits(partition):
                try:
                    file = self._file(table / path, size)
                except FileNotFoundError:
                    raise DeepcrossError(
                        f"the Delta table {table} lacks its file {path}.\nCopy the table again."
                    ) from None
                yield Part(file, partition, has_partition_columns=True, table=schema)

    def _file(self, place: Location, size: int | None = None) -> File:
        if isinstance(place, Path):
            return LocalFile(place)
        return StoredFile(place, place.size() if size is None else size, self._copies)

    def _open(self, places: list[Location]) -> list[Location]:
        """List the wanted folders among the places, several at a time, and return them."""
        folders = self._wanted_folders(places)
        in_parallel(self._list, folders)
        return folders

    def _wanted_folders(self, places: list[Location]) -> list[Location]:
        return [place for place in places if place.is_dir() and self._admits(partition_of(place))]

    def _admits(self, partition: Partition) -> bool:
        is_wanted = self._is_wanted(partition)
        self._skipped += not is_wanted
        return is_wanted

    def _list(self, folder: Location) -> dict[str, Location]:
        if folder not in self._listings:
            children: list[Location] = [*folder.iterdir()]
            # Some tools mark a store's folder with an empty object of its name. The folder wins.
            children.sort(key=lambda child: (child.name, child.is_dir()))
            self._listings[folder] = {child.name: child for child in children}
        return self._listings[folder]

    def _children(self, folder: Location, asked: str = "") -> list[Location]:
        """What a folder holds. Hidden names count only if a glob has `asked` for such a start."""
        children = self._list(folder).values()
        return [child for child in children if _is_hidden(asked) or not _is_hidden(child.name)]

    def _child(self, folder: Location, name: str) -> Location | None:
        if isinstance(folder, Uri) and folder in self._listings:
            return self._listings[folder].get(name)
        return child if (child := _looked_up(folder / name)).exists() else None


def _looked_up(place: Location) -> Location:
    return place.looked_up() if isinstance(place, Uri) else place


def _is_hidden(name: str) -> bool:
    """Whether this is a dotfile, or bookkeeping such as Spark's ``_SUCCESS`` and ``_temporary``.

    A name such as ``_day=3`` is a partition, and holds data.
    """
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_draft(name: str) -> bool:
    return name.lower().endswith(_DRAFT_ENDINGS)
