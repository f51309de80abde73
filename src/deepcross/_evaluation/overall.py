"""The metrics of all the rows, with bootstrap intervals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross._errors import DeepcrossError
from deepcross._evaluation.difference import Difference
from deepcross._evaluation.rows import Rows
from deepcross._metrics import Metrics
from deepcross._metrics.bootstrap import Bootstrap, interval
from deepcross._metrics.intervals import Interval
from deepcross._targets.label import LabelTarget


@dataclass(frozen=True, kw_only=True)
class Comparison:
    baseline: Metrics
    log_loss: Difference
    auc: Difference | None


class Overall:
    """Accumulates the metrics of one set of scores."""

    def __init__(self, target: LabelTarget) -> None:
        self._accumulator = target.accumulator()
        self._bootstrap = Bootstrap()

    def add(self, rows: Rows, scores: np.ndarray) -> None:
        self._accumulator.add(rows.labels, scores, rows.weights)
        self._bootstrap.add(rows.units, rows.labels, scores, rows.weights)

    def metrics(self) -> Metrics:
        return self._accumulator.compute()

    def auc_interval(self) -> Interval | None:
        ends = interval(self.metrics().auc, self._bootstrap.deviations().auc)
        return (max(ends[0], 0.0), min(ends[1], 1.0)) if ends else None

    def compared_with(self, baseline: Self) -> Comparison:
        """The intervals are paired, since both bootstraps draw the same resamples."""
        ours, theirs = self.metrics(), baseline.metrics()
        our_spread, their_spread = self._bootstrap.deviations(), baseline._bootstrap.deviations()
        loss = ours.log_loss - theirs.log_loss
        loss_interval = interval(loss, our_spread.log_loss - their_spread.log_loss)
        if not loss_interval:
            raise DeepcrossError(
                "a single group cannot tell two models apart.\n"
                'Give a --group column with many values, such as the user, or --group "" for none.'
            )
        auc = None
        if ours.auc is not None and theirs.auc is not None:
            gain = ours.auc - theirs.auc
            auc = Difference(gain, interval(gain, our_spread.auc - their_spread.auc), is_loss=False)
        return Comparison(
            baseline=theirs, log_loss=Difference(loss, loss_interval, is_loss=True), auc=auc
        )
