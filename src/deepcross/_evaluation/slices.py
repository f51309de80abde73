"""The metrics of each slice of the rows, and its log loss against the baseline's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deepcross._data import Batch
from deepcross._errors import DeepcrossError
from deepcross._evaluation.difference import CONFIDENCE, Difference
from deepcross._evaluation.rows import ClassWeights, Rows
from deepcross._evaluation.slicing import Slicing
from deepcross._metrics import Metrics
from deepcross._metrics.accumulator import log_losses
from deepcross._metrics.bootstrap import BUCKETS
from deepcross._metrics.intervals import mean_interval
from deepcross._targets.label import LabelTarget

MAX_SLICES = 1000  # Of one column.
SLICE_CAPACITY = 2**14  # Distinct scores up to which a slice's AUC is exact.
# A share of the baseline's log loss on the slice. Two equally good models each win some slices by
# a little, and enough rows would make every such difference certain. Scores that are 30% too
# low cost more than this, at click rates down to 1 in 10,000.
TOLERANCE = 0.005


@dataclass(frozen=True, kw_only=True)
class Slice:
    column: str
    value: str | None  # A value or a range. None is missing.
    metrics: Metrics
    log_loss_difference: Difference | None

    @property
    def name(self) -> str:
        return "(missing)" if self.value is None else self.value


class Slices:
    """Accumulates the slices of any number of columns."""

    def __init__(
        self, slicings: Sequence[Slicing], target: LabelTarget, *, has_baseline: bool
    ) -> None:
        self._target = target
        self._has_baseline = has_baseline
        self._sums: dict[Slicing, dict[str | None, _SliceSums]] = {s: {} for s in slicings}

    def add(self, batch: Batch, rows: Rows) -> None:
        for slicing, sums in self._sums.items():
            parts = slicing.split(batch)
            if len(parts.keys() | sums.keys()) > MAX_SLICES:
                raise DeepcrossError(
                    f'column "{slicing.column}" has more than {MAX_SLICES:,} values, the limit for '
                    "--by.\nSlice by a coarser column, or give this one to --group."
                )
            for value, indices in parts.items():
                if value not in sums:
                    sums[value] = _SliceSums(self._target, has_baseline=self._has_baseline)
                sums[value].add(rows.take(indices))

    def compute(self, all_rows: ClassWeights) -> list[Slice]:
        """Each column's slices in turn: ranges in ascending order, and values largest first."""
        count = sum(map(len, self._sums.values()))
        # Bonferroni's correction: all the intervals hold together with `CONFIDENCE`.
        confidence = 1 - (1 - CONFIDENCE) / max(count, 1)
        slices = []
        for slicing, by_value in self._sums.items():
            found = [
                sums.compute(slicing.column, value, all_rows, confidence)
                for value, sums in by_value.items()
                if sums.accumulator.weight
            ]
            if slicing.edges:
                order = [*slicing.range_names, None]
                slices += sorted(found, key=lambda one: order.index(one.value))
            else:
                slices += sorted(found, key=lambda one: -one.metrics.rows)
        return slices


class _SliceSums:
    def __init__(self, target: LabelTarget, *, has_baseline: bool) -> None:
        self.accumulator = target.accumulator(capacity=SLICE_CAPACITY)
        self._paired = PairedLoss() if has_baseline else None

    def add(self, rows: Rows) -> None:
        self.accumulator.add(rows.labels, rows.scores, rows.weights)
        if self._paired:
            self._paired.add(rows)

    def compute(
        self, column: str, value: str | None, all_rows: ClassWeights, confidence: float
    ) -> Slice:
        return Slice(
            column=column,
            value=value,
            metrics=self.accumulator.compute(),
            log_loss_difference=self._paired.compute(all_rows, confidence)
            if self._paired
            else None,
        )


class PairedLoss:
    """Accumulates a slice's log loss less the baseline's.

    A small slice may have no click, and then every row favours the lower scores, with hardly any
    spread. So the standard error is never taken to be less than the one that chance clicks would
    cause, at a rate halfway between the two scores.
    """

    def __init__(self) -> None:
        self._differences = np.zeros(BUCKETS)
        self._weights = np.zeros(BUCKETS)
        self._classes = ClassWeights()
        self._baseline_loss = 0.0
        self._chance_variance = 0.0  # Of the summed difference, if a click weighed 1.

    def add(self, rows: Rows) -> None:
        def difference(labels: np.ndarray) -> np.ndarray:
            return log_losses(labels, rows.scores) - log_losses(labels, rows.baseline_scores)

        if_clicked = difference(np.ones_like(rows.scores))
        if_not_clicked = difference(np.zeros_like(rows.scores))
        observed = np.where(rows.labels, if_clicked, if_not_clicked)
        buckets = rows.units % BUCKETS
        self._differences += np.bincount(buckets, rows.weights * observed, BUCKETS)
        self._weights += np.bincount(buckets, rows.weights, BUCKETS)
        self._classes.add(rows)
        self._baseline_loss += float(rows.weights @ log_losses(rows.labels, rows.baseline_scores))
        rate = (rows.scores + rows.baseline_scores) / 2
        variances = rate * (1 - rate) * np.square(if_clicked - if_not_clicked)
        self._chance_variance += float(rows.weights @ variances)

    def compute(self, all_rows: ClassWeights, confidence: float) -> Difference:
        """`all_rows` must have a click."""
        weight = float(self._weights.sum())
        # The slice's own clicks may be too few to show what a click weighs. Take that from the
        # whole log, unless the slice's rows are lighter.
        click_weight = min(
            all_rows.squares[1] / all_rows.sums[1], self._classes.squares.sum() / weight
        )
        interval = mean_interval(
            self._differences,
            self._weights,
            confidence=confidence,
            min_error=math.sqrt(click_weight * self._chance_variance) / weight,
        )
        return Difference(
            float(self._differences.sum()) / weight,
            interval,
            is_loss=True,
            tolerance=TOLERANCE * self._baseline_loss / weight,
        )
