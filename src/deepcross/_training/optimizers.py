"""The optimisers as kernels: AdamW for a network, and row-wise Adagrad for the embedding table.

A table row with the gradient g, of the batch's summed loss, takes the step

    adagrad_sum += mean(g²);  rate = learning_rate / √adagrad_sum
    row = row · exp(-rate · l2 · elapsed) - rate · g

where `elapsed` is the time, in epochs, since the row was last updated. That is an L2 penalty on the
whole table at every step, applied lazily: when a batch reads the row, or by `apply_pending_decay`.
"""

import math

import numpy as np

from deepcross._engine.floats import load, rounded
from deepcross._engine.gather import AHEAD
from deepcross._engine.simd import axpby
from deepcross._features.layout import Inputs
from deepcross._jit import kernel, prefetch

Array = np.ndarray
RowGradients = tuple[Array, Array, Array]  # Table rows, their embedding sizes and their gradients.

BETAS, EPSILON = (0.9, 0.999), 1e-8
INITIAL_ADAGRAD_SUM = 0.3  # Keeps the first steps of a rare value short.
ROW_STATE = np.dtype(
    [
        ("adagrad_sum", np.float32),
        ("position", np.int32),  # Among a batch's distinct rows, counted from 1. 0 between steps.
        ("updated_at", np.float64),  # In epochs.
    ]
)


@kernel
def adamw(
    weights: Array,
    moments: Array,
    gradients: Array,
    compute_weights: Array,
    start: int,
    stop: int,
    decayed: int,
    step: int,
    learning_rate: float,
    weight_decay: float,
) -> None:
    """Update `weights[start:stop]`, and round them into `compute_weights`.

    `gradients` has one row for each chunk of the batch. Only `weights[:decayed]` decay.
    """
    first, second = np.float32(1 - BETAS[0]), np.float32(1 - BETAS[1])
    step_size = np.float32(learning_rate / (1 - BETAS[0] ** step))
    debias, epsilon = np.float32(1 / (1 - BETAS[1] ** step)), np.float32(EPSILON)
    total = np.empty(1024, np.float32)  # A tile of the summed gradient, which stays in the cache.
    for at in range(start, stop, len(total)):
        end = min(at + len(total), stop)
        w, m, v = weights[at:end], moments[0, at:end], moments[1, at:end]
        out = compute_weights[at:end]
        total[:] = 0
        for chunk in range(len(gradients)):
            gradient = gradients[chunk, at:end]
            for j in range(len(w)):
                total[j] += load(gradient[j])
        for j in range(min(len(w), decayed - at)):
            w[j] *= np.float32(1 - learning_rate * weight_decay)
        for j in range(len(w)):
            m[j] += first * (total[j] - m[j])
            v[j] += second * (total[j] * total[j] - v[j])
            w[j] -= step_size * m[j] / (np.sqrt(v[j] * debias) + epsilon)
        for j in range(len(w)):
            out[j] = rounded(w[j], out)


@kernel
def row_gradients(
    state: Array,
    starts: Array,
    inputs: Inputs,
    indices: Array,
    input_gradients: tuple[Array, ...],
    first_slot: int,
    stop_slot: int,
    width: int,
) -> RowGradients:
    """The distinct table rows that a range of embedding slots read, with their summed gradients.

    `input_gradients` holds the gradient of the network's input for the batch, in chunks of rows.
    Each row's `position` is left set, for `adagrad` to clear.
    """
    single_rows, list_rows, list_bounds, _ = inputs
    singles = single_rows.shape[1]
    capacity = len(indices) * max(0, min(stop_slot, singles) - first_slot)
    for slot in range(max(first_slot, singles), stop_slot):
        for index in indices:
            capacity += list_bounds[slot - singles, index + 1] - list_bounds[slot - singles, index]
    capacity = min(capacity, len(state))
    distinct, sizes = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    sums = np.empty((capacity, width), np.float32)
    count = i = 0
    for chunk in input_gradients:
        for start in range(0, min(chunk.size, (len(indices) - i) * chunk.shape[1]), chunk.shape[1]):
            index, soon = indices[i], indices[min(i + AHEAD, len(indices) - 1)]
            i += 1
            for slot in range(first_slot, stop_slot):
                at, size = start + starts[slot], starts[slot + 1] - starts[slot]
                first, stop = 0, 1
                if slot < singles:
                    prefetch(state, single_rows[soon, slot])
                else:
                    first = list_bounds[slot - singles, index]
                    stop = list_bounds[slot - singles, index + 1]
                for item in range(first, stop):
                    row = single_rows[index, slot] if slot < singles else list_rows[item]
                    position = state[row].position
                    share = np.float32(1) / np.float32(stop - first)
                    if position:
                        axpby(sums, (position - 1) * width, 1.0, chunk, at, share, size)
                    else:
                        axpby(sums, count * width, None, chunk, at, share, size)
                        distinct[count], sizes[count] = row, size
                        count += 1
                        state[row].position = count
    return distinct[:count], sizes[:count], sums[:count]


@kernel
def merge(state: Array, rows: Array, sizes: Array, sums: Array) -> RowGradients:
    """Sum several workers' gradients in place, so that each table row comes once."""
    count, width = 0, sums.shape[1]
    for i in range(len(rows)):
        prefetch(state, rows[min(i + 8 * AHEAD, len(rows) - 1)])
        position = state[rows[i]].position
        if position:
            axpby(sums, (position - 1) * width, 1.0, sums, i * width, 1.0, sizes[i])
        else:
            axpby(sums, count * width, None, sums, i * width, 1.0, sizes[i])
            rows[count], sizes[count] = rows[i], sizes[i]
            count += 1
            state[rows[i]].position = count
    return rows[:count], sizes[:count], sums[:count]


@kernel
def adagrad(
    table: Array, state: Array, gradients: RowGradients, now: float, learning_rate: float, l2: float
) -> None:
    """Update the rows that have gradients. `now` is the time in epochs."""
    rows, sizes, sums = gradients
    width = table.shape[1]
    for i in range(len(rows)):
        soon = rows[min(i + 8 * AHEAD, len(rows) - 1)]
        prefetch(table, soon * width)
        prefetch(state, soon)
        entry, squares = state[rows[i]], np.float32(0)
        for j in range(sizes[i]):
            squares += sums[i, j] * sums[i, j]
        entry.adagrad_sum += squares / np.float32(sizes[i])
        rate = np.float32(learning_rate) / np.sqrt(entry.adagrad_sum)
        kept = math.exp(-rate * np.float32(l2 * (now - entry.updated_at)))
        axpby(table, rows[i] * width, kept, sums, i * width, -rate, sizes[i])
        entry.updated_at, entry.position = now, 0


@kernel
def apply_pending_decay(
    table: Array, state: Array, now: float, learning_rate: float, l2: float
) -> None:
    """Apply to every row the L2 decay that it has missed since it was last updated."""
    for i in range(len(table)):
        rate = np.float32(learning_rate) / np.sqrt(state[i].adagrad_sum)
        kept = math.exp(-rate * np.float32(l2 * (now - state[i].updated_at)))
        for j in range(table.shape[1]):
            # Subnormal numbers would slow every later step.
            table[i, j] = table[i, j] * kept if abs(table[i, j] * kept) > 1e-12 else 0
        state[i].updated_at = now
