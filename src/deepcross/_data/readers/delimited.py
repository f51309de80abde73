"""Reading CSV and TSV, with every column as text."""

import csv
import functools
import itertools
import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deepcross._data import names
from deepcross._data.limits import MAX_CELL_BYTES, MAX_ROW_BYTES
from deepcross._data.readers import quotes
from deepcross._data.readers.dialect import Record, find_layout, records
from deepcross._data.readers.footer import Footer
from deepcross._data.readers.reader import Chunk
from deepcross._data.readers.rows import quote_advice, whole_rows
from deepcross._data.readers.text import Block, TextFile
from deepcross._data.values import cells
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._threads import Prefetched


class DelimitedFile:
    """A delimited text file.

    Arrow parses it a block at a time. A block that Arrow refuses or might misread goes to Python's
    slower `csv` module, which tracks line numbers, and either reads it or says what is wrong.
    """

    def __init__(self, text: TextFile, dialect: Dialect, expected: Sequence[str]) -> None:
        self.name = text.name
        self._text = text
        self._layout = layout = find_layout(text.head, dialect, expected)
        self._footer = Footer(text, layout)
        self.columns = layout.columns
        lines = text.head.encode().splitlines()
        self._header_line = lines[layout.header.line - 1] if layout.header and lines else None
        head_has_rows = any(line.strip() for line in lines[layout.first_line - 1 :])
        self.is_empty = not (head_has_rows or text.is_longer_than_head)
        was_detected = dialect.delimiter is None or dialect.header is None or layout.has_title
        if was_detected and not self.is_empty:
            logging.getLogger("deepcross").info("%s: %s", self.name, layout)

    def align_columns(self, columns: list[str], label: str) -> None:
        """Align a headerless file with the `columns` of a headerless training log.

        A file with one column fewer is taken to lack the label. Any other difference is an error.
        """
        are_numbered = columns == names.numbered(len(columns))
        if self._layout.header or not are_numbered or len(self.columns) == len(columns):
            return
        if len(self.columns) != len(columns) - 1:
            raise DeepcrossError(
                f"{self.name} has no header and {len(self.columns)} columns, and the training log "
                f"had {len(columns)}.\nGive it the same columns, with or without the label."
            )
        self.columns = [name for name in columns if name != label]
        logging.getLogger("deepcross").info(
            "%s has one column less than the training log: taking it to lack the label, %s",
            self.name,
            label,
        )

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        blocks = whole_rows(self._footer.remove(self._below_header()), self._text, self._layout)
        with Prefetched(self._parse(block, columns) for block in blocks) as chunks:
            yield from chunks

    def _below_header(self) -> Iterator[Block]:
        for block in self._text.blocks():
            if (skip := self._layout.first_line - block.line) > 0:
                block = Block(_drop_lines(block.data, skip), self._layout.first_line)
            yield block

    def _parse(self, block: Block, columns: Sequence[str]) -> Chunk:
        wanted = list(columns) or self.columns[:1]  # One column is needed to count the rows.
        arrays = self._parse_with_arrow(block.data, wanted)
        empty_rows = []
        if arrays is None:
            rows = list(self._records(block))
            positions = [self.columns.index(name) for name in wanted]
            arrays = []
            for position in positions:
                arrays.append(pa.array([row.cells[position] for row in rows], pa.string()))
            if len(self.columns) > 1:
                empty_rows = [index for index, row in enumerate(rows) if not any(row.cells)]
        return Chunk(
            rows=len(arrays[0]),
            arrays=arrays if columns else [],
            locate=functools.partial(self._locate, block),
            empty_rows=empty_rows,
            decimal_commas=self._layout.decimal_commas,
        )

    def _parse_with_arrow(self, data: bytes, columns: list[str]) -> list[pa.StringArray] | None:
        """Parse a block with Arrow. Return None if it needs the slower `csv` reader."""
        quoted = self._layout.quoting != "none" and b'"' in data
        if self._layout.quoting == "backslash":
            data = quotes.backslashes_to_doubled_quotes(data, self._layout.delimiter)
        if quoted and f'{self._layout.delimiter} "'.encode() in data:
            return None  # Arrow takes a quote after a space as part of the value.
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=self.columns, block_size=MAX_ROW_BYTES),
                pyarrow.csv.ParseOptions(
                    delimiter=self._layout.delimiter,
                    quote_char='"' if quoted else False,
                    newlines_in_values=quoted,
                    ignore_empty_lines=len(self.columns) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        arrays = [column.combine_chunks() for column in table.columns]
        if self._may_repeat_header(data, columns[-1], arrays[-1]):
            return None
        return None if self._may_hold_empty_rows(data, arrays) else arrays

    def _may_repeat_header(self, data: bytes, name: str, array: pa.StringArray) -> bool:
        """Whether the block may hold a copy of the header, as concatenated files do."""
        if self._layout.header is None or self._header_line is None:
            return False
        cell = self._layout.header.cells[self.columns.index(name)]
        return pc.index(array, cell).as_py() >= 0 and self._header_line in data

    def _may_hold_empty_rows(self, data: bytes, arrays: list[pa.StringArray]) -> bool:
        """Whether the block may hold a row of only delimiters. `arrays` are its parsed columns."""
        empty = np.full(len(arrays[0]), len(self.columns) > 1)
        for array in arrays:
            if not empty.any():
                return False
            empty &= np.diff(cells.offsets(array)) == 0
        empty_line = self._layout.delimiter.encode() * (len(self.columns) - 1)
        return bool(empty.any()) and empty_line in data.replace(b'"', b"").splitlines()

    def _records(self, block: Block) -> Iterator[Record]:
        """Parse a block with the `csv` module, raising on a ragged row or a repeated header."""
        width = len(self.columns)
        line = block.line
        header = self._layout.header.cells if self._layout.header and width > 1 else None
        # Concatenated files each keep their byte-order mark.
        text = re.sub("(?m)^\ufeff", "", self._text.decode(block))
        try:
            for record in records(text, self._layout.delimiter, self._layout.quoting, block.line):
                line = record.last_line + 1
                if record.cells == header:
                    raise DeepcrossError(
                        f"{self.name}, line {record.line}: the header appears again.\n"
                        "Delete the line, or give the files that were joined one by one."
                    )
                if len(record.cells) == width:
                    yield record
                elif not record.is_blank:
                    raise self._ragged_row_error(record, block)
                elif width == 1:  # With one column, a blank line is a missing value.
                    yield record._replace(cells=[""])
        except csv.Error:
            raise DeepcrossError(
                f"{self.name}, line {line}: a cell is longer than the limit of "
                f"{MAX_CELL_BYTES:,} bytes.\nShorten it, or remove its column."
            ) from None

    def _ragged_row_error(self, record: Record, block: Block) -> DeepcrossError:
        """Build the error for a row with the wrong number of cells."""
        top_line = self._layout.header.line if self._layout.header else self._layout.first_line
        shown = self._layout.delimiter.join(record.cells)
        remedy = (
            f"Fix or delete the row, and quote any cell that holds {self._layout.delimiter!r}. "
            "If that is not the delimiter, give --delimiter."
        )
        source = block.data.splitlines()[record.line - block.line]
        if advice := quote_advice(source, self._layout):
            remedy += f" {advice}"
        return DeepcrossError(
            f"{self.name}, line {record.line}: line {top_line} has {len(self.columns)} cells, "
            f"and this has {len(record.cells)}: {shown[:80]!r}.\n{remedy}"
        )

    def _locate(self, block: Block, row: int) -> str:
        """Find a row's line number by parsing its block again, since Arrow does not track lines."""
        try:
            record = next(itertools.islice(self._records(block), row, None))
        except DeepcrossError:  # An error that Arrow did not see, in a column that is not read.
            return f"about line {block.line + row}"
        return f"line {record.line}"


def _drop_lines(data: bytes, count: int) -> bytes:
    lines = data[: 2 * MAX_ROW_BYTES].splitlines(keepends=True)
    return data[sum(map(len, lines[:count])) :]
