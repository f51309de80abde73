"""From the values of raw rows to the inputs of the network."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._features import target_stats
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.history.feature import HistoryFeature
from deepcross._features.history.history import History, no_measures
from deepcross._features.history.measures import measures_of
from deepcross._features.history.spec import spec_of
from deepcross._features.history.store import CounterStore
from deepcross._features.kinds import KINDS
from deepcross._features.kinds.vector import KnownVectors, VectorFeature
from deepcross._features.layout import DenseSlot, Inputs, Layout
from deepcross._features.positions import Positions
from deepcross._features.row_keys import row_keys
from deepcross._features.rows import ROW_KEY, STATISTICS, TIME, counted_of, keys_column
from deepcross._features.target_stats import TargetStatistic
from deepcross._settings import Recipe, Settings
from deepcross._threads import Threads, even_slices

FILL_ROWS = 8192  # So many rows stay in the cache while every feature writes its columns.
# So many fill a cache line of each row. Writing them one by one would load that line as often.
STATISTICS_PER_TASK = 8


@dataclass(frozen=True, eq=False)
class Encoder:
    """The features, in the order of the training log's columns, the target statistics and history.

    It works in two stages. `encode` runs once for each row, and its result is compact enough to be
    kept on disk. `inputs` expands that for the network, in every epoch.
    """

    features: Sequence[Feature]
    statistics: Sequence[TargetStatistic] = ()
    history: History | None = None
    history_features: Sequence[HistoryFeature] = ()
    positions: Positions | None = None

    @classmethod
    def create(cls, columns: Sequence[Column], settings: Settings) -> Self:
        """An untrained encoder for the columns that are features."""
        features = [KINDS[c.role].create(c, settings) for c in columns if c.is_feature]
        if not (spec := spec_of(columns, settings)):
            return cls(features)
        return cls(
            features,
            history=History(store=CounterStore.empty(spec)),
            history_features=list(map(HistoryFeature.unfitted, measures_of(spec))),
        )

    @property
    def all_features(self) -> list[Feature | HistoryFeature]:
        return [*self.features, *self.history_features]

    @property
    def columns(self) -> list[str]:
        """The raw columns that the encoder reads."""
        return [feature.column for feature in self.features]

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """Every feature's fields, by name."""
        return {field.name: field for feature in self.features for field in feature.fields}

    @property
    def statistics_slot(self) -> DenseSlot:
        return DenseSlot(column=None, size=target_stats.WIDTH * len(self.statistics))

    @functools.cached_property
    def layout(self) -> Layout:
        embeddings = [field.slot for field in self.fields.values()]
        dense = [feature.dense_slot for feature in self.all_features if feature.dense_slot]
        return Layout([*embeddings, *dense, self.statistics_slot])

    def for_recipe(self, recipe: Recipe) -> "Encoder":
        """The encoder whose `inputs` and `layout` that recipe's members have."""
        return self._standardized if recipe is Recipe.large else self

    @functools.cached_property
    def _standardized(self) -> "Encoder":
        features = [feature.standardized() for feature in self.features]
        return replace(self, features=features, statistics=())

    def map_fields(self, change: Callable[[Field], Field]) -> Self:
        """A copy in which every field has been changed."""
        features = [replace(f, fields=tuple(map(change, f.fields))) for f in self.features]
        return replace(self, features=features)

    def with_known_vectors(self, known: Mapping[str, KnownVectors]) -> Self:
        """A copy in which the vectors of these columns, and of no others, travel as hashes."""
        features = [
            replace(f, known=known.get(f.column)) if isinstance(f, VectorFeature) else f
            for f in self.features
        ]
        return replace(self, features=features)

    def encode(self, batch: Batch, threads: Threads) -> pa.RecordBatch:
        """The encoded rows of a raw batch."""
        return join_columns(threads.map(lambda f: f.encode(f.read_keys(batch)), self.features))

    def encode_with_row_keys(
        self, batch: Batch, days: np.ndarray | None, threads: Threads
    ) -> pa.RecordBatch:
        """Like `encode`, with one more column, `ROW_KEY`. `days` are the rows' times, if known."""
        keys = join_columns(threads.map(lambda feature: feature.read_keys(batch), self.features))
        if days is not None:
            keys = keys.append_column(TIME, pa.array(days))
        return self.encode_keys(keys, threads).append_column(ROW_KEY, pa.array(self.row_keys(keys)))

    def row_keys(self, keys: pa.RecordBatch) -> np.ndarray:
        """A hash of each row's features, as `Feature.read_keys` read them, and of any time."""
        columns = [*self.key_columns, TIME] if TIME in keys.schema.names else self.key_columns
        return row_keys((keys[name] for name in columns), len(keys))

    @property
    def key_columns(self) -> list[str]:
        """The columns that `Feature.read_keys` makes, for all the features."""
        names = [*self.fields, *(f.column for f in self.features if f.dense_slot)]
        return [keys_column(name) for name in dict.fromkeys(names)]

    def encode_keys(self, keys: pa.RecordBatch, threads: Threads) -> pa.RecordBatch:
        """The encoded rows of a batch that `Feature.read_keys` has already read."""
        return join_columns(threads.map(lambda feature: feature.encode(keys), self.features))

    def with_history(self, rows: pa.RecordBatch, measures: np.ndarray | None) -> pa.RecordBatch:
        """Complete some encoded rows with their measures of history. None is no history."""
        if not self.history:
            return rows
        if measures is None:
            measures = no_measures(self.history.spec, len(rows))
        own = dict(zip(rows.schema.names, rows.columns, strict=True))
        return join_columns([own, *(feature.encode(measures) for feature in self.history_features)])

    def inputs(self, rows: pa.RecordBatch, threads: Threads, folds: Sequence[slice] = ()) -> Inputs:
        """The network's inputs for some encoded rows.

        Training rows come in `folds`, so that no row's statistics count its own label. Rows that
        carry the statistics of their own time use those.
        """
        layout = self.layout
        dense = np.empty((len(rows), layout.dense_width), np.float32)

        slots = [(feature, slot) for feature in self.all_features if (slot := feature.dense_slot)]

        def fill(part: slice) -> None:
            own_rows = rows[part]
            for feature, slot in slots:
                feature.fill(own_rows, dense[part], layout.dense_columns(slot).start)

        threads.map(fill, even_slices(len(rows), math.ceil(len(rows) / FILL_ROWS) or 1))
        columns = layout.dense_columns(self.statistics_slot)
        if self.statistics and STATISTICS in rows.schema.names:
            dense[:, columns] = rows[STATISTICS].flatten().to_numpy().reshape(len(rows), -1)
        elif self.statistics:
            self._fill_statistics(rows, dense, columns.start, threads, folds)
        embedding_rows = {f.slot: f.look_up_embeddings(rows) for f in self.fields.values()}
        return layout.assemble(embedding_rows, dense)

    def hashes(self, rows: pa.RecordBatch, threads: Threads) -> dict[str, np.ndarray]:
        """The hash of each row's value, for every field that a statistic combines."""

        def look_up(name: str) -> np.ndarray:
            field = self.fields[name]
            return np.asarray(field.vocabulary.hashes.take(field.ids(rows).to_numpy()))

        names = list({name for statistic in self.statistics for name in statistic.fields})
        return dict(zip(names, threads.map(look_up, names), strict=True))

    def with_statistics(
        self, rows: pa.RecordBatch, threads: Threads, folds: Sequence[slice] = ()
    ) -> pa.RecordBatch:
        """The rows with their statistics as they stand now, which `inputs` will then use."""
        if not self.statistics:
            return rows
        out = np.empty((len(rows), self.statistics_slot.size), np.float32)
        self._fill_statistics(rows, out, 0, threads, folds)
        return rows.append_column(
            STATISTICS, pa.FixedSizeListArray.from_arrays(out.ravel(), out.shape[1])
        )

    def _fill_statistics(
        self,
        rows: pa.RecordBatch,
        out: np.ndarray,
        start: int,
        threads: Threads,
        folds: Sequence[slice] = (),
    ) -> None:
        """Write the statistics' inputs to `out`, from column `start`."""
        hashes = self.hashes(rows, threads)
        outputs = {statistic.output for statistic in self.statistics}
        counted = {k: [(fold, *counted_of(rows[fold], k)) for fold in folds] for k in outputs}

        def fill(first: int) -> None:
            statistics = self.statistics[first : first + STATISTICS_PER_TASK]
            inputs = np.empty((len(statistics), target_stats.WIDTH, len(rows)), np.float32)
            for statistic, own in zip(statistics, inputs, strict=True):
                ids = statistic.look_up([hashes[name] for name in statistic.fields])
                if not folds:
                    statistic.fill(ids, own)
                for fold, labels, weights in counted[statistic.output]:
                    statistic.fill_out_of_fold(ids[fold], labels, weights, own[:, fold])
            column, width = start + first * target_stats.WIDTH, len(inputs) * target_stats.WIDTH
            out[:, column : column + width] = inputs.reshape(width, len(rows)).T

        threads.map(fill, range(0, len(self.statistics), STATISTICS_PER_TASK))


def join_columns(parts: Iterable[Mapping[str, pa.Array | np.ndarray]]) -> pa.RecordBatch:
    """One batch with the columns of all the parts."""
    return pa.record_batch({name: array for part in parts for name, array in part.items()})
