"""Confidence intervals by resampling, in bounded memory.

Rows, or whole groups of rows, fall into a few hundred buckets, and the buckets are resampled.
Within a bucket, scores are kept as a histogram, which is exact enough to show a figure's spread.
"""

from typing import NamedTuple

import numpy as np

from .accumulator import log_losses
from .rows import Floats

BUCKETS, BINS, RESAMPLES = 512, 2048, 1000
WIDEST_LOGIT = 12.0


class Deviations(NamedTuple):
    """How far each resample's figure lies from that of all the rows. NaN where it is undefined."""

    auc: Floats
    log_loss: Floats


class Bootstrap:
    """Two of these, given the same units, draw the same resamples, so that they can be paired."""

    def __init__(self) -> None:
        self._weights = np.zeros((2, BUCKETS, BINS))  # Of the non-clicks and of the clicks.
        self._losses = np.zeros(BUCKETS)

    def add(
        self, units: np.ndarray, labels: Floats, probabilities: Floats, weights: Floats
    ) -> None:
        """Rows with one number in `units` are resampled together."""
        buckets, p = units % BUCKETS, probabilities.clip(1e-9, 1 - 1e-9)
        heights = (np.log(p / (1 - p)) / WIDEST_LOGIT + 1) * BINS / 2
        np.add.at(
            self._weights,
            (labels.astype(int), buckets, heights.clip(0, BINS - 1).astype(int)),
            weights,
        )
        self._losses += np.bincount(buckets, weights * log_losses(labels, probabilities), BUCKETS)

    def deviations(self) -> Deviations:
        totals = self._weights.sum(axis=(0, 2))
        used = np.flatnonzero(totals)
        if len(used) < 2:
            return Deviations(np.array([np.nan]), np.array([np.nan]))
        chances = np.full(len(used), 1 / len(used))
        draws = np.random.default_rng(0).multinomial(len(used), chances, RESAMPLES)
        draws = np.vstack([np.ones(len(used)), draws])
        skips, clicks = draws @ self._weights[:, used][:, :, self._weights.any(axis=(0, 1))]
        outranked = np.cumsum(skips, axis=1)
        with np.errstate(invalid="ignore"):
            auc = (clicks * (outranked - skips / 2)).sum(1) / (outranked[:, -1] * clicks.sum(1))
        loss = draws @ self._losses[used] / (draws @ totals[used])
        return Deviations(auc[1:] - auc[0], loss[1:] - loss[0])


def interval(figure: float | None, deviations: Floats) -> tuple[float, float] | None:
    """The 95% percentile interval."""
    if figure is None or np.isnan(deviations).all():
        return None
    low, high = figure + np.nanquantile(deviations, [0.025, 0.975])
    return float(low), float(high)
