"""Assemble the network's input from the embedding table."""

import numpy as np

from deepcross._engine.floats import rounded
from deepcross._engine.simd import axpby
from deepcross._features.layout import Inputs
from deepcross._jit import kernel, prefetch

AHEAD = 2  # A row's embeddings are prefetched this many rows early, and its ids earlier still.


@kernel
def gather(
    table: np.ndarray, starts: np.ndarray, inputs: Inputs, indices: np.ndarray, out: np.ndarray
) -> None:
    """Write the input of row `indices[i]` to `out[i]`. `starts` is `Layout.starts`."""
    single_rows, list_rows, list_bounds, dense = inputs
    singles, stride, last = single_rows.shape[1], table.shape[1], len(indices) - 1
    x = np.empty(out.shape[1], np.float32)
    for i in range(len(indices)):
        index = indices[i]
        soon, later = indices[min(i + AHEAD, last)], indices[min(i + 4 * AHEAD, last)]
        for at in range(0, singles + 15, 16):
            prefetch(single_rows, later * singles + at)
        for at in range(0, dense.shape[1], 16):
            prefetch(dense, later * dense.shape[1] + at)

        for field in range(singles):
            prefetch(table, single_rows[soon, field] * stride)
            size = starts[field + 1] - starts[field]
            axpby(x, starts[field], None, table, single_rows[index, field] * stride, 1.0, size)
        for field in range(singles, len(starts) - 1):  # A list gives the mean of its embeddings.
            first = list_bounds[field - singles, index]
            stop = list_bounds[field - singles, index + 1]
            x[starts[field] : starts[field + 1]] = 0
            size, share = starts[field + 1] - starts[field], 1 / (stop - first)
            for item in range(first, stop):
                axpby(x, starts[field], 1.0, table, list_rows[item] * stride, share, size)
        axpby(x, starts[-1], None, dense, index * dense.shape[1], 1.0, dense.shape[1])
        for j in range(len(x)):
            out[i, j] = rounded(x[j], out)
