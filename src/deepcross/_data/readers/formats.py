"""Choose a file's reader, or name its format if there is no reader for it."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from deepcross._data.readers.delimited import DelimitedFile
from deepcross._data.readers.files import File, LocalFile
from deepcross._data.readers.jsonl import JsonLinesFile
from deepcross._data.readers.libsvm import LibsvmFile, is_libsvm
from deepcross._data.readers.parquet import ParquetFile
from deepcross._data.readers.reader import Reader
from deepcross._data.readers.text import TextFile, decompressed
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._stores import StoreError

_UNPACK = "Unpack it, and name the files that it holds."
_DECOMPRESS = "Decompress it first. Only text in gzip or zstd is read as it is."
_CONVERT = "Save its rows as Parquet or CSV."
# A pattern for a format's first bytes, its name, and what to do with it.
_BINARY_FORMATS = (
    (rb"(?s).{257}ustar", "a tar archive", _UNPACK),
    (rb"PK\x03\x04", "a zip archive or a workbook", "Unpack an archive. Save a workbook as CSV."),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"BZh\d", "compressed with bzip2", _DECOMPRESS),
    (rb"\xfd7zXZ", "compressed with xz", _DECOMPRESS),
    (rb"\x04\x22\x4d\x18", "compressed with LZ4", _DECOMPRESS),
    (rb"PAR1", "a Parquet file inside gzip or zstd", _DECOMPRESS),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", _CONVERT),
    (rb"ARROW1", "an Arrow (Feather) file", _CONVERT),
    (rb"Obj\x01", "an Avro file", _CONVERT),
    (rb"ORC", "an ORC file", _CONVERT),
    (rb"SQLite format 3", "a SQLite database", _CONVERT),
)

# A line starts with a label, a tag or a bar. Unlike a delimiter, its bar has a space on one side.
_VOWPAL_WABBIT_LINE = re.compile(
    r"(?=[-+\d'|][^\s|,;]*[ |])(?:"
    r"(?:.*\S |.*'\S*)?\|[^\s|]+ [^\s|].*"  # With a namespace: "1 |user age:25 |ad a7"
    r"|(?:[^|]*\S )?\| [^\s|]+[: ][^\s|][^|]*"  # With none: "1 | age:25 a7"
    r")"
)


def open_file(file: File, dialect: Dialect, expected: Sequence[str]) -> Reader:
    """Choose the reader by the file's first bytes, since files are often misnamed."""
    if _is_parquet(file):
        return ParquetFile(file)
    try:
        text = TextFile(file, dialect.encoding)
    except StoreError:
        raise
    except DeepcrossError as error:
        raise _binary_format_error(file) or error from None
    reader = _open_text(text, dialect, expected)
    text.forget_head()
    return reader


def _open_text(text: TextFile, dialect: Dialect, expected: Sequence[str]) -> Reader:
    if is_json_lines(PurePath(text.name), text.head):
        return JsonLinesFile(text, expected)
    if dialect.delimiter is None:
        if _is_vowpal_wabbit(text):
            raise DeepcrossError(
                f"{text.name} is in Vowpal Wabbit's format, which is not read.\nSave its rows as "
                "CSV or JSON Lines, with a column to a feature. If it is a table, give --delimiter."
            )
        if is_libsvm(text):
            return LibsvmFile(text, expected)
    return DelimitedFile(text, dialect, expected)


def is_parquet(path: Path) -> bool:
    return _is_parquet(LocalFile(path))


def _is_parquet(file: File) -> bool:
    return file.location.suffix == ".parquet" or file.start in (b"PAR1\x15", b"PAR1\x00")


def is_json_lines(path: PurePath, head: str) -> bool:
    starts_like_json = re.match(r'\s*(\[\s*)?\{\s*["}]', head)
    return bool(starts_like_json) or ".jsonl" in path.suffixes or ".ndjson" in path.suffixes


def _binary_format_error(file: File) -> DeepcrossError | None:
    """Build the error for a file that is not text, if its first bytes show what it is."""
    try:
        with decompressed(file) as stream:
            start = stream.read(512)
    except OSError:
        return None
    for pattern, name, remedy in _BINARY_FORMATS:
        if re.match(pattern, start):
            return DeepcrossError(f"{file.name} is {name}, which is not read.\n{remedy}")
    return None


def _is_vowpal_wabbit(text: TextFile) -> bool:
    """Whether the first line, and most of the next few, are examples in Vowpal Wabbit's format."""
    lines = [line.strip()[:1000] for line in text.head[:100_000].splitlines() if line.strip()]
    fits = [bool(_VOWPAL_WABBIT_LINE.fullmatch(line)) for line in lines[:9]]
    return 2 * sum(fits) > len(fits) and fits[0]
