"""A log: files or a frame, read as one stream of batches."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from deepcross._data import names
from deepcross._data.batch import Batch, LogState
from deepcross._data.readers.delimited import DelimitedFile
from deepcross._data.readers.files import unchanged
from deepcross._data.readers.formats import open_file
from deepcross._data.readers.frames import Frame
from deepcross._data.readers.jsonl import JsonLinesFile
from deepcross._data.readers.libsvm import LibsvmFile
from deepcross._data.readers.objects import fetch
from deepcross._data.readers.parts import Part, PartReader, SomeRows, hash_files
from deepcross._data.readers.paths import as_paths, describe, list_files
from deepcross._data.readers.reader import Chunk, Reader
from deepcross._data.readers.shares import own_shares
from deepcross._data.values.labels import Label, LabelValues
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError, did_you_mean
from deepcross._settings import Role
from deepcross._world import ALONE, World


class NoRows(DeepcrossError):
    """A log is empty, which for some uses is no fault."""


class _Heading(NamedTuple):
    """What every worker must know of a file that has rows, whoever reads it."""

    file_number: int
    name: str
    columns: list[str]
    is_json_lines: bool
    id_columns: list[str]
    implied_roles: dict[str, Role]


class Log:
    """Rows that can be streamed any number of times. Make one with `open_log`.

    ``columns`` are those of the first file, or the keys of all the files if they are JSON Lines.
    If a file spells an expected name differently, such as "Click" for "click", ``columns`` has the
    expected spelling.

    Among several workers, the readers and so the batches are those of this worker's share.
    """

    def __init__(
        self, name: str, readers: Sequence[Reader], expected: Sequence[str], world: World = ALONE
    ) -> None:
        self.name = name
        self.world = world
        self._readers = [reader for reader in readers if not reader.is_empty]
        headings = world.sum(list(map(_heading, self._readers)))
        if not headings:
            raise NoRows(f"{name} has no rows.\nGive a log with at least one row of data.")
        headings.sort(key=lambda heading: heading.file_number)
        # The files that have rows.
        self.parts = [reader.part for reader in self._readers if isinstance(reader, PartReader)]
        first = headings[0]
        found = _all_columns(headings)
        names.check(found, first.name)
        matched = names.match(expected, found)
        expected_spelling = {actual: wanted for wanted, actual in matched.items()}
        self.columns = [expected_spelling.get(column, column) for column in found]
        # Columns whose integers are known from the file format to be ids, not quantities.
        self.id_columns = first.id_columns
        # The roles that the file format gives to some columns, such as libsvm's ``qid``.
        self.implied_roles = first.implied_roles
        self._state = LogState()

    def source_of(self, column: str) -> str:
        """Where a column comes from, for a message."""
        return self.name

    @property
    def unjoined(self) -> "Log":
        """The log without the columns of any side tables."""
        return self

    def batches(self, columns: Sequence[str], *, labelled: bool = False) -> Iterator[Batch]:
        """Yield the given columns in batches, in input order, matching each file's by name.

        A row of only delimiters may be a spreadsheet's padding or a row with every value missing.
        If ``labelled``, every real row has a label, so such a row is padding and is skipped.
        """
        self._state.stray_words.start_pass()
        for reader in self._readers:
            for chunk in self._read(reader, columns):
                if chunk.empty_rows:
                    self._report_empty_row(reader, chunk, skipped=labelled)
                    if labelled:
                        chunk = chunk.without_empty_rows()
                if chunk.rows:
                    yield Batch(reader.name, list(dict.fromkeys(columns)), chunk, self._state)
        if not self.world.is_distributed:
            self._state.stray_words.finish_pass()

    def merge_findings(self) -> None:
        """Once each worker has read all its batches, judge the labels and stray words of all."""
        self._state.merge(self.world, self.name)
        self._state.stray_words.finish_pass()

    def label_values(self, label: Label) -> LabelValues:
        """The values of the label in the batches whose labels have been read so far."""
        return self._state.label_values(label)

    def files_by_digest(self) -> dict[str, str]:
        """The name of each file, under every digest that a model may have recorded for it."""
        hash_files(self.parts)
        return {digest: part.file.name for part in self.parts for digest in part.known_as}

    def only(self, mask: np.ndarray) -> "Log":
        """The rows of a frame that a mask keeps."""
        [frame] = self._readers
        return Log(self.name, [SomeRows(frame, mask)], self.columns)

    def _read(self, reader: Reader, columns: Sequence[str]) -> Iterator[Chunk]:
        """Yield a reader's chunks. Raise if its file has changed since the log was opened."""
        files = [reader.part.file] if isinstance(reader, PartReader) else []
        with unchanged(files):
            chunks = reader.read(list(self._match_columns(columns, reader).values()))
        while True:
            with unchanged(files):
                chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk

    def _report_empty_row(self, reader: Reader, chunk: Chunk, *, skipped: bool) -> None:
        if self._state.is_first_report(f"empty rows in {reader.name}"):
            logging.getLogger("deepcross").warning(
                "%s, %s: the row is empty. Such rows are %s.",
                reader.name,
                chunk.locate(chunk.empty_rows[0]),
                "skipped" if skipped else "kept, with every value missing",
            )

    def _match_columns(self, columns: Sequence[str], reader: Reader) -> dict[str, str]:
        """Map each requested column to its name in the reader's file. Raise if one is missing."""
        names.check(reader.columns, reader.name)
        # Match all of the log's columns: if it has both "a" and "A", neither may read the other.
        in_file = names.match(self.columns, reader.columns)
        in_log = names.match(columns, self.columns)
        for name in set(columns) - in_log.keys():  # One column may be asked for in two spellings.
            in_log |= names.match([name], self.columns)
        pairs = {name: in_file[column] for name, column in in_log.items() if column in in_file}
        for name in columns:
            if name not in pairs:
                if name not in in_log or not isinstance(_format(reader), JsonLinesFile):
                    raise missing_column(name, reader.columns, reader.name)
                self._report_absent_key(name, reader)
                pairs[name] = in_log[name]
            topic = f"spelling of {name} in {reader.name}"
            if pairs[name] != name and self._state.is_first_report(topic):
                logging.getLogger("deepcross").info(
                    '%s: reading the column "%s" as "%s"', reader.name, pairs[name], name
                )
        return {name: pairs[name] for name in columns}

    def _report_absent_key(self, name: str, reader: Reader) -> None:
        if self._state.is_first_report(f"absent key {name}"):
            logging.getLogger("deepcross").warning(
                '%s lacks the key "%s", which other files have. Where it is absent, it is missing.',
                reader.name,
                name,
            )


def _format(reader: Reader) -> Reader:
    """The reader of the file's format, or of the frame."""
    return reader.format if isinstance(reader, PartReader) else reader


def _heading(reader: Reader) -> _Heading:
    file = _format(reader)
    return _Heading(
        file_number=reader.share.file_number if isinstance(reader, PartReader) else 0,
        name=file.name,
        columns=reader.columns,
        is_json_lines=isinstance(file, JsonLinesFile),
        id_columns=file.id_columns if isinstance(file, LibsvmFile) else [],
        implied_roles=file.implied_roles if isinstance(file, LibsvmFile) else {},
    )


def _all_columns(files: Sequence[_Heading]) -> list[str]:
    """The first file's columns, and if it is JSON Lines, the keys that only later files have.

    Spark leaves out null values, so a key may be absent from a whole part of its output.
    """
    columns = list(files[0].columns)
    if files[0].is_json_lines:
        for file in files[1:]:
            if file.is_json_lines:
                known = set(names.match(columns, file.columns).values())
                columns += [key for key in file.columns if key not in known]
    return columns


def missing_column(name: str, columns: Sequence[str], source: str) -> DeepcrossError:
    """Build the error for a missing column, with advice for the likeliest cause."""
    remedy = did_you_mean(name, columns)
    if f"{name}=".casefold() in source.casefold():
        remedy = "To read the names of its folders as columns, give --partitions."
    elif columns and list(columns) == names.numbered(len(columns)):
        remedy = (
            f"It has no header, so its columns are c0 to {columns[-1]}. "
            "If its first line does name them, give --header."
        )
    elif names.is_numbered(name):
        remedy += " If its first line is data, give --no-header."
    elif len(columns) == 1:
        remedy += " If it has more than one column, give --delimiter."
    return DeepcrossError(f'{source} has no column "{name}".\n{remedy}')


def open_log(
    source: object,
    dialect: Dialect = Dialect(),  # noqa: B008  (it is frozen)
    *,
    expected: Sequence[str] = (),
    label: str | None = None,
    partitions: bool = False,
    scratch: str = "",
    name: str = "",
    world: World = ALONE,
) -> Log:
    """Open a path or URI, a list of files, folders and globs, a data frame or a 2-D array.

    ``expected`` holds the column names that the caller knows of, which help to detect a header.
    Pass ``label`` if ``expected`` is all the columns of a model's training log: files without
    column names are then aligned to those, and may lack the label column.

    With ``partitions``, folders such as ``day=3`` add columns. Small objects of a store are copied
    to the folder ``scratch``. Messages call files by the first path, unless they get a ``name``.
    Each worker of a ``world`` opens only its own share of the files.

    >>> import pyarrow as pa
    >>> log = open_log(pa.table({"ad": [1.0, None], "price": ["2.5", "NA"]}))
    >>> [batch] = log.batches(log.columns)
    >>> batch.categories("ad").to_pylist(), batch.numbers("price").tolist()
    (['1', None], [2.5, nan])
    """
    if not (paths := as_paths(source)):
        frame = Frame(source)
        return Log(frame.name, [frame], expected)
    name = name or describe(paths)
    try:
        parts = [p.with_partition_columns() if partitions else p for p in list_files(paths)]
        shares = own_shares([part.file for part in parts], world)
        own = [parts[share.file_number] for share in shares]
        files = [part.file for part in own]
        fetch(files, scratch)
        with unchanged(files):
            readers = [
                PartReader(part, open_file(part.file, dialect, _stored(expected, part)), share)
                for part, share in zip(own, shares, strict=True)
            ]
            _align_columns(readers, expected, label, world)
            return Log(name, readers, expected, world)
    except OSError as error:
        raise DeepcrossError(f"{error.filename or name}: {error.strerror or error}.") from None


@contextmanager
def without_notes() -> Iterator[None]:
    """Keep quiet during a first look at files that will be opened again."""
    logger = logging.getLogger("deepcross")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _stored(columns: Sequence[str], part: Part) -> list[str]:
    """The columns that the file itself must have, since its folders do not add them."""
    added = names.match(columns, part.added_columns)
    return [name for name in columns if name not in added]


def _align_columns(
    readers: Sequence[PartReader], expected: Sequence[str], label: str | None, world: World
) -> None:
    """Give the files that have no column names those of a model, or those of the first file."""
    libsvm_files = world.sum(
        [
            (r.share.file_number, r.format.columns)
            for r in readers
            if isinstance(r.format, LibsvmFile)
        ]
    )
    first_number, first_columns = min(libsvm_files, default=(0, []))
    for reader in readers:
        file = reader.format
        if label and isinstance(file, DelimitedFile | LibsvmFile) and not file.is_empty:
            file.align_columns(_stored(expected, reader.part), label)
        elif isinstance(file, LibsvmFile) and reader.share.file_number != first_number:
            file.align_columns(first_columns, label=first_columns[0])
