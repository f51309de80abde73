"""Read a text file that is still being written. A bad line is skipped, where others refuse it."""

import codecs
import contextlib
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa

from deepcross._data import names
from deepcross._data.limits import MAX_ROW_BYTES
from deepcross._data.readers.dialect import FileLayout, find_layout, records
from deepcross._data.readers.files import LocalFile
from deepcross._data.readers.formats import is_json_lines
from deepcross._data.readers.jsonl import decode_json
from deepcross._data.readers.text import decompressed
from deepcross._data.values.objects import from_objects
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError, did_you_mean

READ_BYTES = 1 << 20
CHECKED_BYTES = 256  # If these, before the place reached, have changed, the file was rewritten.
MAX_CELL_LINES = 50  # A quote that is open for longer is a stray one.

Row = Sequence[object]


class Lines(NamedTuple):
    """The rows of some lines, with None for an optional column that the file lacks."""

    arrays: list[pa.Array]
    bad_lines: int


class _Parser(Protocol):
    def rows(self, lines: list[str]) -> Iterator[Row | None]:
        """The wanted cells of each row, or None for a bad line."""


class GrowingFile:
    """Each `read` gives the lines that have been finished since the last one."""

    def __init__(
        self, path: Path, dialect: Dialect, *, required: Sequence[str], optional: Sequence[str]
    ) -> None:
        self._path = path
        self._dialect = dialect
        self._required = required
        self._columns = [*required, *optional]
        self._parser: _Parser | None = None
        self._position = 0  # In the decompressed text, as UTF-8.
        self._last_bytes = b""
        self._unfinished = b""  # What follows the last line break.

    def was_rewritten(self) -> bool:
        """Whether the file no longer starts with what has been read."""
        with self._open_at(self._position - len(self._last_bytes)) as stream:
            return bool(stream.read(len(self._last_bytes)) != self._last_bytes)

    def read(self) -> Iterator[Lines]:
        with self._open_at(self._position) as stream:
            while data := stream.read(READ_BYTES):
                text = self._unfinished + data
                end = _after_last_line_break(text, len(text))
                if len(data) == READ_BYTES:  # The next read may finish a cell of several lines.
                    end = _outside_quotes(text, end)
                lines = self._parse(text[:end])
                self._unfinished = text[end:][: MAX_ROW_BYTES + 1]
                self._position += len(data)
                self._last_bytes = (self._last_bytes + data)[-CHECKED_BYTES:]
                yield lines

    def unfinished(self) -> Lines:
        """The last line, if it has no line break. It may be whole, or only the start of one."""
        can_parse = self._parser or self._unfinished.rstrip().endswith(b"}")
        return self._parse(self._unfinished if can_parse else b"")

    @contextlib.contextmanager
    def _open_at(self, position: int) -> Iterator[pa.NativeFile]:
        with decompressed(LocalFile(self._path)) as raw:
            stream = pa.transcoding_input_stream(raw, self._dialect.encoding, "utf-8")
            if stream.seekable():
                stream.seek(min(position, stream.size()))
            else:
                for start in range(0, position, READ_BYTES):
                    stream.read(min(READ_BYTES, position - start))
            yield stream

    def _parse(self, data: bytes) -> Lines:
        # Files that were joined each keep their byte-order mark.
        raw = [line.removeprefix(codecs.BOM_UTF8) for line in data.splitlines()]
        lines = [text for line in raw if (text := _decoded(line)) is not None]
        bad_lines = len(raw) - len(lines)
        if not self._parser and any(map(str.strip, lines)):
            self._parser, lines = self._choose_parser(lines)
        found = list(self._parser.rows(lines)) if self._parser else []
        rows = [row for row in found if row is not None]
        columns = zip(*rows, strict=True) if rows else [()] * len(self._columns)
        return Lines(list(map(from_objects, columns)), bad_lines + len(found) - len(rows))

    def _choose_parser(self, lines: list[str]) -> tuple[_Parser, list[str]]:
        """The parser for a file that starts with these lines, and those below any header."""
        head = "\n".join(lines[:1000])
        if is_json_lines(self._path, head):
            self._match(list({key: None for line in lines for key in _json_object(line) or ()}))
            return _JsonLines(self._columns), lines
        layout = find_layout(head, self._dialect, self._required)
        found = self._match(layout.columns)
        positions = [layout.columns.index(found[n]) if n in found else None for n in self._columns]
        return _Delimited(layout, positions), lines[layout.first_line - 1 :]

    def _match(self, present: Sequence[str]) -> dict[str, str]:
        """The file's name for each wanted column. A required one that it lacks is an error."""
        found = names.match(self._columns, present)
        for name in self._required:
            if name not in found:
                raise DeepcrossError(
                    f'{self._path} has no column "{name}". {did_you_mean(name, present)}'
                )
        return found


class _JsonLines:
    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._keys: list[str] = []  # The last line's,
        self._spellings = list(columns)  # and how it spelled the columns.

    def rows(self, lines: list[str]) -> Iterator[Row | None]:
        for line in filter(str.strip, lines):
            row = _json_object(line)
            yield None if row is None else self._cells(row)

    def _cells(self, row: dict[str, object]) -> Row | None:
        if (keys := list(row)) != self._keys:
            found = names.match(self._columns, keys)
            self._keys, self._spellings = keys, [found.get(name, name) for name in self._columns]
        cells = list(map(row.get, self._spellings))
        return cells if {list, dict}.isdisjoint(map(type, cells)) else None


class _Delimited:
    def __init__(self, layout: FileLayout, positions: list[int | None]) -> None:
        self._layout = layout
        self._positions = positions

    def rows(self, lines: list[str]) -> Iterator[Row | None]:
        number = 0
        while number < len(lines):
            text, count = lines[number], 1
            if '"' in text:
                cells, count = self._quoted(lines[number : number + MAX_CELL_LINES])
            else:
                cells = text.split(self._layout.delimiter)
            if len(cells) == len(self._layout.columns):
                yield [None if at is None else cells[at] for at in self._positions]
                number += count
            else:
                if text.strip():
                    yield None
                number += 1

    def _quoted(self, lines: list[str]) -> tuple[list[str], int]:
        """The cells of the row that starts these lines, and how many of them it takes."""
        layout = self._layout
        for part in (lines[:1], lines):
            # A row whose quote is still open runs into the extra line.
            text = "\n".join([*part, "end"])
            try:
                record = next(records(text, layout.delimiter, layout.quoting))
            except csv.Error:
                break
            if record.last_line <= len(part):
                return record.cells, record.last_line
        return [], 1


def _after_last_line_break(text: bytes, stop: int) -> int:
    return 1 + max(text.rfind(b"\n", 0, stop), text.rfind(b"\r", 0, stop))


def _outside_quotes(text: bytes, end: int) -> int:
    """The last end of a line, up to `end`, at which no quote is open. For a stray one, `end`."""
    earlier, quotes = end, text.count(b'"', 0, end)
    for _ in range(2 * MAX_CELL_LINES):  # A line may end with two characters.
        if quotes % 2 == 0:
            return earlier
        start = _after_last_line_break(text, earlier - 1)
        earlier, quotes = start, quotes - text.count(b'"', start, earlier)
    return end


def _json_object(line: str) -> dict[str, object] | None:
    try:
        row = decode_json(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _decoded(line: bytes) -> str | None:
    try:
        return line.decode() if len(line) <= MAX_ROW_BYTES else None
    except UnicodeDecodeError:
        return None
