"""Batch sizes and input limits, which bound the memory needed to read a log."""

from collections.abc import Iterable

BATCH_ROWS = 65_536
BATCH_BYTES = 32 << 20  # A batch of wide rows ends at this size, before it has BATCH_ROWS.
WIDE_CELL_BYTES = 256  # A larger cell, such as a long list, counts by its size. Any other, as 8.

MAX_COLUMNS = 2_000
MAX_ROW_BYTES = 1 << 20
MAX_CELL_BYTES = 64 << 10
MAX_LIST_LENGTH = 1_000
MAX_WEIGHT = 1e15


def batch_rows(cell_bytes: Iterable[float]) -> int:
    """The number of rows in a batch, given the mean size of a cell in each column.

    >>> batch_rows([20] * 40), batch_rows([8] * 1024), batch_rows([8, 4088])
    (65536, 4096, 8192)
    """
    row_bytes = sum(size if size > WIDE_CELL_BYTES else 8 for size in cell_bytes)
    return int(max(1, min(BATCH_ROWS, BATCH_BYTES // max(row_bytes, 1))))
