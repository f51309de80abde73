"""Columns that give the label away, as one that is written after the click would."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._metrics import MetricAccumulator, Metrics

LEAK_AUC, SUSPICIOUS_AUC = 0.98, 0.995  # Of one column, and of a whole model.
MAX_CLASS_ROWS = 5000
MIN_CLASS_ROWS = 20  # With fewer rows of a class, a high AUC could be chance.
# A column gives clicks away if it marks this share of them, and is that many times less often
# wrong than it would be by chance.
MIN_MARKED_SHARE, MIN_MARKED_ROWS, MIN_MARKING_RATIO = 0.2, 10, 200
# A column dominates if it alone has this share of the gain of a model that gains at least so much.
DOMINANT_SHARE, MIN_GAIN, MIN_COLUMNS = 0.75, 0.3, 3

_REMEDY = "If it is known only after the click, it leaks the label: leave it out with --ignore."


class ColumnStrength(NamedTuple):
    """How well one column alone predicts rows that it was not fitted to."""

    auc: float
    gain: float  # The share of a constant's log loss that it saves.
    marked_share: float  # Of the clicks, those with a value that next to no non-click has.


def column_strengths(
    encoder: Encoder, shuffled_rows: pa.RecordBatch, labels: np.ndarray
) -> dict[str, ColumnStrength]:
    """Each class is sampled apart, so that rare clicks are all used."""
    by_class = [np.flatnonzero(labels == label) for label in (0, 1)]
    if min(map(len, by_class)) < MIN_CLASS_ROWS:
        return {}
    chosen = np.concatenate([rows[:MAX_CLASS_ROWS] for rows in by_class])
    rows, labels = shuffled_rows.take(chosen), labels[chosen].astype(int)
    weights = np.array([max(1, len(rows) / MAX_CLASS_ROWS) for rows in by_class])
    strengths = {}
    for feature in encoder.features:
        groupings = [*feature.groupings(rows), feature.is_missing(rows)]
        found = [_strength(keys, labels, weights[labels]) for keys in groupings]
        strengths[feature.column] = ColumnStrength(*np.max(found, axis=0).tolist())
    return strengths


def leak_warnings(strengths: Mapping[str, ColumnStrength]) -> dict[str, str]:
    """A warning for each column that gives the label away, whatever the other columns tell."""
    warnings = {}
    for column, strength in strengths.items():
        if strength.auc >= LEAK_AUC:
            fact = f"alone predicts the label almost perfectly (AUC {strength.auc:.3f})"
        elif strength.marked_share >= MIN_MARKED_SHARE:
            fact = (
                f"has values that mark {strength.marked_share:.0%} of the clicks, and only clicks"
            )
        else:
            continue
        warnings[column] = f'column "{column}" {fact}. {_REMEDY}'
    return warnings


def suspicious_model_warning(
    strengths: Mapping[str, ColumnStrength], validation: Metrics
) -> str | None:
    """A warning if one column carries a strong model, or else if the model is too good."""
    gain = 1 - (validation.normalized_entropy or 1)
    if gain < MIN_GAIN or len(strengths) < MIN_COLUMNS:
        return None
    column = max(strengths, key=lambda column: strengths[column].gain)
    share = strengths[column].gain / gain
    leaks = leak_warnings(strengths)
    if share >= DOMINANT_SHARE and column not in leaks:
        return (
            f'column "{column}" alone carries {min(share, 1):.0%} of the model\'s gain. {_REMEDY}'
        )
    if not leaks and (validation.auc or 0) >= SUSPICIOUS_AUC:
        return (
            f"a validation AUC of {validation.auc:.3f} is too good for clicks. If one impression "
            "has several rows, as after a join, name its id with --group."
        )
    return None


def _strength(keys: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> ColumnStrength:
    """Learn each key's click rate on every other row, and score the rest by it."""
    distinct, groups = np.unique(keys, return_inverse=True)
    fitted, held_out = slice(0, None, 2), slice(1, None, 2)
    counts = np.zeros((2, len(distinct)))
    np.add.at(counts, (labels[fitted], groups[fitted]), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    smoothed = shares + 1 / counts.sum()
    base_odds = weights[labels == 1].sum() / weights[labels == 0].sum()
    odds = base_odds * smoothed[1] / smoothed[0]
    accumulator = MetricAccumulator()
    accumulator.add(labels[held_out], (odds / (1 + odds))[groups[held_out]], weights[held_out])
    metrics = accumulator.compute()

    is_marking = (counts[1] > 0) & (shares[1] >= MIN_MARKING_RATIO * shares[0])
    is_marked, is_click = is_marking[groups[held_out]], labels[held_out] == 1
    marked_share, wrongly_marked = is_marked[is_click].mean(), is_marked[~is_click].sum()
    is_clear = is_marked[is_click].sum() >= MIN_MARKED_ROWS and (
        marked_share >= MIN_MARKING_RATIO * (wrongly_marked + 0.5) / np.count_nonzero(~is_click)
    )
    return ColumnStrength(
        auc=metrics.auc or 0.0,
        gain=1 - (metrics.normalized_entropy or 1),
        marked_share=float(marked_share) if is_clear else 0.0,
    )
