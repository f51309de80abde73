"""A random sample of a log, encoded, and the model's logits for mixtures of its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.rows import IDS, LABEL, NUMBERS
from deepcross._model.model import Model

MAX_ROWS = 100_000
CHUNK_CELLS = 2**24  # Network inputs that are in memory together.


@dataclass
class Sample:
    model: Model
    rows: pa.RecordBatch  # In random order, so that the first few are a sample too.
    total: int
    on_scored: Callable[[int], None] = lambda _: None  # Gets the number of mixed rows.

    @classmethod
    def draw(cls, model: Model, batches: Iterable[pa.RecordBatch]) -> Self:
        """Give every row a random rank, and keep the lowest."""
        rng, total = np.random.default_rng(0), 0
        kept: list[pa.RecordBatch] = []
        ranks = np.empty(0)
        for batch in batches:
            total += len(batch)
            ranks = np.append(ranks, rng.random(len(batch)))
            order = np.argsort(ranks)[:MAX_ROWS]
            kept, ranks = [pa.concat_batches([*kept, batch]).take(order)], ranks[order]
        return cls(model, kept[0], total)

    @property
    def columns(self) -> list[str]:
        return self.model.features

    @property
    def labels(self) -> np.ndarray | None:
        return np.array(self.rows[LABEL]) if LABEL in self.rows.schema.names else None

    def mixed_logits(self, own: np.ndarray, other: np.ndarray, swaps: np.ndarray) -> np.ndarray:
        """Logits of the `own` rows, with some columns taken from the `other` rows.

        `swaps` is `(mixtures, columns)` and boolean, and the result is `(mixtures, rows)`. The
        values are swapped before any statistic is looked up, so the statistics follow them.
        """
        encoder, places = self.model.encoder, {name: i for i, name in enumerate(self.columns)}
        parts = {IDS(field.name): places[field.column] for field in encoder.fields}
        parts |= {NUMBERS(scale.column): places[scale.column] for scale in encoder.scales}
        step, logits = max(1, CHUNK_CELLS // encoder.width // len(own)), [np.empty(0)]
        for start in range(0, len(swaps), step):
            picks = np.where(swaps[start : start + step].T[:, :, None], other, own)
            mixed = {name: self.rows[name].take(picks[i].ravel()) for name, i in parts.items()}
            logits.append(self.model.logits(pa.record_batch(mixed)))
            self.on_scored(len(logits[-1]))
        return np.concatenate(logits).reshape(len(swaps), len(own))
