"""A random sample of a log, encoded, and the model's logits for mixtures of its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.buckets import Buckets
from deepcross._features.rows import LABEL
from deepcross._model.model import Model

MAX_ROWS = 100_000
CHUNK_CELLS = 2**24  # Network inputs that are in memory together.


@dataclass
class Sample:
    model: Model
    rows: pa.RecordBatch  # In random order, so that the first few are a sample too.
    total: int  # The rows that it was drawn from.
    on_scored: Callable[[int], None] = lambda _: None  # Gets the number of mixed rows.

    @classmethod
    def draw(cls, model: Model, batches: Iterable[pa.RecordBatch]) -> Self:
        """Reservoir sampling: give every row a random rank, and keep the lowest."""
        rng = np.random.default_rng(0)
        limit = min(MAX_ROWS, model.encoder.layout.block_rows)
        total = 0
        kept: list[pa.RecordBatch] = []
        ranks = np.empty(0)
        for batch in batches:
            total += len(batch)
            ranks = np.append(ranks, rng.random(len(batch)))
            order = np.argsort(ranks)[:limit]
            kept, ranks = [pa.concat_batches([*kept, batch]).take(order)], ranks[order]
        return cls(model, kept[0], total)

    @property
    def columns(self) -> list[str]:
        """The names of the features, those of history included."""
        return [feature.column for feature in self.model.encoder.all_features]

    @property
    def labels(self) -> np.ndarray | None:
        return np.array(self.rows[LABEL]) if LABEL in self.rows.schema.names else None

    def buckets(self, column: str) -> Buckets:
        return self.model.encoder.all_features[self.columns.index(column)].buckets(self.rows)

    def mixed_logits(self, base: np.ndarray, donors: np.ndarray, swaps: np.ndarray) -> np.ndarray:
        """Logits of the `base` rows, with some columns taken from the `donors` rows.

        `swaps` is `(mixtures, columns)` and boolean, and the result is `(mixtures, rows)`. The
        values are swapped before any statistic is looked up, so the statistics follow them.
        """
        encoder = self.model.encoder
        step = max(1, CHUNK_CELLS // encoder.layout.gathered_width // len(base))
        logits = [np.empty(0)]
        for start in range(0, len(swaps), step):
            sources = np.where(swaps[start : start + step].T[:, :, None], donors, base)
            mixed = {
                name: self.rows[name].take(indices.ravel())
                for feature, indices in zip(encoder.all_features, sources, strict=True)
                for name in feature.encoded_columns
            }
            logits.append(self.model.logits(pa.record_batch(mixed))[:, 0])
            self.on_scored(len(logits[-1]))
        return np.concatenate(logits).reshape(len(swaps), len(base))
