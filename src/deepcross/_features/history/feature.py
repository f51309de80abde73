"""One measure of history as an input of the network, and as a column of the report."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.buckets import Buckets, ranges
from deepcross._features.history.measures import Kind, Measure, to_duration
from deepcross._features.history.spec import DAY, HOUR, MINUTE, SECOND
from deepcross._features.layout import DenseSlot
from deepcross._features.rows import values_column
from deepcross._jit import kernel

MIN_DEVIATION = 0.1  # A measure that hardly varied in training is not magnified further.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HistoryFeature:
    """It clips a measure to its range in training and standardises it. No history gives zeros.

    It answers as a `Feature` does, except that it reads no raw column.
    """

    measure: Measure
    # The rows are the low, the high, the mean and the scale of each of the measure's numbers.
    scaling: np.ndarray

    trend = None

    @classmethod
    def unfitted(cls, measure: Measure) -> Self:
        return cls(measure=measure, scaling=np.zeros((4, measure.size), np.float32))

    @property
    def column(self) -> str:
        return self.measure.name

    @property
    def dense_slot(self) -> DenseSlot:
        return DenseSlot(self.column, size=self.measure.size)

    @property
    def encoded_columns(self) -> list[str]:
        return [values_column(self.column)]

    def encode(self, measures: np.ndarray) -> dict[str, pa.Array]:
        """Its encoded column, from all the measures of some rows."""
        own = measures[:, self.measure.columns]
        lists = pa.FixedSizeListArray.from_arrays(own.ravel(), own.shape[1])
        return {values_column(self.column): lists}

    def numbers(self, rows: pa.RecordBatch) -> np.ndarray:
        lists = rows[values_column(self.column)]
        return np.asarray(lists.flatten().to_numpy().reshape(len(rows), lists.type.list_size))

    def fit(self, rows: pa.RecordBatch) -> Self:
        numbers = self.numbers(rows)[~self.is_missing(rows)].astype(np.float64)
        if not len(numbers):
            return self
        means, scales = numbers.mean(axis=0), 1 / np.maximum(numbers.std(axis=0), MIN_DEVIATION)
        if self.measure.kind is Kind.lag:  # Its constant tells history from none.
            means[-1], scales[-1] = 0, 1
        scaling = [numbers.min(axis=0), numbers.max(axis=0), means, scales]
        return replace(self, scaling=np.array(scaling, np.float32))

    def fill(self, rows: pa.RecordBatch, out: np.ndarray, start: int) -> None:
        _standardize(self.numbers(rows).copy(), self.scaling, out, start)

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(np.isnan(self.numbers(rows)[:, 0]))

    def is_unknown(self, rows: pa.RecordBatch, *, are_training_rows: bool) -> np.ndarray:
        return np.zeros(len(rows), bool)

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        """Ranges in plain units. Rates and views are those of the second half-life."""
        numbers = self.numbers(rows).astype(np.float64)
        if self.measure.kind is Kind.rate:
            return ranges(np.exp(numbers[:, 1]).round(2), lambda ratio: f"{ratio:g}x")
        if self.measure.kind is Kind.rows:
            return ranges(np.expm1(numbers[:, 1]).round(), lambda count: f"{count:,.0f}")
        return ranges(to_duration(numbers[:, 0]), duration_text)


def duration_text(milliseconds: float) -> str:
    """A duration in its largest fitting unit.

    >>> duration_text(90_000), duration_text(3 * DAY)
    ('90 s', '3 d')
    """
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if milliseconds >= 2 * unit:
            return f"{milliseconds / unit:,.0f} {name}"
    return f"{milliseconds / SECOND:.0f} s"


@kernel
def _standardize(numbers: np.ndarray, scaling: np.ndarray, out: np.ndarray, start: int) -> None:
    for i in range(len(numbers)):
        for j in range(numbers.shape[1]):
            clipped = min(max(numbers[i, j], scaling[0, j]), scaling[1, j])
            is_missing = np.isnan(numbers[i, j])
            out[i, start + j] = 0 if is_missing else (clipped - scaling[2, j]) * scaling[3, j]
