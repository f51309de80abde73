"""The metrics of each slice of one output's rows, and its loss against the baseline's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deepcross._errors import DeepcrossError
from deepcross._evaluation.difference import Difference, shared_among
from deepcross._evaluation.evidence import Evidence
from deepcross._evaluation.kinds import Kind
from deepcross._evaluation.rows import Rows
from deepcross._evaluation.slicing import Slicing
from deepcross._targets.target import AnyMetrics

MAX_SLICES = 1000  # Of one column.
# A share of the baseline's loss on the slice. Two equally good models each win some slices by
# a little, and enough rows would make every such difference certain. Scores that are 30% too
# low cost more log loss than this, at click rates down to 1 in 10,000.
TOLERANCE = 0.005

Splits = Mapping[Slicing, Mapping[str | None, np.ndarray]]  # Each one's `split` of a batch.


@dataclass(frozen=True, kw_only=True)
class Slice:
    column: str
    value: str | None  # A value or a range. None is missing.
    metrics: AnyMetrics
    loss_difference: Difference | None

    @property
    def name(self) -> str:
        return "(missing)" if self.value is None else self.value


class Slices:
    """Accumulates the slices of any number of columns."""

    def __init__(self, kind: Kind, *, has_baseline: bool) -> None:
        self._kind = kind
        self._has_baseline = has_baseline
        self._sums: dict[Slicing, dict[str | None, _SliceSums]] = {}

    def add(self, splits: Splits, rows: Rows) -> None:
        """Add all the rows of a batch. Those with an empty cell are left out."""
        for slicing, parts in splits.items():
            sums = self._sums.setdefault(slicing, {})
            if len(parts.keys() | sums.keys()) > MAX_SLICES:
                raise DeepcrossError(
                    f'column "{slicing.column}" has more than {MAX_SLICES:,} values, the limit for '
                    "--by.\nSlice by a coarser column, or give this one to --group."
                )
            for value, indices in parts.items():
                known = rows.take(indices).known()
                if not len(known.labels):
                    continue
                if value not in sums:
                    sums[value] = _SliceSums(self._kind, has_baseline=self._has_baseline)
                sums[value].add(known)

    def compute(self, all_rows: Evidence, confidence: float) -> list[Slice]:
        """Each column's slices in turn: ranges in ascending order, and values largest first.

        All their intervals hold together with `confidence`.
        """
        confidence = shared_among(confidence, sum(map(len, self._sums.values())))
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
    def __init__(self, kind: Kind, *, has_baseline: bool) -> None:
        self.accumulator = kind.slice_accumulator()
        self._paired = kind.paired_loss() if has_baseline else None

    def add(self, rows: Rows) -> None:
        self.accumulator.add(rows.labels, rows.scores, rows.weights)
        if self._paired:
            self._paired.add(rows)

    def compute(
        self, column: str, value: str | None, all_rows: Evidence, confidence: float
    ) -> Slice:
        difference = self._paired.compute(all_rows, confidence, TOLERANCE) if self._paired else None
        metrics = self.accumulator.compute()
        return Slice(column=column, value=value, metrics=metrics, loss_difference=difference)
