"""The optimisers as kernels: AdamW for a network, and row-wise Adagrad for the embedding table.

A table row with the gradient g, of the batch's summed loss, takes the step

    squares += mean(g²);  rate = learning_rate / √squares
    row = row · exp(-rate · l2 · elapsed) - rate · g

where `elapsed` is the time, in epochs, since the row last moved. That is an L2 penalty on the whole
table at every step, paid only when a row is touched or the table is settled.
"""

import math

import numpy as np

from deepcross._engine.floats import load, rounded
from deepcross._engine.gather import AHEAD
from deepcross._engine.simd import blend, prefetch
from deepcross._features.encoder import Inputs
from deepcross._jit import kernel

Array = np.ndarray
Rows = tuple[Array, Array, Array]  # Table rows, their embedding sizes, and their gradients.

BETAS, EPSILON = (0.9, 0.999), 1e-8
INITIAL_ADAGRAD_SUM = 0.3  # Keeps the first steps of a rare value short.
# `slot` is the row's place among a batch's distinct rows, plus one, and 0 between steps.
ROW_STATE = np.dtype([("squares", np.float32), ("slot", np.int32), ("moved", np.float64)])


@kernel
def adamw(
    weights: Array,
    moments: Array,
    gradients: Array,
    working: Array,
    part: tuple[int, int, int],
    step: int,
    rate: float,
    decay: float,
) -> None:
    """Update `weights[start:stop]` with the sum of `gradients`, and round them into `working`.

    `part` is (start, stop, matrices), and only the first `matrices` weights decay.
    """
    start, stop, matrices = part
    first, second = np.float32(1 - BETAS[0]), np.float32(1 - BETAS[1])
    size = np.float32(rate / (1 - BETAS[0] ** step))
    debias, epsilon = np.float32(1 / (1 - BETAS[1] ** step)), np.float32(EPSILON)
    total = np.empty(1024, np.float32)
    for at in range(start, stop, len(total)):
        end = min(at + len(total), stop)
        w, m, v, out = weights[at:end], moments[0, at:end], moments[1, at:end], working[at:end]
        total[:] = 0
        for chunk in range(len(gradients)):
            gradient = gradients[chunk, at:end]
            for j in range(len(w)):
                total[j] += load(gradient[j])
        for j in range(min(len(w), matrices - at)):
            w[j] *= np.float32(1 - rate * decay)
        for j in range(len(w)):
            m[j] += first * (total[j] - m[j])
            v[j] += second * (total[j] * total[j] - v[j])
            w[j] -= size * m[j] / (np.sqrt(v[j] * debias) + epsilon)
        for j in range(len(w)):
            out[j] = rounded(w[j], out)


@kernel
def row_gradients(
    state: Array,
    starts: Array,
    inputs: Inputs,
    picks: Array,
    d_x0: tuple[Array, ...],
    fields: tuple[int, int],
    width: int,
) -> Rows:
    """The distinct table rows that some fields used, their sizes and their summed gradients.

    `d_x0` holds the gradient of the picked rows' inputs, in chunks.
    """
    rows, tokens, bounds, _ = inputs
    singles = rows.shape[1]
    most = len(picks) * max(0, min(fields[1], singles) - fields[0])
    for field in range(max(fields[0], singles), fields[1]):
        for pick in picks:
            most += bounds[field - singles, pick + 1] - bounds[field - singles, pick]
    most = min(most, len(state))
    distinct, sizes = np.empty(most, np.int32), np.empty(most, np.int32)
    sums = np.empty((most, width), np.float32)
    count = i = 0
    for chunk in d_x0:
        for start in range(0, min(chunk.size, (len(picks) - i) * chunk.shape[1]), chunk.shape[1]):
            pick, soon = picks[i], picks[min(i + AHEAD, len(picks) - 1)]
            i += 1
            for field in range(fields[0], fields[1]):
                at, size = start + starts[field], starts[field + 1] - starts[field]
                first, stop = 0, 1
                if field < singles:
                    prefetch(state, rows[soon, field])
                else:
                    first, stop = bounds[field - singles, pick], bounds[field - singles, pick + 1]
                for item in range(first, stop):
                    row = rows[pick, field] if field < singles else tokens[item]
                    slot, share = state[row].slot, np.float32(1) / np.float32(stop - first)
                    if slot:
                        blend(sums, (slot - 1) * width, 1.0, chunk, at, share, size)
                    else:
                        blend(sums, count * width, None, chunk, at, share, size)
                        distinct[count], sizes[count] = row, size
                        count += 1
                        state[row].slot = count
    return distinct[:count], sizes[:count], sums[:count]


@kernel
def merged(state: Array, rows: Array, sizes: Array, sums: Array) -> Rows:
    """Several workers' gradients, summed in place so that each table row comes once."""
    count, width = 0, sums.shape[1]
    for i in range(len(rows)):
        prefetch(state, rows[min(i + 8 * AHEAD, len(rows) - 1)])
        slot = state[rows[i]].slot
        if slot:
            blend(sums, (slot - 1) * width, 1.0, sums, i * width, 1.0, sizes[i])
        else:
            blend(sums, count * width, None, sums, i * width, 1.0, sizes[i])
            rows[count], sizes[count] = rows[i], sizes[i]
            count += 1
            state[rows[i]].slot = count
    return rows[:count], sizes[:count], sums[:count]


@kernel
def adagrad(
    table: Array,
    state: Array,
    gradients: Rows,
    now: float,
    learning_rate: float,
    l2: float,
) -> None:
    distinct, sizes, sums = gradients
    width = table.shape[1]
    for i in range(len(distinct)):
        soon = distinct[min(i + 8 * AHEAD, len(distinct) - 1)]
        prefetch(table, soon * width)
        prefetch(state, soon)
        entry, squares = state[distinct[i]], np.float32(0)
        for j in range(sizes[i]):
            squares += sums[i, j] * sums[i, j]
        entry.squares += squares / np.float32(sizes[i])
        rate = np.float32(learning_rate) / np.sqrt(entry.squares)
        kept = math.exp(-rate * np.float32(l2 * (now - entry.moved)))
        blend(table, distinct[i] * width, kept, sums, i * width, -rate, sizes[i])
        entry.moved, entry.slot = now, 0


@kernel
def settle(table: Array, state: Array, now: float, learning_rate: float, l2: float) -> None:
    """Give every row the decay that it has missed."""
    for i in range(len(table)):
        rate = np.float32(learning_rate) / np.sqrt(state[i].squares)
        kept = math.exp(-rate * np.float32(l2 * (now - state[i].moved)))
        for j in range(table.shape[1]):
            # Subnormal numbers would slow every later step.
            table[i, j] = table[i, j] * kept if abs(table[i, j] * kept) > 1e-12 else 0
        state[i].moved = now
