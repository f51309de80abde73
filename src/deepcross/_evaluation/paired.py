"""A model's loss less its baseline's, on rows that may hold few events."""

import math
from abc import ABC, abstractmethod

import numpy as np

from deepcross._evaluation.difference import Difference
from deepcross._evaluation.evidence import ClassWeights, Evidence
from deepcross._evaluation.rows import Rows
from deepcross._metrics.accumulator import log_losses
from deepcross._metrics.bootstrap import BUCKETS
from deepcross._metrics.intervals import Interval, mean_interval, widened_for_skew


class PairedLoss(ABC):
    """Accumulates the difference in loss, for a jackknife interval.

    A small slice may have no click or sale, and then every row favours the lower scores, with
    hardly any spread. So the standard error is never taken to be less than the one that chance
    would cause, if the truth lay halfway between the two scores.
    """

    def __init__(self) -> None:
        self._differences = np.zeros(BUCKETS)
        self._weights = np.zeros(BUCKETS)
        self._baseline_loss = 0.0
        self._chance_variance = 0.0  # Of the summed difference, at a dispersion of 1.

    def add(self, rows: Rows) -> None:
        baseline_losses = self._losses(rows.labels, rows.baseline_scores)
        differences = self._losses(rows.labels, rows.scores) - baseline_losses
        buckets = rows.units % BUCKETS
        self._differences += np.bincount(buckets, rows.weights * differences, BUCKETS)
        self._weights += np.bincount(buckets, rows.weights, BUCKETS)
        self._baseline_loss += float(rows.weights @ baseline_losses)
        self._chance_variance += float(rows.weights @ self._chance_variances(rows))

    def compute(self, all_rows: Evidence, confidence: float, tolerance: float = 0.0) -> Difference:
        """`tolerance` is a share of the baseline's loss."""
        weight = float(self._weights.sum())
        return Difference(
            float(self._differences.sum()) / weight,
            self._interval(all_rows, confidence),
            confidence=confidence,
            is_loss=True,
            tolerance=tolerance * self._baseline_loss / weight,
        )

    def _interval(self, all_rows: Evidence, confidence: float) -> Interval | None:
        chance_error = math.sqrt(self._dispersion(all_rows) * self._chance_variance)
        return mean_interval(
            self._differences,
            self._weights,
            confidence=confidence,
            min_error=chance_error / float(self._weights.sum()),
        )

    def _dispersion(self, all_rows: Evidence) -> float:
        """That of the whole log, since these rows' own events may be too few to show it."""
        return all_rows.dispersion

    @abstractmethod
    def _losses(self, values: np.ndarray, scores: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _chance_variances(self, rows: Rows) -> np.ndarray:
        """Of each row's difference, at a dispersion of 1."""


class PairedLogLoss(PairedLoss):
    def __init__(self) -> None:
        super().__init__()
        self._classes = ClassWeights()

    def add(self, rows: Rows) -> None:
        super().add(rows)
        self._classes.add(rows)

    def _dispersion(self, all_rows: Evidence) -> float:
        """A click weighs as in the whole log, unless these rows are lighter."""
        return min(all_rows.dispersion, float(self._classes.squares.sum() / self._weights.sum()))

    def _losses(self, values: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return log_losses(values, scores)

    def _chance_variances(self, rows: Rows) -> np.ndarray:
        def difference(label: float) -> np.ndarray:
            labels = np.full(1, label)
            return np.asarray(
                log_losses(labels, rows.scores) - log_losses(labels, rows.baseline_scores)
            )

        rate = (rows.scores + rows.baseline_scores) / 2
        return np.asarray(rate * (1 - rate) * np.square(difference(1.0) - difference(0.0)))


class PairedSquaredError(PairedLoss):
    def _interval(self, all_rows: Evidence, confidence: float) -> Interval | None:
        """A few large values may decide the difference, as they do with money."""
        if ends := super()._interval(all_rows, confidence):
            return widened_for_skew(ends, self._differences, self._weights, confidence=confidence)
        return None

    def _losses(self, values: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(scores - values))

    def _chance_variances(self, rows: Rows) -> np.ndarray:
        """A value is taken to vary in proportion to its mean, as a sum of rare events does."""
        mean = (rows.scores + rows.baseline_scores) / 2
        return np.asarray(np.abs(mean) * np.square(2 * (rows.scores - rows.baseline_scores)))
