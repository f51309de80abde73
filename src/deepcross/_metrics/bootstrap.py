"""Confidence intervals by resampling, in bounded memory.

Rows, or whole groups of rows, fall into a few hundred buckets, and the buckets are resampled.
Within a bucket, scores are kept as a histogram, which is exact enough to show a metric's spread.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .accumulator import log_losses
from .intervals import Interval
from .rows import Floats

BUCKETS = 512
RESAMPLES = 1000
# Each histogram has this many bins of equal width, for logits from -MAX_LOGIT to MAX_LOGIT.
BINS = 2048
MAX_LOGIT = 12.0
_PERCENTILE_CONFIDENCE = 0.95


class Deviations(NamedTuple):
    """Each resample's metric minus the metric of all the rows. NaN where it is undefined."""

    auc: Floats
    log_loss: Floats


class Bootstrap:
    """Accumulates scored rows, and resamples them to find the spread of AUC and log loss.

    Two instances that get the same units draw the same resamples, for a paired comparison.
    """

    def __init__(self) -> None:
        self._weights = np.zeros((2, BUCKETS, BINS))  # Indexed by label, bucket and bin.
        self._losses = np.zeros(BUCKETS)

    def add(
        self, units: np.ndarray, labels: Floats, probabilities: Floats, weights: Floats
    ) -> None:
        """Add a batch. Rows that have the same integer in `units` are resampled together."""
        buckets = units % BUCKETS
        p = probabilities.clip(1e-9, 1 - 1e-9)
        positions = (np.log(p / (1 - p)) / MAX_LOGIT + 1) * BINS / 2
        bins = positions.clip(0, BINS - 1).astype(int)
        np.add.at(self._weights, (labels.astype(int), buckets, bins), weights)
        self._losses += np.bincount(buckets, weights * log_losses(labels, probabilities), BUCKETS)

    def deviations(self) -> Deviations:
        """Resample the buckets with replacement, and measure how far the metrics move."""
        totals = self._weights.sum(axis=(0, 2))
        used = np.flatnonzero(totals)
        if len(used) < 2:
            return Deviations(np.array([np.nan]), np.array([np.nan]))
        chances = np.full(len(used), 1 / len(used))
        draws = np.random.default_rng(0).multinomial(len(used), chances, RESAMPLES)
        draws = np.vstack([np.ones(len(used)), draws])  # The first row is the original sample.
        is_used_bin = self._weights.any(axis=(0, 1))
        negatives, positives = draws @ self._weights[:, used][:, :, is_used_bin]
        cumulative = np.cumsum(negatives, axis=1)
        with np.errstate(invalid="ignore"):  # A resample may lack one class.
            wins = (positives * (cumulative - negatives / 2)).sum(axis=1)
            auc = wins / (cumulative[:, -1] * positives.sum(axis=1))
        loss = draws @ self._losses[used] / (draws @ totals[used])
        return Deviations(auc=auc[1:] - auc[0], log_loss=loss[1:] - loss[0])


def interval(
    metric: float | None, deviations: Floats, confidence: float = _PERCENTILE_CONFIDENCE
) -> Interval | None:
    """Return a metric's percentile interval, or None if it is undefined.

    Too few resamples lie further out than the 95% interval. So for another `confidence`, that one
    is stretched as a normal distribution's would be.
    """
    if metric is None or np.isnan(deviations).all():
        return None
    wanted, found = (
        NormalDist().inv_cdf((1 + c) / 2) for c in (confidence, _PERCENTILE_CONFIDENCE)
    )
    low, high = metric + wanted / found * np.nanquantile(deviations, [0.025, 0.975])
    return float(low), float(high)
