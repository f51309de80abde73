"""AUC, log loss, normalized entropy and calibration, accumulated batch by batch."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .ranking import StreamingAuc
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
    """Accumulates `Metrics` from any number of rows in bounded memory.

    AUC is exact, ties included, up to `capacity` distinct probabilities. Past that, neighbours are
    rounded together and count as ties. At the default capacity, on 5 to 20 million rows with
    normally distributed logits, narrow or wide, that moved AUC by at most 1e-9. The error is never
    more than half the share of (positive, negative) pairs that rounding tied. The other metrics
    are never rounded.

    How the rows are cut into batches changes only the last digits of floating-point sums.

    >>> accumulator = MetricAccumulator()
    >>> accumulator.add([0, 1], [0.1, 0.3])
    >>> accumulator.add([0, 1], [0.4, 0.8])
    >>> accumulator.compute().auc
    0.75
    """

    def __init__(self, capacity: int = 2**20) -> None:
        self._auc = StreamingAuc(capacity)
        self._rows = 0
        # Sums over the rows so far, each weighted.
        self._positives = 0.0
        self._negatives = 0.0
        self._predicted = 0.0
        self._loss = 0.0

    def add(
        self, labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        """Add a batch of rows. A row of weight 2 counts as two, except in ``rows``."""
        y, p, w = checked_rows(labels, probabilities, weights)
        require((p >= 0) & (p <= 1), p, "probabilities must be between 0 and 1")
        positives = w * y
        negatives = w - positives
        self._auc.add(p, positives, negatives)
        self._rows += len(y)
        self._positives += float(positives.sum())
        self._negatives += float(negatives.sum())
        self._predicted += float((w * p).sum())
        self._loss += float((w * log_losses(y, p)).sum())

    @property
    def weight(self) -> float:
        """The total weight of the rows so far."""
        return self._positives + self._negatives

    def compute(self) -> Metrics:
        """Return the metrics of the rows so far. More rows may be added afterwards."""
        positives, negatives = self._positives, self._negatives
        if self.weight == 0:
            raise ValueError(f"figures need a row with weight, and {self._rows} rows have none")
        auc = normalized_entropy = None
        if positives > 0 and negatives > 0:
            auc = self._auc.compute()
            normalized_entropy = self._loss / constant_loss(positives, negatives)
        return Metrics(
            rows=self._rows,
            auc=auc,
            log_loss=self._loss / self.weight,
            normalized_entropy=normalized_entropy,
            calibration=self._predicted / positives if positives > 0 else None,
        )


def log_losses(labels: Floats, probabilities: Floats) -> Floats:
    """Return each row's log loss, in nats."""
    p = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    losses: Floats = -(labels * np.log(p) + (1 - labels) * np.log1p(-p))
    return losses


def constant_loss(positives: float, negatives: float) -> float:
    """Return the summed log loss of predicting the click rate for every row."""
    return positives * math.log1p(negatives / positives) + negatives * math.log1p(
        positives / negatives
    )
