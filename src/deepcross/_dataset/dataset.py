"""A log, encoded once into shuffled shards on disk, which every epoch then reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.spool import Spool
from deepcross._features.encoder import Encoder
from deepcross._features.layout import Inputs
from deepcross._features.rows import labels_of, weights_of
from deepcross._targets.loss import LogLoss
from deepcross._targets.target import Target
from deepcross._threads import Threads, even_slices

FOLDS = 10  # A row's target statistics leave out a fold of at most a tenth of the rows.
VALUE_DROPOUT = 0.005  # Share of values shown as unknown, so that the unknown embedding is trained.


class Block(NamedTuple):
    """Rows that are ready for the network."""

    inputs: Inputs
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Dataset:
    encoder: Encoder
    target: Target
    loss: LogLoss
    shards: list[Spool]  # Each is a random sample of the training rows.
    valid: Spool
    metadata: TrainingMetadata
    # Held-out rows that are the newest are too valuable to lose, so a last pass trains on them.
    trains_on_valid_last: bool = False

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def valid_as_training(self, min_count: int) -> Self:
        """The validation rows as training rows, with embeddings for the values that they add."""
        encoder = self.encoder.map_fields(
            lambda field: field.with_embeddings(field.vocabulary.counts >= min_count)
        )
        return replace(self, encoder=encoder, shards=[self.valid])

    def epoch(
        self, rng: np.random.Generator, threads: Threads, worker_rows: slice = slice(None)
    ) -> Iterator[tuple[Block, int]]:
        """Yield one worker's rows of each block, and the number of rows of all workers in it.

        Each epoch has a new order, and so new folds.
        """
        for number in rng.permutation(len(self.shards)):
            shard = self.shards[number].read()
            order = rng.permutation(len(shard))
            blocks = max(1, round(len(shard) / self.shards[number].block_rows))
            for part in even_slices(len(shard), blocks):
                rows = shard.take(order[part][worker_rows])
                folds = even_slices(len(rows), math.ceil(FOLDS * len(rows) / self.rows))
                inputs = self.encoder.inputs(rows, threads, folds)
                self._drop_values(inputs, rng.spawn(1)[0])
                labels = labels_of(rows)
                weights = self.loss.row_weights(labels, weights_of(rows))
                yield Block(inputs, labels, weights), part.stop - part.start

    def validation(self, threads: Threads) -> Iterator[Block]:
        for rows in self.valid.blocks():
            yield Block(self.encoder.inputs(rows, threads), labels_of(rows), weights_of(rows))

    def _drop_values(self, inputs: Inputs, rng: np.random.Generator) -> None:
        layout = self.encoder.layout
        for slot, table_rows in layout.split(inputs).items():
            dropped = rng.choice(len(table_rows), math.ceil(VALUE_DROPOUT * len(table_rows)))
            table_rows[dropped] = layout.table_rows(slot).start
