"""Detect a delimited file's delimiter, header and title rows from its first lines."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deepcross._data import names
from deepcross._data.readers.quotes import backslashes_to_doubled_quotes
from deepcross._data.values.numbers import MISSING_WORDS, has_decimal_commas, is_number
from deepcross._dialect import DELIMITERS, Dialect, Quoting

_SNIFFED_ROWS = 200
_MAX_TITLE_ROWS = 20


class Record(NamedTuple):
    """A row of cells, with its first and last line. A quoted cell may hold line breaks."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells that are not blank."""
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_blank(self) -> bool:
        return len(self.cells) <= 1 and not self.filled


@dataclass(frozen=True)
class FileLayout:
    """One file's dialect and columns, after detection. Its data starts at ``first_line``."""

    delimiter: str
    quoting: Quoting
    columns: list[str]
    header: Record | None
    first_line: int
    has_title: bool  # Whether there are rows above the header, which are skipped.
    decimal_commas: bool
    number_columns: list[int]  # The positions of the columns that hold numbers in the first rows.

    def could_be_row(self, line: str) -> bool:
        """Whether a line, with its quotes as plain text, has the width and numbers of a row."""
        cells = [cell.strip() for cell in line.split(self.delimiter)]
        if len(cells) != len(self.columns):
            return False
        numbers = (cells[position] for position in self.number_columns)
        return all(is_number(cell) or cell.casefold() in MISSING_WORDS for cell in numbers)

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


def records(text: str, delimiter: str, quoting: Quoting, first_line: int = 1) -> Iterator[Record]:
    """Parse text with the `csv` module. It is slow, so it is for detection and irregular blocks."""
    if quoting == "backslash":
        text = backslashes_to_doubled_quotes(text.encode(), delimiter).decode()
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        skipinitialspace=delimiter != " ",
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
    )
    line = first_line
    for cells in reader:
        yield Record(line, first_line + reader.line_num - 1, cells)
        line = first_line + reader.line_num


def find_layout(head: str, dialect: Dialect, expected: Sequence[str]) -> FileLayout:
    r"""Detect whatever `dialect` leaves unset from `head`, the first lines of a file.

    >>> print(find_layout("Sales\ny;price\n1;2,5\n0;3,5\n", Dialect(), ["y"]))
    semicolon-separated, header on line 2, the title above it is skipped
    """
    delimiter = dialect.delimiter or _find_delimiter(head, dialect.quoting, expected)
    rows = first_rows(head, delimiter, dialect.quoting)
    start = 0 if dialect.header is False else _count_title_rows(rows, expected)
    first = rows[start]
    has_header = dialect.header
    if has_header is None:
        has_header = _is_header(rows[start:], expected)
    if has_header is None:  # With no evidence, assume a header unless the caller expects c0, c1...
        expects_numbered = bool(expected) and all(map(names.is_numbered, expected))
        has_header = not expects_numbered
    body = _same_width_cells(rows[start:])
    if has_header:
        body = body[1:]
    columns = list(zip(*body, strict=True))
    return FileLayout(
        delimiter=delimiter,
        quoting=dialect.quoting,
        columns=names.tidy(first.cells) if has_header else names.numbered(len(first.cells)),
        header=first if has_header else None,
        first_line=first.last_line + 1 if has_header else first.line,
        has_title=start > 0,
        decimal_commas=any(map(has_decimal_commas, columns)),
        number_columns=[n for n, cells in enumerate(columns) if _are_numbers(cells)],
    )


def _are_numbers(cells: Sequence[str]) -> bool:
    """Whether some of the cells are numbers, and the others are missing."""
    values = {cell.casefold() for cell in cells}.difference(MISSING_WORDS)
    return bool(values) and all(map(is_number, values))


def _same_width_cells(rows: list[Record]) -> list[list[str]]:
    """The trimmed cells of the rows that are as wide as the first."""
    width = len(rows[0].cells)
    return [[cell.strip() for cell in row.cells] for row in rows if len(row.cells) == width]


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it. The wider wins a tie."""
    widths = Counter(len(row.cells) for row in rows)
    count, width = max((count, width) for width, count in widths.items())
    return width, count


def first_rows(head: str, delimiter: str, quoting: Quoting) -> list[Record]:
    """The first rows that are not blank, or one empty row if there are none."""
    rows: list[Record] = []
    try:
        filled = (row for row in records(head, delimiter, quoting) if not row.is_blank)
        rows.extend(itertools.islice(filled, _SNIFFED_ROWS))
    except csv.Error:
        pass  # An overlong cell. The rows before it are enough, and reading reports it by line.
    return rows or [Record(1, 1, [""])]


class _DelimiterScore(NamedTuple):
    """The evidence for a delimiter. Scores compare field by field, and the higher wins."""

    names_found: int = 0  # The most expected names in any one of the top rows.
    consistency: float = 0  # The share of rows that have the usual width.
    first_row_fits: bool = False  # Whether the first row has the usual width.


def _score_delimiter(
    rows: list[Record], delimiter: str, expected: Sequence[str]
) -> _DelimiterScore:
    width, count = _usual_width(rows)
    top = [row for row in rows[:_MAX_TITLE_ROWS] if len(row.cells) == width or len(row.cells) > 1]
    names_found = max((_count_expected_names(row, expected) for row in top), default=0)
    first_row_fits = len(rows[0].cells) == width
    # Bars and spaces are common inside cells, so they need better evidence.
    doubtful = delimiter in "| " and count < len(rows)
    if delimiter == " " and not first_row_fits:
        return _DelimiterScore()
    if width == 1 or (doubtful and not names_found):
        return _DelimiterScore(names_found)
    consistency = round(count / len(rows), 1)
    return _DelimiterScore(names_found, consistency, first_row_fits)


def _find_delimiter(head: str, quoting: Quoting, expected: Sequence[str]) -> str:
    """The delimiter that reveals the expected names, or else splits the rows most consistently."""
    scores = {
        delimiter: _score_delimiter(first_rows(head, delimiter, quoting), delimiter, expected)
        for delimiter in DELIMITERS
    }
    best = max(scores, key=scores.__getitem__)
    if scores[best] == scores[","] and not scores[best].consistency:
        return ","  # Nothing splits the rows, as in a file of one column.
    return best


def _count_title_rows(rows: list[Record], expected: Sequence[str]) -> int:
    """Count the title rows above the header. Return 0 unless the header is unmistakable."""
    for start, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        has_usual_width = len(row.cells) == _usual_width(rows[start:])[0]
        # A title row is narrower than the header, or has at most half as many filled cells.
        only_titles_above = all(
            len(above.cells) < len(row.cells) or 2 * above.filled <= row.filled
            for above in rows[:start]
        )
        names_found = _count_expected_names(row, expected)
        is_title = not names_found and 2 * row.filled <= max(other.filled for other in rows)
        may_be_header = has_usual_width and only_titles_above and not is_title
        if may_be_header and _is_header(rows[start:], expected):
            return start
    return 0


def _count_expected_names(row: Record, expected: Sequence[str]) -> int:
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
    """Whether the first row is a header, or None if there is no evidence either way.

    An expected name decides it. Otherwise the columns vote: text above numbers looks like a name,
    and a number, or text that recurs below, looks like a value.
    """
    if _count_expected_names(rows[0], expected):
        return True
    name_votes = value_votes = 0
    first, *body = _same_width_cells(rows)
    body = [cells for cells in body if cells != first]  # Concatenated files repeat the header.
    for cell, *others in zip(first, *body, strict=True):
        if cell.casefold() in MISSING_WORDS:
            continue
        below = [value for value in others if value.casefold() not in MISSING_WORDS]
        if is_number(cell) or cell in below:
            value_votes += 1
        elif _are_numbers(below):
            name_votes += 1
    if not name_votes and not value_votes:
        return None
    return name_votes >= value_votes
