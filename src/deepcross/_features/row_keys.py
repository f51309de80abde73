"""A hash of a whole row, by which equal rows find each other in any file, format or order.

Stored models hold such hashes, so their values must never change.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from deepcross._features.keys import MIXER, number_keys, scrambled
from deepcross._jit import kernel


def row_keys(columns: Iterable[pa.Array], rows: int) -> np.ndarray:
    """One uniformly spread key for each row. A column holds keys or numbers, or lists of them.

    >>> keys = row_keys([pa.array([[1, 2], [2, 1], [1, 2]]), pa.array([0.5, 0.5, 1.5])], 3)
    >>> bool(keys[0] == keys[1] != keys[2])
    True
    """
    keys = np.zeros(rows, np.int64)
    for column in columns:
        _mix_in(keys, np.require(cell_keys(column), np.int64, ["C", "W"]))
    return keys


def running_totals(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the sum of the values of its key so far.

    >>> running_totals(np.array([7, 3, 7, 7]), np.array([1, 5, 2, 1])).tolist()
    [1, 5, 3, 4]
    """
    order = np.argsort(keys, kind="stable")
    ordered, sums = keys[order], np.append(0, np.cumsum(values[order]))
    totals = np.empty_like(values)
    totals[order] = sums[1:] - sums[np.searchsorted(ordered, ordered)]
    return totals


def equal_pairs(keys: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each of the rows with the next one that has its key.

    >>> equal_pairs(np.array([7, 3, 7, 7]), np.arange(4))
    (array([0, 2]), array([2, 3]))
    """
    order = rows[np.argsort(keys[rows], kind="stable")]
    is_equal = keys[order[:-1]] == keys[order[1:]]
    return order[:-1][is_equal], order[1:][is_equal]


def cell_keys(column: pa.Array) -> np.ndarray:
    """One key for each cell. A column of such keys gives a row the same key as the cells do."""
    if pa.types.is_fixed_size_list(column.type):  # A vector, whose order counts.
        bits = (column.flatten().to_numpy() + np.float32(0)).view(np.int32)
        factors = scrambled(np.arange(column.type.list_size))
        return np.asarray(np.einsum("ij,j->i", bits.reshape(len(column), -1), factors))
    if pa.types.is_list(column.type):
        sums = np.append(0, np.cumsum(scrambled(column.flatten().to_numpy().astype(np.int64))))
        offsets = column.offsets.to_numpy()
        return np.asarray(np.diff(sums[offsets - offsets[0]]))
    values = column.to_numpy()
    return np.asarray(number_keys(values.astype(float)) if values.dtype.kind == "f" else values)


@kernel
def _mix_in(keys: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(keys)):
        key = keys[i] + values[i] + 1
        for _ in range(2):
            key = (key ^ key >> 32 & 0xFFFFFFFF) * MIXER
        keys[i] = key
