"""The metrics of all the rows of one output, with their intervals."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from deepcross._evaluation.difference import LOSS_CONFIDENCE, Difference
from deepcross._evaluation.evidence import Evidence
from deepcross._evaluation.paired import PairedSquaredError
from deepcross._evaluation.rows import Rows
from deepcross._metrics import ErrorAccumulator, ErrorMetrics, MetricAccumulator, Metrics
from deepcross._metrics.bootstrap import Bootstrap, interval
from deepcross._metrics.intervals import Interval
from deepcross._targets.target import AnyMetrics


@dataclass(frozen=True, kw_only=True)
class Comparison:
    baseline: AnyMetrics
    loss: Difference  # In log loss, or for a target in squared error.
    auc: Difference | None = None


class Overall(Protocol):
    def __init__(self, *, has_baseline: bool) -> None: ...

    def add(self, rows: Rows) -> None: ...

    def metrics(self) -> AnyMetrics: ...

    def auc_interval(self) -> Interval | None: ...

    def comparison(self, evidence: Evidence, confidence: float) -> Comparison | None:
        """None if there is no baseline. `confidence` is that of the loss's interval."""


class LabelOverall:
    """Its intervals come from a bootstrap."""

    def __init__(self, *, has_baseline: bool) -> None:
        self._own = _Resampled()
        self._baseline = _Resampled() if has_baseline else None

    def add(self, rows: Rows) -> None:
        self._own.add(rows, rows.scores)
        if self._baseline:
            self._baseline.add(rows, rows.baseline_scores)

    def metrics(self) -> Metrics:
        return self._own.accumulator.compute()

    def auc_interval(self) -> Interval | None:
        ends = interval(self.metrics().auc, self._own.bootstrap.deviations().auc)
        return (max(ends[0], 0.0), min(ends[1], 1.0)) if ends else None

    def comparison(self, evidence: Evidence, confidence: float) -> Comparison | None:
        """The intervals are paired, since both bootstraps draw the same resamples."""
        if not self._baseline:
            return None
        ours, theirs = self.metrics(), self._baseline.accumulator.compute()
        our_spread = self._own.bootstrap.deviations()
        their_spread = self._baseline.bootstrap.deviations()
        change = ours.log_loss - theirs.log_loss
        ends = interval(change, our_spread.log_loss - their_spread.log_loss, confidence)
        loss = Difference(change, ends, confidence=confidence, is_loss=True)
        auc = None
        if ours.auc is not None and theirs.auc is not None:
            gain = ours.auc - theirs.auc
            ends = interval(gain, our_spread.auc - their_spread.auc, LOSS_CONFIDENCE)
            auc = Difference(gain, ends, confidence=LOSS_CONFIDENCE, is_loss=False)
        return Comparison(baseline=theirs, loss=loss, auc=auc)


class _Resampled:
    def __init__(self) -> None:
        self.accumulator = MetricAccumulator()
        self.bootstrap = Bootstrap()

    def add(self, rows: Rows, scores: np.ndarray) -> None:
        self.accumulator.add(rows.labels, scores, rows.weights)
        self.bootstrap.add(rows.units, rows.labels, scores, rows.weights)


class NumberOverall:
    def __init__(self, *, has_baseline: bool) -> None:
        self._own, self._baseline = ErrorAccumulator(), ErrorAccumulator()
        self._paired = PairedSquaredError() if has_baseline else None

    def add(self, rows: Rows) -> None:
        self._own.add(rows.labels, rows.scores, rows.weights)
        if self._paired:
            self._baseline.add(rows.labels, rows.baseline_scores, rows.weights)
            self._paired.add(rows)

    def metrics(self) -> ErrorMetrics:
        return self._own.compute()

    def auc_interval(self) -> None:
        return None

    def comparison(self, evidence: Evidence, confidence: float) -> Comparison | None:
        if not self._paired:
            return None
        loss = self._paired.compute(evidence, confidence)
        return Comparison(baseline=self._baseline.compute(), loss=loss)
