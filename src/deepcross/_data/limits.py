"""Batch sizes and input limits, which bound the memory needed to read a log."""

BATCH_ROWS = 65_536
BATCH_BYTES = 32 << 20  # A batch of wide rows ends at this size, before it has BATCH_ROWS.

MAX_COLUMNS = 2_000
MAX_ROW_BYTES = 1 << 20
MAX_CELL_BYTES = 64 << 10
MAX_LIST_LENGTH = 1_000
MAX_WEIGHT = 1e15


def batch_rows(columns: int) -> int:
    """The number of rows in a batch with this many columns, assuming 8 bytes per cell.

    >>> batch_rows(40), batch_rows(1024)
    (65536, 4096)
    """
    return min(BATCH_ROWS, BATCH_BYTES // (8 * max(columns, 1)))
