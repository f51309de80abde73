"""A random sample of a log, encoded, and the model's logits for mixtures of its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._explain.scales import Scale, scale_of
from deepcross._features.buckets import Buckets
from deepcross._features.rows import LABEL, POSITION, outputs_of
from deepcross._model.model import Model
from deepcross._targets.target import Target

MAX_ROWS = 100_000
CHUNK_CELLS = 2**24  # Network inputs that are in memory together.


@dataclass
class Sample:
    """Its rows have the true values that `source.rows_to_explain` chose for the output."""

    model: Model
    output: int  # The one that is explained.
    rows: pa.RecordBatch  # In random order, so that the first few are a sample too.
    total: int  # The rows that it was drawn from.
    on_scored: Callable[[int], None] = lambda _: None  # Gets the number of mixed rows.

    @classmethod
    def draw(cls, model: Model, output: int, batches: Iterable[pa.RecordBatch]) -> Self:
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
        return cls(model, output, kept[0], total)

    @property
    def columns(self) -> list[str]:
        """The names of the features, those of history included."""
        return [feature.column for feature in self.model.encoder.all_features]

    @property
    def target(self) -> Target:
        return self.model.targets[self.output]

    @property
    def scale(self) -> Scale:
        return scale_of(self.target)

    @cached_property
    def true_values(self) -> np.ndarray | None:
        """The output's, with NaN for an empty cell. None if no row has one."""
        if LABEL not in self.rows.schema.names:
            return None
        values = outputs_of(self.rows)[:, -1]
        return None if np.isnan(values).all() else values

    @property
    def has_first_output(self) -> bool:
        """Whether the rows' `LABEL` is the first output's, as it was in training."""
        if LABEL not in self.rows.schema.names:
            return False
        return self.output == 0 or outputs_of(self.rows).shape[1] > 1

    @property
    def can_be_checked(self) -> bool:
        """Whether there are true values, and any positions that it takes to predict them."""
        lacks_positions = self.model.encoder.positions and POSITION not in self.rows.schema.names
        return self.true_values is not None and not lacks_positions

    @cached_property
    def logits(self) -> np.ndarray:
        """The rows' logits at the common slot."""
        return self.logits_of(self.rows)

    @cached_property
    def logged_logits(self) -> np.ndarray:
        """The rows' logits at their logged positions. Only these predict the true values."""
        if POSITION not in self.rows.schema.names:
            return self.logits
        return self.model.logits(self.rows)[:, self.output]

    def logits_of(self, rows: pa.RecordBatch) -> np.ndarray:
        """The output's logits for any encoded rows, at the common slot."""
        if POSITION in rows.schema.names:
            rows = rows.drop_columns(POSITION)
        return self.model.logits(rows)[:, self.output]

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
            logits.append(self.logits_of(pa.record_batch(mixed)))
            self.on_scored(len(logits[-1]))
        return np.concatenate(logits).reshape(len(swaps), len(base))
