"""Assemble the network's input from the embedding table."""

import numpy as np

from deepcross._engine.floats import rounded
from deepcross._engine.simd import blend, prefetch
from deepcross._features.encoder import Inputs
from deepcross._jit import kernel

AHEAD = 2  # A row's embeddings are asked for this many rows early, and its ids earlier still.


@kernel
def gather(
    table: np.ndarray, starts: np.ndarray, inputs: Inputs, picks: np.ndarray, out: np.ndarray
) -> None:
    """Write the input of row `picks[i]` to `out[i]`. A list gives the mean of its embeddings."""
    rows, tokens, bounds, dense = inputs
    singles, stride, last = rows.shape[1], table.shape[1], len(picks) - 1
    x = np.empty(out.shape[1], np.float32)
    for i in range(len(picks)):
        pick, soon, later = picks[i], picks[min(i + AHEAD, last)], picks[min(i + 4 * AHEAD, last)]
        for at in range(0, singles + 15, 16):
            prefetch(rows, later * singles + at)
        for at in range(0, dense.shape[1], 16):
            prefetch(dense, later * dense.shape[1] + at)

        for field in range(singles):
            prefetch(table, rows[soon, field] * stride)
            size = starts[field + 1] - starts[field]
            blend(x, starts[field], None, table, rows[pick, field] * stride, 1.0, size)
        for field in range(singles, len(starts) - 1):
            first, stop = bounds[field - singles, pick], bounds[field - singles, pick + 1]
            x[starts[field] : starts[field + 1]] = 0
            size, share = starts[field + 1] - starts[field], 1 / (stop - first)
            for item in range(first, stop):
                blend(x, starts[field], 1.0, table, tokens[item] * stride, share, size)
        blend(x, starts[-1], None, dense, pick * dense.shape[1], 1.0, dense.shape[1])
        for j in range(len(x)):
            out[i, j] = rounded(x[j], out)
