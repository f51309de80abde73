"""A number: a piecewise-linear encoding, and an embedding of its value or its bin.

The encoding lets the network fit a smooth effect. The embedding is there because a network finds a
cross with a category far sooner than one with a bare number. `numbers = "log"` has neither: the
network gets one input, which is linear in the logarithm. The large recipe has neither too, and gets
the number standardised.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._features import legacy_cells
from deepcross._features.buckets import Buckets, ranges
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.keys import number_keys, scrambled
from deepcross._features.layout import DenseSlot
from deepcross._features.quantiles import bin_starts, piece_edges
from deepcross._features.standardizer import Standardizer
from deepcross._features.vocabulary import (
    FIRST_ID,
    UNKNOWN_ID,
    Vocabulary,
    VocabularyBuilder,
    bin_of,
)
from deepcross._jit import kernel
from deepcross._settings import Role, Settings

MAX_EDGE = 1e300  # Infinity counts as this, so that differences of edges stay finite.

# A value with this many rows is frequent, and gets an id of its own.
MAX_FREQUENT_VALUES, MIN_FREQUENT_ROWS = 1000, 10
MAX_BINS, MIN_BIN_ROWS = 8, 200
# A column is binned only if this share of its non-missing rows hold infrequent values. Beside many
# frequent values, bins add more noise than signal.
MIN_BINNED_SHARE = 0.75
BIN_SAMPLE_ROWS = 2**15
_UNFITTED = Standardizer()

logger = logging.getLogger("deepcross")


class _State(msgspec.Struct):
    edges: tuple[float, ...]
    logarithmic: bool
    # Format version 1 had neither of these keys, and no member that standardises.
    legacy_cells: bool = True
    standardizer: Standardizer = _UNFITTED


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NumericFeature(Feature):
    """Its dense slot has one input for each pair of neighbouring `edges`.

    That input rises linearly from -1 to 1 between its edges. It is divided by the root of the
    slot's size, so that a number weighs the same however many edges it has. A missing number gives
    zeros. With `logarithmic`, the edges apply to sign(x) · log(1 + |x|).

    >>> feature = NumericFeature(column="x", edges=(0, 10, 30, 40, 50))
    >>> out = np.empty((3, 4), np.float32)
    >>> feature.fill(pa.record_batch({"values:x": [20, 99, np.nan]}), out, 0)
    >>> out.tolist()
    [[0.5, 0.0, -0.5, -0.5], [0.5, 0.5, 0.5, 0.5], [0.0, 0.0, 0.0, 0.0]]
    """

    role = Role.numeric

    edges: tuple[float, ...] = (0.0,)
    logarithmic: bool = False
    legacy_cells: bool = False  # See the module of that name.
    standardizer: Standardizer = _UNFITTED
    is_standardized: bool = False  # Whether the dense slot is the standardizer's instead.

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        if settings.numbers == "log":
            return cls(column=column.name, logarithmic=True)
        return cls(column=column.name, fields=(Field.empty(column.name, pa.float64()),))

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        if self.legacy_cells:
            batch = legacy_cells.with_stored_units(batch, self.column)
        return {self.column: pa.array(batch.numbers_or_missing(self.column))}

    def vocabulary_builder(self, field: Field, max_values: int) -> VocabularyBuilder:
        return BinningBuilder(field.vocabulary, max_values)

    def fit(self, rows: pa.RecordBatch) -> Self:
        """Put the edges at quantiles, or with `logarithmic` at the two ends. Tied edges merge."""
        numbers = self._numbers(rows)
        numbers = np.clip(numbers[~np.isnan(numbers)], -MAX_EDGE, MAX_EDGE)
        has_missing = len(numbers) < len(rows)
        if not len(numbers):
            numbers = np.zeros(1)
        if self.logarithmic:
            edges = np.unique(_signed_log(np.array([numbers.min(), numbers.max()])))
        else:
            edges = piece_edges(numbers)
        if len(edges) == 1:
            logger.info(
                f'column "{self.column}" is constant in {len(rows):,} rows, so its size is unused'
            )
        standardizer = Standardizer.fit(numbers, flags_missing=has_missing)
        return replace(self, edges=tuple(edges.tolist()), standardizer=standardizer)

    def standardized(self) -> Self:
        return replace(self, fields=(), is_standardized=True)

    @property
    def dense_slot(self) -> DenseSlot:
        size = self.standardizer.size if self.is_standardized else len(self.edges) - 1
        return DenseSlot(self.column, size=size)

    def fill(self, rows: pa.RecordBatch, out: np.ndarray, start: int) -> None:
        # Arrow's memory is read-only, for which the kernels would be compiled a second time.
        numbers = self._numbers(rows).copy()
        if self.is_standardized:
            self.standardizer.fill(numbers, out, start)
        else:
            numbers = _signed_log(numbers) if self.logarithmic else numbers
            _piecewise_linear(numbers, np.array(self.edges, np.float64), out, start)

    @property
    def trend(self) -> np.ndarray:
        return np.diff(self.edges)

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(np.isnan(self._numbers(rows)))

    def groupings(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        numbers = self._numbers(rows)
        percentiles = np.sort(numbers)[:: max(1, len(numbers) // 100)]
        return [np.searchsorted(percentiles, numbers, side="right"), *super().groupings(rows)]

    def dense_keys(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        return [scrambled(number_keys(self._numbers(rows)))]

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        return ranges(self._numbers(rows))

    def state(self) -> dict[str, Any]:
        state = _State(
            edges=self.edges,
            logarithmic=self.logarithmic,
            legacy_cells=self.legacy_cells,
            standardizer=self.standardizer,
        )
        return msgspec.structs.asdict(state)

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        stored = msgspec.convert(state, _State)
        return cls(
            column=column,
            fields=fields,
            edges=stored.edges,
            logarithmic=stored.logarithmic,
            legacy_cells=stored.legacy_cells,
            standardizer=stored.standardizer,
        )

    def _numbers(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(self.values(rows).to_numpy())


class BinningBuilder(VocabularyBuilder):
    """Builds a vocabulary of a column's frequent numbers, and of bins that hold the rest.

    Bins that the `known` vocabulary has stay as they are, so their embeddings keep their meaning.
    """

    def __init__(self, known: Vocabulary, max_values: int) -> None:
        first_bin = known.first_bin_id
        frequent = Vocabulary(known.values[: first_bin - FIRST_ID], known.counts[:first_bin])
        limit = min(MAX_FREQUENT_VALUES, max_values)
        super().__init__(frequent, limit, min_count=MIN_FREQUENT_ROWS)
        self._known_starts = known.bin_starts
        self._known_counts = known.counts[first_bin:]
        self._rows_seen = 0
        self._sample = np.empty(0)  # Every `_stride`th number so far.
        self._stride = 1

    def add(self, values: pa.Array) -> np.ndarray:
        first = -self._rows_seen % self._stride
        self._sample = np.append(self._sample, values.to_numpy()[first :: self._stride])
        self._rows_seen += len(values)
        self._thin_sample()
        return super().add(values)

    def merge(self, other: Self) -> None:
        stride = max(self._stride, other._stride)
        self._sample = np.concatenate([b._sample[:: stride // b._stride] for b in (self, other)])
        self._stride = stride
        self._rows_seen += other._rows_seen
        self._thin_sample()
        super().merge(other)

    def build(self) -> Vocabulary:
        frequent = super().build()
        infrequent = np.sort(self._sample[frequent.number_ids(self._sample) == UNKNOWN_ID])
        starts = self._known_starts if len(self._known_starts) else self._choose_bins(infrequent)
        if not len(starts):
            return frequent
        bin_counts = self._stride * np.bincount(bin_of(infrequent, starts), minlength=len(starts))
        if len(self._known_starts):
            bin_counts = bin_counts + self._known_counts
        values = frequent.values.to_numpy()
        is_kept = ~np.isin(values, starts)  # The start of a bin may have become frequent.
        counts = [frequent.counts[:FIRST_ID], frequent.counts[FIRST_ID:][is_kept], bin_counts]
        return Vocabulary(
            pa.array(np.append(values[is_kept], starts)), np.concatenate(counts), bins=len(starts)
        )

    def _thin_sample(self) -> None:
        while len(self._sample) > 2 * BIN_SAMPLE_ROWS:
            self._sample = self._sample[::2]
            self._stride *= 2

    def _choose_bins(self, infrequent: np.ndarray) -> np.ndarray:
        """The start of each bin for these sorted numbers. Empty if they are too few to bin."""
        if len(infrequent) < MIN_BINNED_SHARE * np.count_nonzero(~np.isnan(self._sample)):
            return np.empty(0)
        bins = min(MAX_BINS, self._stride * len(infrequent) // MIN_BIN_ROWS)
        starts = bin_starts(infrequent, bins)
        return starts if len(starts) > 1 else np.empty(0)


def _signed_log(numbers: np.ndarray) -> np.ndarray:
    return np.asarray(np.sign(numbers) * np.log(1 + np.abs(numbers)))  # ONNX has no log1p.


@kernel
def _piecewise_linear(numbers: np.ndarray, edges: np.ndarray, out: np.ndarray, start: int) -> None:
    height = 2 / np.sqrt(len(edges) - 1)
    for i in range(len(numbers)):
        value, row = numbers[i], out[i, start:]
        for j in range(len(edges) - 1):
            share = (min(max(value, edges[j]), edges[j + 1]) - edges[j]) / (edges[j + 1] - edges[j])
            row[j] = 0.0 if np.isnan(value) else (share - 0.5) * height
