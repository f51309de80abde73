"""A vector, such as a pretrained embedding: standardised, then projected down by the network."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._data.values.vectors import to_vectors
from deepcross._features.buckets import MAX_BUCKETS, Buckets
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.keys import KeyIndex, number_keys, scrambled
from deepcross._features.layout import DenseSlot
from deepcross._features.row_keys import cell_keys
from deepcross._features.rows import to_lists
from deepcross._jit import kernel
from deepcross._settings import Role, Settings

AUTO_PROJECTED_SIZE = 16
MAX_DEVIATIONS = 10  # A coordinate is clipped this many standard deviations from its mean.
FIT_ROWS = 4096
CONVERTED_ROWS = 8192  # Of a side table at a time, since converting makes several copies.

logger = logging.getLogger("deepcross")


class _State(msgspec.Struct):
    projected_size: int
    means: list[float]
    deviations: list[float]


class KnownVectors:
    """The vectors of a side table, by their hashes. A missing one is among them."""

    def __init__(self, cells: pa.Array) -> None:
        length = cells.type.list_size
        self._vectors = np.empty((len(cells), length), np.float32)
        keys = np.empty(len(cells), np.int64)
        for start in range(0, len(cells), CONVERTED_ROWS):
            rows = slice(start, start + CONVERTED_ROWS)
            self._vectors[rows] = to_vectors(cells[rows], length)
            keys[rows] = cell_keys(to_lists(self._vectors[rows]))
        hashes, self._rows = np.unique(keys, return_index=True)
        self._index = KeyIndex(hashes)

    def look_up(self, hashes: np.ndarray) -> np.ndarray:
        return np.asarray(self._vectors[self._rows[self._index.find(hashes) - 1]])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VectorFeature(Feature):
    """Its dense slot has an input for each coordinate, and a last one that is 1 if it is missing.

    Each coordinate is standardised, and divided by the root of the length. So a vector has a norm
    near 1 however long it is, and one learning rate suits all. A missing vector gives zeros.

    >>> ones = np.ones(4, np.float32)
    >>> feature = VectorFeature(column="v", means=ones, deviations=ones, projected_size=2)
    >>> vectors = pa.array([[1, 2, 3, 99], [np.nan] * 4], pa.list_(pa.float32(), 4))
    >>> out = np.empty((2, 5), np.float32)
    >>> feature.fill(pa.record_batch({"values:v": vectors}), out, 0)
    >>> out.tolist()
    [[0.0, 0.5, 1.0, 5.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0]]
    """

    role = Role.vector

    means: np.ndarray
    deviations: np.ndarray  # The standard deviations. A coordinate with none is unused.
    projected_size: int
    # In training on a side table, a row holds only its vector's hash, which spares scratch files.
    known: KnownVectors | None = None

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        zeros = np.zeros(int(column.form), np.float32)
        size = settings.embedding_size
        if not isinstance(size, int):
            size = min(AUTO_PROJECTED_SIZE, len(zeros) + 1)
        return cls(column=column.name, means=zeros, deviations=zeros, projected_size=size)

    @property
    def length(self) -> int:
        return len(self.means)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each coordinate, after clipping."""
        reach = MAX_DEVIATIONS * self.deviations
        return self.means - reach, self.means + reach

    @property
    def scales(self) -> np.ndarray:
        """What multiplies each coordinate's distance from its mean."""
        spreads = self.deviations * np.sqrt(np.float32(self.length))
        return np.asarray(1 / np.where(spreads > 1e-30, spreads, np.inf), np.float32)

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        vectors = to_lists(batch.convert(self.column, partial(to_vectors, length=self.length)))
        return {self.column: pa.array(cell_keys(vectors)) if self.known else vectors}

    def fit(self, rows: pa.RecordBatch) -> Self:
        present = np.flatnonzero(~self.is_missing(rows))
        if not len(present):
            logger.info(
                f'column "{self.column}" is missing in {len(rows):,} rows, so its values are unused'
            )
            return self
        vectors = self._vectors(rows)[present[:: max(1, len(present) // FIT_ROWS)]].astype(float)
        means, deviations = vectors.mean(axis=0), vectors.std(axis=0)
        return replace(
            self, means=means.astype(np.float32), deviations=deviations.astype(np.float32)
        )

    @property
    def dense_slot(self) -> DenseSlot:
        return DenseSlot(self.column, size=self.length + 1, projected_size=self.projected_size)

    def fill(self, rows: pa.RecordBatch, out: np.ndarray, start: int) -> None:
        lows, highs = self.bounds
        _standardize(self._vectors(rows), lows, highs, self.means, self.scales, out, start)

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(np.isnan(self._vectors(rows)[:, 0]))

    def groupings(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        return [self._sums(rows)]

    def dense_keys(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        return [scrambled(number_keys(self._sums(rows)))]

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        """Clusters around a few of the vectors. A cluster has no name that a reader could use."""
        inputs = np.empty((len(rows), self.length + 1), np.float32)
        self.fill(rows, inputs, 0)
        is_missing = self.is_missing(rows)
        centers = inputs[np.argsort(is_missing, kind="stable")[:MAX_BUCKETS]]
        # This is half of the squared distance, less a term that is the same for every center.
        distances = np.square(centers).sum(axis=1) / 2 - inputs @ centers.T
        names: list[str | None] = [None] * len(centers)
        numbers = np.where(is_missing, len(centers), distances.argmin(axis=1))
        return Buckets(numbers, [*names, "missing"])

    def state(self) -> dict[str, Any]:
        state = _State(self.projected_size, self.means.tolist(), self.deviations.tolist())
        return msgspec.structs.asdict(state)

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        stored = msgspec.convert(state, _State)
        # As one array, the two must have one length. The kernel checks no bounds.
        means, deviations = np.array([stored.means, stored.deviations], np.float32)
        return cls(
            column=column, means=means, deviations=deviations, projected_size=stored.projected_size
        )

    def _vectors(self, rows: pa.RecordBatch) -> np.ndarray:
        if self.known:
            return self.known.look_up(self.values(rows).to_numpy())
        return np.asarray(self.values(rows).flatten().to_numpy().reshape(len(rows), self.length))

    def _sums(self, rows: pa.RecordBatch) -> np.ndarray:
        """A weighted sum of each vector, which tells equal vectors from others."""
        weights = 1 + np.arange(self.length) / self.length  # Probabilities all have one plain sum.
        return np.asarray(np.einsum("ij,j->i", self._vectors(rows), weights))


@kernel
def _standardize(
    vectors: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    for i in range(len(vectors)):
        row = out[i, start : start + len(means) + 1]
        if np.isnan(vectors[i, 0]):
            row[:-1] = 0
            row[-1] = 1
            continue
        for j in range(len(means)):
            row[j] = (min(max(vectors[i, j], lows[j]), highs[j]) - means[j]) * scales[j]
        row[-1] = 0
