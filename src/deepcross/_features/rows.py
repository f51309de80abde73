"""The columns of the Arrow batches in which rows travel through training.

Rows are first spooled with each text replaced by a hash key. Once the vocabularies are known, they
are encoded: each key becomes an id, and the values of a dense feature stay as they were read.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

LABEL = "label"  # The first output's `Target.clicks`.
# A list for each row, with NaN for an empty cell. Both are absent if there is only one label.
OUTPUTS, SHARES = "outputs", "shares"  # Each output's true value, and its `Target.shares`.
POSITION = "position"  # The id of the slot in which the row was shown.
WEIGHT = "weight"  # Absent if every row weighs 1.
TIME = "time"  # In days.
GROUP = "group"  # The key of the row's group, where the log has groups.
IMPRESSIONS = "impressions"  # That the half of a total stands for, in rows that are scored.
ROW_KEY = "row key"  # A hash of all of the row's features, and of its time.
STATISTICS = "statistics"  # A row's target statistics as they stood at its time.


def keys_column(name: str) -> str:
    return f"keys:{name}"


def ids_column(field: str) -> str:
    return f"ids:{field}"


def values_column(column: str) -> str:
    return f"values:{column}"


def labels_of(rows: pa.RecordBatch) -> np.ndarray:
    return np.array(rows[LABEL])


def outputs_of(rows: pa.RecordBatch) -> np.ndarray:
    """The true values, with a column for each output."""
    if OUTPUTS not in rows.schema.names:
        return labels_of(rows)[:, None]
    return _matrix(rows[OUTPUTS])


def counted_of(rows: pa.RecordBatch, output: int) -> tuple[np.ndarray, np.ndarray]:
    """The shares and the weights that one output's statistics count. An empty cell weighs 0."""
    if SHARES not in rows.schema.names:
        return labels_of(rows), weights_of(rows)
    shares = _matrix(rows[SHARES])[:, output]
    return np.nan_to_num(shares), weights_of(rows) * ~np.isnan(shares)


def positions_of(rows: pa.RecordBatch) -> np.ndarray | None:
    return np.array(rows[POSITION], np.int64) if POSITION in rows.schema.names else None


def to_lists(matrix: np.ndarray) -> pa.FixedSizeListArray:
    """A column with a list for each row of a matrix."""
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def _matrix(lists: pa.FixedSizeListArray) -> np.ndarray:
    return np.array(lists.flatten()).reshape(len(lists), lists.type.list_size)


def weights_of(rows: pa.RecordBatch, dtype: type = np.float32) -> np.ndarray:
    if WEIGHT in rows.schema.names:
        return np.array(rows[WEIGHT], dtype)
    return np.ones(len(rows), dtype)


def with_weights(rows: pa.RecordBatch, weights: np.ndarray) -> pa.RecordBatch:
    """The rows with these weights, in place of any that they had."""
    if WEIGHT in rows.schema.names:
        rows = rows.drop_columns(WEIGHT)
    return rows.append_column(WEIGHT, pa.array(weights))


def items_of(column: pa.Array) -> np.ndarray:
    """A column's values, or the items of its lists."""
    return np.asarray((column.flatten() if pa.types.is_list(column.type) else column).to_numpy())


def map_items(column: pa.Array, function: Callable[[pa.Array], np.ndarray]) -> pa.Array:
    """Apply a function to a column's values, or to the items of its lists."""
    if not pa.types.is_list(column.type):
        return pa.array(function(column))
    offsets = column.offsets.to_numpy()
    return pa.ListArray.from_arrays(offsets - offsets[0], function(column.flatten()))
