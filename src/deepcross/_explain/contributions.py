"""Each column's share of one row's logit: Shapley values, estimated from permutations."""

import dataclasses

import numpy as np
import pyarrow as pa

from deepcross._explain.sample import Sample

MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS = 4, 128
BUDGET = 8192  # Background rows times columns.
PERMUTATIONS = 8


def contributions(sample: Sample, row: pa.RecordBatch) -> tuple[float, dict[str, float]]:
    """Return a baseline, and each column's Shapley value, largest in size first.

    The baseline is the mean logit of some background rows, and the values sum to the logit of `row`
    minus the baseline. Each background row is changed into `row` one column at a time, in a random
    order, and a column's value is the mean change in the logit at its turn.
    """
    count = len(sample.columns)
    background_rows = min(max(BUDGET // count, MIN_BACKGROUND_ROWS), MAX_BACKGROUND_ROWS)
    background = sample.rows[:background_rows].select(row.schema.names)
    combined = dataclasses.replace(sample, rows=pa.concat_batches([row, background]))
    background_indices = 1 + np.arange(len(background))
    row_indices = np.zeros_like(background_indices)
    rng = np.random.default_rng(0)
    shapley = np.zeros(count)
    for _ in range(PERMUTATIONS // 2):
        permutation = rng.permutation(count)
        # Using each order's reverse too splits an interaction evenly between its two columns.
        for turns in (permutation, count - 1 - permutation):
            swaps = turns < np.arange(count + 1)[:, None]  # Step k swaps the first k columns.
            path = combined.mixed_logits(background_indices, row_indices, swaps).mean(axis=1)
            shapley += np.diff(path)[turns] / PERMUTATIONS
    order = np.argsort(-np.abs(shapley), kind="stable")
    return float(path[0]), {sample.columns[i]: float(shapley[i]) for i in order}
