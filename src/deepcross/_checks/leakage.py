"""Columns that alone predict the label almost perfectly, as one written after the click would."""

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.rows import IDS, NUMBERS, labels_of
from deepcross._metrics import MetricAccumulator
from deepcross._settings import Role

LEAK_AUC = 0.98
MAX_ROWS, MIN_OF_A_CLASS = 10_000, 20


def leak_warnings(encoder: Encoder, rows: pa.RecordBatch) -> list[str]:
    """Learn each column's click rates on half of some shuffled rows, and rank the rest by them."""
    rows = rows[:MAX_ROWS]
    labels, half = labels_of(rows), len(rows) // 2
    if min(labels[half:].sum(), (1 - labels[half:]).sum()) < MIN_OF_A_CLASS:
        return []
    groupings = [(s.column, _bins(rows[NUMBERS(s.column)].to_numpy())) for s in encoder.scales]
    for field in encoder.fields:
        ids = rows[IDS(field.name)]
        groupings.append((field.column, list_keys(ids) if field.role is Role.multi else ids))
    found: dict[str, float] = {}
    for column, values in groupings:
        distinct, groups = np.unique(values, return_inverse=True)
        clicks = np.bincount(groups[:half], labels[:half], len(distinct))
        rates = (clicks + labels.mean()) / (np.bincount(groups[:half], None, len(distinct)) + 1)
        tally = MetricAccumulator()
        tally.add(labels[half:], rates[groups[half:]])
        found[column] = max(found.get(column, 0), tally.compute().auc or 0)
    return [
        f'column "{column}" alone predicts the label almost perfectly (AUC {auc:.3f}). If it is '
        "known only after the click, it leaks the label: leave it out with --ignore."
        for column, auc in found.items()
        if auc >= LEAK_AUC
    ]


def list_keys(ids: pa.ListArray) -> np.ndarray:
    """One number for each list, the same for lists of the same items."""
    items = np.sin(ids.flatten().to_numpy() + 1.0).astype(np.float32)
    return np.bincount(ids.value_parent_indices().to_numpy(), items, len(ids)).round(9)


def _bins(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values)[:: max(1, len(values) // 100)], values, side="right")
