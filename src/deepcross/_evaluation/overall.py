"""The metrics of all the rows of one output, with their intervals."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from deepcross._evaluation.difference import LOSS_CONFIDENCE, Difference
from deepcross._evaluation.evidence import Evidence
from deepcross._evaluation.paired import PairedSquaredError
from deepcross._evaluation.rows import Rows
from deepcross._metrics import ErrorAccumulator, MetricAccumulator, Metrics
from deepcross._metrics.bootstrap import Bootstrap, Deviations, interval
from deepcross._metrics.intervals import Interval
from deepcross._targets.target import AnyMetrics


@dataclass(frozen=True, kw_only=True)
class Comparison:
    baseline: AnyMetrics
    loss: Difference  # In log loss, or for a target in squared error.
    auc: Difference | None = None


class Figures(NamedTuple):
    metrics: AnyMetrics
    auc_interval: Interval | None
    comparison: Comparison | None  # None if there is no baseline.


class Overall(Protocol):
    def __init__(self, *, has_baseline: bool) -> None: ...

    def add(self, rows: Rows) -> None: ...

    def compute(self, evidence: Evidence, confidence: float) -> Figures:
        """`confidence` is that of the interval of the difference in loss."""


class LabelOverall:
    """Its intervals come from a bootstrap."""

    def __init__(self, *, has_baseline: bool) -> None:
        self._own = _Resampled()
        self._baseline = _Resampled() if has_baseline else None

    def add(self, rows: Rows) -> None:
        self._own.add(rows, rows.scores)
        if self._baseline:
            self._baseline.add(rows, rows.baseline_scores)

    def compute(self, evidence: Evidence, confidence: float) -> Figures:
        own = self._own.compute()
        ends = interval(own.metrics.auc, own.deviations.auc)
        return Figures(
            own.metrics,
            (max(ends[0], 0.0), min(ends[1], 1.0)) if ends else None,
            _compare(own, self._baseline.compute(), confidence) if self._baseline else None,
        )


class _Estimate(NamedTuple):
    metrics: Metrics
    deviations: Deviations


class _Resampled:
    def __init__(self) -> None:
        self._accumulator = MetricAccumulator()
        self._bootstrap = Bootstrap()

    def add(self, rows: Rows, scores: np.ndarray) -> None:
        self._accumulator.add(rows.labels, scores, rows.weights)
        self._bootstrap.add(rows.units, rows.labels, scores, rows.weights)

    def compute(self) -> _Estimate:
        return _Estimate(self._accumulator.compute(), self._bootstrap.deviations())


def _compare(own: _Estimate, baseline: _Estimate, confidence: float) -> Comparison:
    """The intervals are paired, since both bootstraps draw the same resamples."""
    (ours, our_spread), (theirs, their_spread) = own, baseline
    change = ours.log_loss - theirs.log_loss
    ends = interval(change, our_spread.log_loss - their_spread.log_loss, confidence)
    loss = Difference(change, ends, confidence=confidence, is_loss=True)
    auc = None
    if ours.auc is not None and theirs.auc is not None:
        gain = ours.auc - theirs.auc
        ends = interval(gain, our_spread.auc - their_spread.auc, LOSS_CONFIDENCE)
        auc = Difference(gain, ends, confidence=LOSS_CONFIDENCE, is_loss=False)
    return Comparison(baseline=theirs, loss=loss, auc=auc)


class NumberOverall:
    def __init__(self, *, has_baseline: bool) -> None:
        self._own, self._baseline = ErrorAccumulator(), ErrorAccumulator()
        self._paired = PairedSquaredError() if has_baseline else None

    def add(self, rows: Rows) -> None:
        self._own.add(rows.labels, rows.scores, rows.weights)
        if self._paired:
            self._baseline.add(rows.labels, rows.baseline_scores, rows.weights)
            self._paired.add(rows)

    def compute(self, evidence: Evidence, confidence: float) -> Figures:
        comparison = None
        if self._paired:
            loss = self._paired.compute(evidence, confidence)
            comparison = Comparison(baseline=self._baseline.compute(), loss=loss)
        return Figures(self._own.compute(), auc_interval=None, comparison=comparison)
