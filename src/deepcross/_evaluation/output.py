"""Everything that is measured of one output."""

from dataclasses import dataclass, replace

import numpy as np

from deepcross._evaluation.difference import CONFIDENCE, LOSS_CONFIDENCE, shared_among
from deepcross._evaluation.groups import Grouping, Groups, Ranking
from deepcross._evaluation.kinds import Kind, kind_of
from deepcross._evaluation.overall import Comparison
from deepcross._evaluation.rows import Rows
from deepcross._evaluation.slices import Slice, Slices, Splits
from deepcross._metrics.intervals import Interval
from deepcross._targets.target import AnyMetrics, Target


@dataclass(frozen=True, kw_only=True)
class OutputEvaluation:
    kind: Kind
    metrics: AnyMetrics
    auc_interval: Interval | None
    slices: list[Slice]
    ranking: Ranking | None
    against: Comparison | None

    def unjudged(self) -> "OutputEvaluation":
        """With no interval for any difference in loss, and so with no verdict."""
        if not self.against:
            return self
        slices = [
            replace(one, loss_difference=replace(one.loss_difference, interval=None))
            for one in self.slices
            if one.loss_difference
        ]
        loss = replace(self.against.loss, interval=None)
        return replace(self, slices=slices, against=replace(self.against, loss=loss))


class OutputSums:
    """Accumulates an `OutputEvaluation`. A row with an empty cell is left out."""

    def __init__(self, target: Target, grouping: Grouping | None, *, has_baseline: bool) -> None:
        self._kind = kind = kind_of(target)
        self.has_baseline = has_baseline
        self.evidence = kind.evidence()
        self._overall = kind.overall(has_baseline=has_baseline)
        self._slices = Slices(kind, has_baseline=has_baseline)
        self._groups = Groups(grouping, kind, has_baseline=has_baseline) if grouping else None

    def add(self, rows: Rows, splits: Splits) -> None:
        known = rows.known()
        self.evidence.add(known)
        self._slices.add(splits, rows)
        self._overall.add(known)

    def add_to_groups(self, ids: np.ndarray, rows: Rows) -> None:
        assert self._groups
        self._groups.add(ids, rows)

    def compute(self, *, compared_outputs: int) -> OutputEvaluation:
        """The intervals of its differences hold together with those of the other outputs."""
        loss_confidence = shared_among(LOSS_CONFIDENCE, compared_outputs)
        confidence = shared_among(CONFIDENCE, compared_outputs)
        overall = self._overall.compute(self.evidence, loss_confidence)
        return OutputEvaluation(
            kind=self._kind,
            metrics=overall.metrics,
            auc_interval=overall.auc_interval,
            slices=self._slices.compute(self.evidence, confidence),
            ranking=self._groups.compute(confidence) if self._groups else None,
            against=overall.comparison,
        )
