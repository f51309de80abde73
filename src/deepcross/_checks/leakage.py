"""Columns that alone predict the label almost perfectly, as one written after the click would."""

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.rows import labels_of
from deepcross._metrics import MetricAccumulator

LEAK_AUC = 0.98
MAX_ROWS = 10_000
MIN_CLASS_ROWS = 20  # With fewer rows of a class, a high AUC could be chance.


def leak_warnings(encoder: Encoder, shuffled_rows: pa.RecordBatch) -> list[str]:
    """A warning for each column that leaks the label in these encoded rows."""
    rows = shuffled_rows[:MAX_ROWS]
    labels = labels_of(rows)
    held_out = labels[len(rows) // 2 :]
    if min(held_out.sum(), (1 - held_out).sum()) < MIN_CLASS_ROWS:
        return []
    warnings = []
    for feature in encoder.features:
        auc = max(_held_out_auc(keys, labels) for keys in feature.groupings(rows))
        if auc >= LEAK_AUC:
            warnings.append(
                f'column "{feature.column}" alone predicts the label almost perfectly '
                f"(AUC {auc:.3f}). If it is known only after the click, it leaks the label: leave "
                "it out with --ignore."
            )
    return warnings


def _held_out_auc(keys: np.ndarray, labels: np.ndarray) -> float:
    """Learn each key's click rate on the first half of the rows, and rank the rest by it."""
    half = len(labels) // 2
    distinct, groups = np.unique(keys, return_inverse=True)
    clicks = np.bincount(groups[:half], labels[:half], minlength=len(distinct))
    rows = np.bincount(groups[:half], minlength=len(distinct))
    rates = (clicks + labels.mean()) / (rows + 1)
    accumulator = MetricAccumulator()
    accumulator.add(labels[half:], rates[groups[half:]])
    return accumulator.compute().auc or 0.0
