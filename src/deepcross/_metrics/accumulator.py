"""The figures of a set of scored rows, gathered batch by batch."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .ranking import Ranking
from .rows import Floats, checked_rows, require

# As in scikit-learn: a certain and wrong score costs 36 nats, not infinity.
_MIN_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Metrics:
    """How well probabilities fit labels.

    ``normalized_entropy`` is the log loss over that of always predicting the rows' own click rate.
    It and ``auc`` are ``None`` unless both classes occur. ``calibration`` is predicted clicks over
    observed clicks, and ``None`` when there was no click.
    """

    rows: int
    auc: float | None
    log_loss: float
    normalized_entropy: float | None
    calibration: float | None


class MetricAccumulator:
    """Gathers `Metrics` from any number of rows in bounded memory.

    AUC is exact, ties included, up to `capacity` distinct probabilities. Past 2**20, neighbours are
    rounded together and count as ties. On 5 to 20 million rows with normally distributed logits,
    narrow or wide, that moved AUC by at most 1e-9. The error is never more than half the share of
    (click, non-click) pairs that rounding tied. The other figures are never rounded.

    How the rows are cut into batches changes only the last digits of floating-point sums.

    >>> tally = MetricAccumulator()
    >>> tally.add([0, 1], [0.1, 0.3])
    >>> tally.add([0, 1], [0.4, 0.8])
    >>> tally.compute().auc
    0.75
    """

    def __init__(self, capacity: int = 2**20) -> None:
        self._ranking = Ranking(capacity)
        self._rows = 0
        self._clicks = self._skips = self._predicted = self._loss = 0.0

    def add(
        self, labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        """Count a batch of rows. A row of weight 2 counts as two, except in ``rows``."""
        y, p, w = checked_rows(labels, probabilities, weights)
        require((p >= 0) & (p <= 1), p, "probabilities must be between 0 and 1")
        clicks = w * y
        skips = w - clicks
        self._ranking.add(p, clicks, skips)
        self._rows += len(y)
        self._clicks += float(clicks.sum())
        self._skips += float(skips.sum())
        self._predicted += float((w * p).sum())
        self._loss += float((w * log_losses(y, p)).sum())

    @property
    def weight(self) -> float:
        return self._clicks + self._skips

    def compute(self) -> Metrics:
        """Give the figures of the rows so far. More rows may be added afterwards."""
        clicks, skips = self._clicks, self._skips
        if clicks + skips == 0:
            raise ValueError(f"figures need a row with weight, and {self._rows} rows have none")
        both_classes = clicks > 0 and skips > 0
        return Metrics(
            rows=self._rows,
            auc=self._ranking.auc() if both_classes else None,
            log_loss=self._loss / (clicks + skips),
            normalized_entropy=self._loss / _constant_loss(clicks, skips) if both_classes else None,
            calibration=self._predicted / clicks if clicks > 0 else None,
        )


def log_losses(labels: Floats, probabilities: Floats) -> Floats:
    p = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    losses: Floats = -(labels * np.log(p) + (1 - labels) * np.log1p(-p))
    return losses


def _constant_loss(clicks: float, skips: float) -> float:
    """Give the summed log loss of predicting the click rate for every row."""
    return clicks * math.log1p(skips / clicks) + skips * math.log1p(clicks / skips)
