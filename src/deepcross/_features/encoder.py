"""Everything that stands between a row's values and the network's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepcross._data import Batch
from deepcross._features import target_stats
from deepcross._features.fields import Field
from deepcross._features.numbers import NumberScale
from deepcross._features.rows import (
    IDS,
    KEYS,
    LABEL,
    NUMBERS,
    STATISTICS,
    TIME,
    labels_of,
    map_items,
    weights_of,
)
from deepcross._features.sources import Source
from deepcross._features.target_stats import TargetStatistic
from deepcross._features.vocabulary import Vocabulary
from deepcross._settings import Role
from deepcross._threads import Threads


class Inputs(NamedTuple):
    """What a member network needs for `n` rows. The table is the fused embedding table."""

    rows: np.ndarray  # (n, single fields) table rows
    tokens: np.ndarray  # table rows of every list's items, field after field
    bounds: np.ndarray  # (list fields, n + 1) where each list lies in `tokens`
    dense: np.ndarray  # (n, dense width) numbers and statistics


@dataclass
class Encoder:
    """The network's input is the fields' embeddings, then the numbers, then the statistics."""

    fields: list[Field]  # Lists come last.
    scales: list[NumberScale]
    statistics: list[TargetStatistic]

    @property
    def starts(self) -> np.ndarray:
        """Where each field begins in the network's input, and then where the dense part does."""
        return np.cumsum([0, *(field.size for field in self.fields)])

    @property
    def statistics_width(self) -> int:
        return target_stats.WIDTH * len(self.statistics)

    @property
    def dense_width(self) -> int:
        return sum(scale.width for scale in self.scales) + self.statistics_width

    @property
    def width(self) -> int:
        return int(self.starts[-1]) + self.dense_width

    @property
    def table_shape(self) -> tuple[int, int]:
        """Rows and columns of the fused table. A narrow field leaves its last columns unused."""
        widest = max((field.size for field in self.fields), default=1)
        return sum(field.num_embeddings for field in self.fields), widest

    @property
    def sources(self) -> list[Source]:
        numbers = (Source(scale.column, Role.numeric) for scale in self.scales)
        return list(dict.fromkeys([*(field.source for field in self.fields), *numbers]))

    @property
    def roles(self) -> dict[str, Role]:
        """The columns that the encoder reads."""
        return {source.column: source.role for source in self.sources}

    def encode(self, batch: Batch, threads: Threads) -> pa.RecordBatch:
        """The ids and numbers of a raw batch."""
        sources = self.sources
        keys = threads.map(lambda source: source.read(batch), sources)
        rows = pa.record_batch(keys, [KEYS(source.name) for source in sources])
        return encode_keys(rows, sources, {f.name: f.vocabulary for f in self.fields}, threads)

    def inputs(
        self, batch: pa.RecordBatch, threads: Threads, folds: Sequence[slice] = ()
    ) -> Inputs:
        """The inputs of an encoded batch.

        Rows that the statistics have counted come in `folds`, and each fold sees none of its own,
        unless they carry the statistics of their own time.
        """
        dense = np.empty((len(batch), self.dense_width), np.float32)
        *starts, start = np.cumsum([0, *(scale.width for scale in self.scales)]).tolist()

        def fill(number: int) -> None:
            scale = self.scales[number]
            scale.fill(batch[NUMBERS(scale.column)].to_numpy(), dense, starts[number])

        threads.map(fill, range(len(self.scales)))
        if STATISTICS in batch.schema.names:
            dense[:, start:] = batch[STATISTICS].flatten().to_numpy().reshape(len(batch), -1)
        else:
            self.fill_statistics(batch, dense, start, threads, folds)
        return Inputs(*self._table_rows(batch), dense)

    def codes(self, batch: pa.RecordBatch, threads: Threads) -> dict[str, np.ndarray]:
        """The codes of the fields that the statistics combine."""
        names = {name for statistic in self.statistics for name in statistic.columns}
        fields = [field for field in self.fields if field.name in names]
        codes = threads.map(
            lambda f: f.vocabulary.codes.take(batch[IDS(f.name)].to_numpy()), fields
        )
        return {field.name: own for field, own in zip(fields, codes, strict=True)}

    def fill_statistics(
        self,
        batch: pa.RecordBatch,
        out: np.ndarray,
        start: int,
        threads: Threads,
        folds: Sequence[slice] = (),
    ) -> None:
        """Write the statistics' inputs to `out`, from column `start`."""
        codes = self.codes(batch, threads)
        counted = [(fold, labels_of(batch[fold]), weights_of(batch[fold])) for fold in folds]

        def fill(number: int) -> None:
            statistic, at = self.statistics[number], start + number * target_stats.WIDTH
            found = statistic.look_up([codes[name] for name in statistic.columns])
            if not folds:
                statistic.fill(found, out, at)
            for fold, labels, weights in counted:
                statistic.fill_without(found[fold], labels, weights, out[fold], at)

        threads.map(fill, range(len(self.statistics)))

    def _table_rows(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lists = sum(field.role is Role.multi for field in self.fields)
        rows = np.empty((len(self.fields) - lists, len(batch)), np.int32)
        bounds, tokens = np.empty((lists, len(batch) + 1), np.int64), [np.empty(0, np.int32)]
        first_row = 0
        for i, field in enumerate(self.fields):
            ids = batch[IDS(field.name)]
            if field.role is Role.multi:
                offsets = ids.offsets.to_numpy().astype(np.int64)
                bounds[i - len(rows)] = offsets - offsets[0] + sum(map(len, tokens))
                tokens.append(field.lines.take(ids.flatten().to_numpy()) + first_row)
            else:
                rows[i] = field.lines.take(ids.to_numpy()) + first_row
            first_row += field.num_embeddings
        return np.ascontiguousarray(rows.T), np.concatenate(tokens), bounds


def encode_keys(
    batch: pa.RecordBatch,
    sources: Sequence[Source],
    vocabularies: Mapping[str, Vocabulary],
    threads: Threads,
) -> pa.RecordBatch:
    ids = threads.map(lambda name: _ids(batch[KEYS(name)], vocabularies[name]), vocabularies)
    columns = dict(zip(map(IDS, vocabularies), ids, strict=True))
    columns |= {NUMBERS(s.name): batch[KEYS(s.name)] for s in sources if s.role is Role.numeric}
    columns |= {name: batch[name] for name in (LABEL, TIME) if name in batch.schema.names}
    return pa.record_batch(columns)


def _ids(keys: pa.Array, vocabulary: Vocabulary) -> pa.Array:
    if pa.types.is_floating(keys.type):
        return pa.array(vocabulary.number_ids(keys.to_numpy()))
    return map_items(keys, lambda items: vocabulary.ids(items.to_numpy()))
