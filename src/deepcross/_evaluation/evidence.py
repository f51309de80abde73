"""How much the rows can tell about one output, and how far chance may move its figures."""

import math
from statistics import NormalDist
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from deepcross._evaluation.rows import Rows
from deepcross._metrics.bootstrap import BUCKETS
from deepcross._metrics.intervals import mean_interval


class Count(NamedTuple):
    """The rows of the kind that there are fewest of, which limit what can be judged."""

    rows: int
    noun: str
    caveat: str = ""  # Follows the number, if that is not a plain count.


class Evidence(Protocol):
    events: ClassVar[str]  # What a calibration counts.

    def add(self, rows: Rows) -> None: ...

    @property
    def has_weight(self) -> bool: ...

    @property
    def dispersion(self) -> float:
        """The variance of a weighted sum of true values, over its expected size."""

    @property
    def values_cancel(self) -> bool:
        """Whether the sum of the true values is too near 0 to measure a calibration by."""

    def scarcest(self) -> Count: ...

    def chance_margin(self, confidence: float) -> float:
        """How far chance may move the observed mean, as a share of it."""


class ClassWeights:
    """The sum of the impressions' weights and of their squares, for non-clicks and for clicks."""

    events: ClassVar[str] = "clicks"
    values_cancel = False

    def __init__(self) -> None:
        self.sums = np.zeros(2)
        self.squares = np.zeros(2)

    def add(self, rows: Rows) -> None:
        classes = rows.labels.astype(int)
        squares = np.square(rows.weights) / np.maximum(rows.impressions, 1)
        self.sums += np.bincount(classes, rows.weights, minlength=2)
        self.squares += np.bincount(classes, squares, minlength=2)

    @property
    def has_weight(self) -> bool:
        return bool(self.sums.any())

    @property
    def dispersion(self) -> float:
        """What a click weighs."""
        return float(self.squares[1] / self.sums[1]) if self.sums[1] else 0.0

    def effective_counts(self) -> tuple[float, float]:
        """The unweighted non-clicks and clicks that would say as much: ``(Σw)² / Σw²``."""
        non_clicks, clicks = np.square(self.sums) / np.where(self.squares, self.squares, 1)
        return float(non_clicks), float(clicks)

    def scarcest(self) -> Count:
        non_clicks, clicks = map(round, self.effective_counts())
        caveat = " in effect, given their weights" if (self.sums != self.squares).any() else ""
        noun = "clicks" if clicks <= non_clicks else "non-clicks"
        return Count(min(non_clicks, clicks), noun, caveat)

    def chance_margin(self, confidence: float) -> float:
        non_clicks, clicks = self.effective_counts()
        non_click_share = float(self.sums[0] / self.sums.sum())
        standard_error = non_click_share * math.sqrt(1 / clicks + 1 / non_clicks)
        return NormalDist().inv_cdf((1 + confidence) / 2) * standard_error


class ValueSums:
    """Weighted sums of a target's true values, and of the errors of its predictions."""

    events: ClassVar[str] = "values"

    def __init__(self) -> None:
        self._sum = self._sizes = self._squares = 0.0
        self._expected_sizes = self._squared_errors = 0.0
        self._errors = np.zeros(BUCKETS)
        self._weights = np.zeros(BUCKETS)

    def add(self, rows: Rows) -> None:
        values = rows.weights * rows.labels
        self._sum += float(values.sum())
        self._sizes += float(np.abs(values).sum())
        self._squares += float(values @ values)
        expected = (rows.scores + rows.baseline_scores) / 2
        self._expected_sizes += float(rows.weights @ np.abs(expected))
        self._squared_errors += float(np.square(rows.weights * (rows.labels - expected)).sum())
        buckets = rows.units % BUCKETS
        self._errors += np.bincount(buckets, rows.weights * (rows.scores - rows.labels), BUCKETS)
        self._weights += np.bincount(buckets, rows.weights, BUCKETS)

    @property
    def has_weight(self) -> bool:
        return bool(self._weights.any())

    @property
    def dispersion(self) -> float:
        return self._squared_errors / self._expected_sizes if self._expected_sizes else 0.0

    @property
    def values_cancel(self) -> bool:
        return abs(self._sum) < self._sizes / 2

    def scarcest(self) -> Count:
        """``(Σ|wy|)² / Σ(wy)²``, which for values of 0 and 1 is the effective count of the ones."""
        rows = round(self._sizes**2 / self._squares) if self._squares else 0
        return Count(rows, "values other than 0", " in effect, given their sizes")

    def chance_margin(self, confidence: float) -> float:
        ends = mean_interval(self._errors, self._weights, confidence=confidence)
        if ends is None:  # Too few groups show no spread, and earn no allowance.
            return 0.0
        return (ends[1] - ends[0]) / 2 * float(self._weights.sum()) / abs(self._sum)
