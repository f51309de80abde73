"""A log: files or a frame, read as one stream of batches."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepcross._data import names
from deepcross._data.batch import Batch, LogState
from deepcross._data.readers.delimited import DelimitedFile
from deepcross._data.readers.frames import Frame
from deepcross._data.readers.jsonl import JsonLinesFile
from deepcross._data.readers.libsvm import LibsvmFile, is_libsvm
from deepcross._data.readers.parquet import ParquetFile
from deepcross._data.readers.paths import list_files
from deepcross._data.readers.reader import Chunk, Reader
from deepcross._data.readers.text import TextFile
from deepcross._data.values.labels import Label, LabelValues
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError, did_you_mean


class Log:
    """Rows that can be streamed any number of times. Make one with `open_log`.

    ``columns`` are those of the first file. If it spells an expected name differently, such as
    "Click" for "click", ``columns`` has the expected spelling.
    """

    def __init__(self, name: str, readers: Sequence[Reader], expected: Sequence[str]) -> None:
        self.name = name
        self._readers = [reader for reader in readers if not reader.is_empty]
        if not self._readers:
            raise DeepcrossError(f"{name} has no rows.\nGive a log with at least one row of data.")
        first = self._readers[0]
        names.check(first.columns, first.name)
        matched = names.match(expected, first.columns)
        expected_spelling = {actual: wanted for wanted, actual in matched.items()}
        self.columns = [expected_spelling.get(column, column) for column in first.columns]
        # Columns whose integers are known from the file format to be ids, not quantities.
        self.id_columns = first.id_columns if isinstance(first, LibsvmFile) else []
        self._state = LogState()

    def batches(self, columns: Sequence[str], *, labelled: bool = False) -> Iterator[Batch]:
        """Yield the given columns in batches, in input order, matching each file's by name.

        A row of only delimiters may be a spreadsheet's padding or a row with every value missing.
        If ``labelled``, every real row has a label, so such a row is padding and is skipped.
        """
        for reader in self._readers:
            spellings = self._match_columns(columns, reader)
            for chunk in reader.read(list(spellings.values())):
                if chunk.empty_rows:
                    self._report_empty_row(reader, chunk, skipped=labelled)
                    if labelled:
                        chunk = chunk.without_empty_rows()
                if chunk.rows:
                    yield Batch(reader.name, list(spellings), chunk, self._state)

    def label_values(self, label: Label) -> LabelValues:
        """The values of the label in the batches whose labels have been read so far."""
        return self._state.label_values(label)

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
                raise missing_column(name, reader.columns, reader.name)
            topic = f"spelling of {name} in {reader.name}"
            if pairs[name] != name and self._state.is_first_report(topic):
                logging.getLogger("deepcross").info(
                    '%s: reading the column "%s" as "%s"', reader.name, pairs[name], name
                )
        return {name: pairs[name] for name in columns}


def missing_column(name: str, columns: Sequence[str], source: str) -> DeepcrossError:
    """Build the error for a missing column, with advice for the likeliest cause."""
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

    ``expected`` holds the column names that the caller knows of, which help to detect a header.
    Pass ``label`` if ``expected`` is all the columns of a model's training log: files without
    column names are then aligned to those, and may lack the label column.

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
        readers = [_open_file(path, dialect, expected) for path in list_files(paths)]
    except OSError as error:
        raise DeepcrossError(f"{error.filename or name}: {error.strerror or error}.") from None
    libsvm_files = [reader for reader in readers if isinstance(reader, LibsvmFile)]
    for reader in readers:
        if label and isinstance(reader, DelimitedFile | LibsvmFile) and not reader.is_empty:
            reader.align_columns(list(expected), label)
        elif isinstance(reader, LibsvmFile):
            columns = libsvm_files[0].columns  # The first file decides the columns of the rest.
            reader.align_columns(columns, label=columns[0])
    return Log(name, readers, expected)


def _open_file(path: Path, dialect: Dialect, expected: Sequence[str]) -> Reader:
    """Choose the reader by the file's first bytes, since files are often misnamed."""
    with path.open("rb") as file:
        if file.read(5) in (b"PAR1\x15", b"PAR1\x00") or path.suffix == ".parquet":
            return ParquetFile(path)
    text = TextFile(path, dialect.encoding)
    starts_like_json = re.match(r'\s*(\[\s*)?\{\s*["}]', text.head)
    if starts_like_json or ".jsonl" in path.suffixes or ".ndjson" in path.suffixes:
        return JsonLinesFile(text, expected)
    if dialect.delimiter is None and is_libsvm(text):
        return LibsvmFile(text, expected)
    return DelimitedFile(text, dialect, expected)
