"""A log: files or a frame, read as one stream of batches."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepcross._data import names
from deepcross._data.batch import Batch, Memory
from deepcross._data.readers.delimited import DelimitedFile
from deepcross._data.readers.dialect import Dialect
from deepcross._data.readers.frames import Frame
from deepcross._data.readers.jsonl import JsonLinesFile
from deepcross._data.readers.libsvm import LibsvmFile, is_libsvm
from deepcross._data.readers.parquet import ParquetFile
from deepcross._data.readers.part import Chunk, Part
from deepcross._data.readers.paths import list_files
from deepcross._data.readers.text import TextFile
from deepcross._data.values.labels import Label, LabelValues
from deepcross._errors import DeepcrossError, did_you_mean


class Log:
    """Rows that can be streamed any number of times. Make one with `open_log`.

    ``columns`` are those of the first file. Where it spells an expected name in another way,
    such as "Click" for "click", they hold the expected spelling.
    """

    def __init__(self, name: str, parts: Sequence[Part], expected: Sequence[str]) -> None:
        self.name = name
        self._parts = [part for part in parts if not part.is_empty]
        if not self._parts:
            raise DeepcrossError(f"{name} has no rows.\nGive a log with at least one row of data.")
        first = self._parts[0]
        names.check(first.columns, first.name)
        respelled = {own: name for name, own in names.match(expected, first.columns).items()}
        self.columns = [respelled.get(own, own) for own in first.columns]
        self.codes = first.codes if isinstance(first, LibsvmFile) else []  # Never amounts.
        self._memory = Memory()

    def batches(self, columns: Sequence[str], *, labelled: bool = False) -> Iterator[Batch]:
        """Those columns of every row, in input order. Each file's columns are matched by name.

        A row of bare delimiters may be a spreadsheet's padding or a row with every value missing.
        ``labelled`` says that each true row has a label, so that such rows can be skipped.
        """
        for part in self._parts:
            spellings = self._match(columns, part)
            for chunk in part.read(list(spellings.values())):
                if chunk.empty_rows:
                    self._report_empty_row(part, chunk, labelled)
                    chunk = chunk.without_empty_rows() if labelled else chunk
                if chunk.rows:
                    yield Batch(part.name, list(spellings), chunk, self._memory)

    def label_values(self, label: Label) -> LabelValues:
        """What the batches so far have shown of a label."""
        return self._memory.label_values(label)

    def _report_empty_row(self, part: Part, chunk: Chunk, skipped: bool) -> None:
        if self._memory.is_new(f"empty rows in {part.name}"):
            logging.getLogger("deepcross").warning(
                "%s, %s: the row is empty. Such rows are %s.",
                part.name,
                chunk.locate(chunk.empty_rows[0]),
                "skipped" if skipped else "kept, with every value missing",
            )

    def _match(self, columns: Sequence[str], part: Part) -> dict[str, str]:
        """How the part spells each of the columns."""
        names.check(part.columns, part.name)
        # All of the log's columns take part, so that "A" is never read from the "a" beside it.
        in_part = names.match(self.columns, part.columns)
        in_log = names.match(columns, self.columns)
        for name in set(columns) - in_log.keys():  # One column may be asked for in two spellings.
            in_log |= names.match([name], self.columns)
        pairs = {name: in_part[own] for name, own in in_log.items() if own in in_part}
        for name in columns:
            if name not in pairs:
                raise missing_column(name, part.columns, part.name)
            if pairs[name] != name and self._memory.is_new(f"spelling of {name} in {part.name}"):
                logging.getLogger("deepcross").info(
                    '%s: reading the column "%s" as "%s"', part.name, pairs[name], name
                )
        return {name: pairs[name] for name in columns}


def missing_column(name: str, columns: Sequence[str], source: str) -> DeepcrossError:
    """The error for a column that is not there, with the likely cause."""
    remedy = did_you_mean(name, columns)
    if columns and list(columns) == names.numbered(len(columns)):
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
) -> Log:
    """Open a path, a list of files, folders and globs, a data frame or a 2-D array.

    ``expected`` holds the column names that the caller knows of, which help to find a header.
    With ``label``, they are all of a model's columns, and a file may lack that one.

    >>> import pyarrow as pa
    >>> log = open_log(pa.table({"ad": [1.0, None], "price": ["2.5", "NA"]}))
    >>> [batch] = log.batches(log.columns)
    >>> batch.categories("ad").to_pylist(), batch.numbers("price").tolist()
    (['1', None], [2.5, nan])
    """
    given = source if isinstance(source, list | tuple) else [source]
    paths = [path for path in given if isinstance(path, str | os.PathLike)]
    if not paths or len(paths) < len(given):
        frame = Frame(source)
        return Log(frame.name, [frame], expected)
    name = str(paths[0]) if len(paths) == 1 else f"{paths[0]} (and {len(paths) - 1} more)"
    try:
        parts = [_open_file(path, dialect, expected) for path in list_files(paths)]
    except OSError as error:
        raise DeepcrossError(f"{error.filename or name}: {error.strerror or error}.") from None
    sparse = [part for part in parts if isinstance(part, LibsvmFile)]
    for part in parts:
        if label and isinstance(part, DelimitedFile | LibsvmFile) and not part.is_empty:
            part.fit_positions(list(expected), label)
        elif isinstance(part, LibsvmFile):
            part.fit_positions(sparse[0].columns, sparse[0].columns[0])
    return Log(name, parts, expected)


def _open_file(path: Path, dialect: Dialect, expected: Sequence[str]) -> Part:
    """Choose the reader by the file's first bytes, since files are often misnamed."""
    with path.open("rb") as file:
        if file.read(5) in (b"PAR1\x15", b"PAR1\x00") or path.suffix == ".parquet":
            return ParquetFile(path)
    text = TextFile(path, dialect.encoding)
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text.head) or {".jsonl", ".ndjson"} & {*path.suffixes}:
        return JsonLinesFile(text, expected)
    if dialect.delimiter is None and is_libsvm(text):
        return LibsvmFile(text, expected)
    return DelimitedFile(text, dialect, expected)
