"""How a delimited file is written, and how to tell from its first lines."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deepcross._data import names
from deepcross._data.values.numbers import MISSING_WORDS, has_decimal_commas, is_number
from deepcross._errors import DeepcrossError

# Rarest inside a cell first, since that settles a tie: "1,5;2,5" has semicolons.
DELIMITERS = {
    "\t": "tab",
    "\x01": "Ctrl-A",
    ";": "semicolon",
    ",": "comma",
    "|": "bar",
    " ": "space",
}
_SNIFFED_ROWS = 200
_MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class Dialect:
    r"""What the user says about text files. ``None`` is found from each file's first lines.

    A delimiter may be given by name, since a tab is hard to type.

    >>> Dialect("tab") == Dialect(r"\t") == Dialect("\t")
    True
    """

    delimiter: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            spelled = {name: character for character, name in DELIMITERS.items()} | {r"\t": "\t"}
            delimiter = spelled.get(self.delimiter, self.delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
                raise DeepcrossError(
                    f"a delimiter is one ASCII character, and this is {self.delimiter!r}.\n"
                    "Give one such as --delimiter ';' or --delimiter tab"
                )
            object.__setattr__(self, "delimiter", delimiter)
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise DeepcrossError(
                f'"{self.encoding}" is not a text encoding.\n'
                "Give one such as --encoding cp1252 or --encoding utf-16"
            ) from None


class Record(NamedTuple):
    """A row of cells, with its first and last line. A quoted cell may hold line breaks."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_blank(self) -> bool:
        return len(self.cells) <= 1 and not self.filled


@dataclass(frozen=True)
class Layout:
    """One file's dialect, with nothing left to find. Its rows start at ``first_line``."""

    delimiter: str
    columns: list[str]
    header: Record | None
    first_line: int
    has_title: bool
    decimal_commas: bool

    def __str__(self) -> str:
        delimiter = DELIMITERS.get(self.delimiter, repr(self.delimiter))
        parts = [f"{delimiter}-separated" if len(self.columns) > 1 else "one column"]
        if self.header is None:
            parts.append(f"no header (the columns are c0 to {self.columns[-1]})")
        else:
            parts.append(f"header on line {self.header.line}")
        if self.has_title:
            parts.append("the title above it is skipped")
        return ", ".join(parts)


def records(text: str, delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """The rows of some text. This is the slow reader, for first lines and for odd blocks."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    line = first_line
    for cells in reader:
        yield Record(line, first_line + reader.line_num - 1, cells)
        line = first_line + reader.line_num


def find_layout(head: str, dialect: Dialect, expected: Sequence[str]) -> Layout:
    r"""Fill in what the dialect leaves open, from the first lines of a file.

    >>> print(find_layout("Sales\ny;price\n1;2,5\n0;3,5\n", Dialect(), ["y"]))
    semicolon-separated, header on line 2, the title above it is skipped
    """
    delimiter = dialect.delimiter or _find_delimiter(head, expected)
    rows = _first_rows(head, delimiter)
    start = 0 if dialect.header is False else _count_title_rows(rows, expected)
    first = rows[start]
    has_header = dialect.header
    if has_header is None:
        verdict = _is_header(rows[start:], expected)
        wants_numbered = bool(expected) and all(map(names.is_numbered, expected))
        has_header = not wants_numbered if verdict is None else verdict
    body = _like_first(rows[start:])[has_header:]
    return Layout(
        delimiter,
        columns=names.tidy(first.cells) if has_header else names.numbered(len(first.cells)),
        header=first if has_header else None,
        first_line=first.last_line + 1 if has_header else first.line,
        has_title=start > 0,
        decimal_commas=any(map(has_decimal_commas, zip(*body, strict=True))),
    )


def _like_first(rows: list[Record]) -> list[list[str]]:
    """The trimmed cells of the rows that are as wide as the first."""
    width = len(rows[0].cells)
    return [[cell.strip() for cell in row.cells] for row in rows if len(row.cells) == width]


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: item[::-1])


def _first_rows(head: str, delimiter: str) -> list[Record]:
    rows: list[Record] = []
    try:
        filled = (row for row in records(head, delimiter) if not row.is_blank)
        rows.extend(itertools.islice(filled, _SNIFFED_ROWS))
    except csv.Error:
        pass  # A runaway cell. The rows before it will do, and reading reports it by line.
    return rows or [Record(1, 1, [""])]


def _find_delimiter(head: str, expected: Sequence[str]) -> str:
    """The delimiter that shows the expected names, or else cuts the rows most evenly."""

    def merit(delimiter: str) -> tuple[int, float, bool]:
        rows = _first_rows(head, delimiter)
        width, count = _usual_width(rows)
        top = [row for row in rows[:_MAX_TITLE_ROWS] if len(row.cells) == width or row.cells[1:]]
        named = max((_count_named(row, expected) for row in top), default=0)
        cuts_first = len(rows[0].cells) == width
        # Bars and spaces are common inside cells, so they need better evidence.
        doubtful = delimiter in "| " and count < len(rows)
        if delimiter == " " and not cuts_first:
            return 0, 0, False
        if width == 1 or (doubtful and not named):
            return named, 0, False
        return named, round(count / len(rows), 1), cuts_first

    merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    return "," if merits[best] == merits[","] and not merits[best][1] else best


def _count_title_rows(rows: list[Record], expected: Sequence[str]) -> int:
    """How many rows stand above the header. Only an unmistakable header has any."""
    for start, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        fits = len(row.cells) == _usual_width(rows[start:])[0]
        titled = all(
            len(above.cells) < len(row.cells) or 2 * above.filled <= row.filled
            for above in rows[:start]
        )
        named = _count_named(row, expected)
        sparse = not named and 2 * row.filled <= max(other.filled for other in rows)
        if fits and titled and not sparse and _is_header(rows[start:], expected):
            return start
    return 0


def _count_named(row: Record, expected: Sequence[str]) -> int:
    """How many expected names the row holds.

    "c1" and "0" may well be values, so they count only in a row that is all such names.
    """
    cells = [cell.strip() for cell in row.cells]
    folded = set(map(names.fold, cells))
    named = [name for name in expected if names.fold(name) in folded]
    if all(map(names.is_numbered, cells)) or cells == [str(n) for n in range(len(cells))]:
        return len(named)
    return sum(not names.is_numbered(name) and not is_number(name) for name in named)


def _is_header(rows: list[Record], expected: Sequence[str]) -> bool | None:
    """Whether the first row names the columns, or None if nothing shows it either way."""
    if _count_named(rows[0], expected):
        return True
    like_name = like_value = 0
    first, *body = _like_first(rows)
    body = [cells for cells in body if cells != first]  # Joined files repeat their header.
    for cell, *others in zip(first, *body, strict=True):
        if cell.casefold() in MISSING_WORDS:
            continue
        below = [value for value in others if value.casefold() not in MISSING_WORDS]
        if is_number(cell) or cell in below:
            like_value += 1
        elif below and all(map(is_number, below)):
            like_name += 1
    return like_name >= like_value if like_name or like_value else None
