"""Removing the rows of totals that end a report, such as an ad platform's."""

import logging
import re
from collections.abc import Iterable, Iterator

from deepcross._data.readers.dialect import FileLayout, Record, first_rows, records
from deepcross._data.readers.text import Block, TextFile

_MAX_FOOTER_BYTES = 64 << 10
# Such as "Total", "Grand total", "Total: Account" and "Total (all campaigns)".
_TOTAL = re.compile(r"(?i)\s*(?:\w+ )?totals?\s*(?:[:(].*|[-–—] .*|(?:for|of) .*)?")
_COUNT = re.compile(r"\s*(\d{1,18}|[1-9]\d{0,2}(?:[,.'’\s]\d{3}){1,5})(?:\.0{1,2})?\s*")


class Footer:
    """The last lines of a delimited file: rows that are named as totals, and any notes below.

    "Total" may also be a brand, so the rows are removed only if they hold a sum.
    """

    def __init__(self, text: TextFile, layout: FileLayout) -> None:
        self._text = text
        self._layout = layout
        self._has_reported = False

    def remove(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the blocks of a file without its footer."""
        held = Block(b"", 1)  # Lines that are the footer, unless more rows follow.
        for block in blocks:
            block = held.followed_by(block)
            block, held = self._text.split(block, len(block.data) - self._footer_size(block.data))
            yield block
        if held.data and not self._judge(held):
            yield held

    def _footer_size(self, data: bytes) -> int:
        """The number of bytes at the end of the data that may be a footer."""
        end = data[-_MAX_FOOTER_BYTES:]
        if b"total" not in end.lower():
            return 0
        lines = end.splitlines(keepends=True)
        if len(end) < len(data):
            del lines[0]  # It may be only the end of a line.
        size = scanned = 0
        for line in reversed(lines):
            scanned += len(line)
            [row] = self._records(Block(line, 1))
            if _total_name(row):
                size = scanned
            elif row.filled > 1:
                break
        return size

    def _judge(self, footer: Block) -> bool:
        """Return whether these last lines are totals, and tell the user the first time."""
        layout = self._layout
        totals = [row for row in self._records(footer) if _total_name(row)]
        rows = first_rows(self._text.head, layout.delimiter, layout.quoting)
        above = [row for row in rows if layout.first_line <= row.line < footer.line]
        if not totals:
            return False
        # If rows further up have such names too, they are all data, or there are subtotals.
        is_name_new = not any(map(_total_name, above))
        is_footer = is_name_new and any(_holds_sum(row, above) for row in totals)
        if not self._has_reported:
            self._has_reported = True
            place = f'{self._text.name}, line {footer.line}: "{_total_name(totals[0])}"'
            logger = logging.getLogger("deepcross")
            if is_footer:
                logger.info(f"{place} is a row of totals. It and the lines below it are skipped.")
            else:
                logger.warning(
                    f"{place} may be a row of totals, but is read as data. "
                    "If it is one, delete it and any others."
                )
        return is_footer

    def _records(self, block: Block) -> Iterator[Record]:
        text = block.data.decode(errors="replace")
        return records(text, self._layout.delimiter, self._layout.quoting, block.line)


def _total_name(row: Record) -> str:
    """The cell that names the row as a total, or "" if there is none."""
    return next((cell.strip() for cell in row.cells if _TOTAL.fullmatch(cell)), "")


def _holds_sum(total: Record, rows: list[Record]) -> bool:
    """Whether a count in `total` is at least the sum of its column in `rows`, the file's first."""
    for position, cell in enumerate(total.cells):
        counts = [_count(row.cells[position]) for row in rows if position < len(row.cells)]
        if any(counts) and _count(cell) >= sum(counts) and _count(cell) > max(counts):
            return True
    return False


def _count(cell: str) -> int:
    """The whole number in a cell, with any thousands separators, or 0 for anything else.

    >>> _count("1,234"), _count("12.0"), _count("0.25"), _count(" --")
    (1234, 12, 0, 0)
    """
    match = _COUNT.fullmatch(cell)
    return int(re.sub(r"\D", "", match[1])) if match else 0
