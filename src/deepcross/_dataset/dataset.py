"""A log, encoded once into shuffled shards on disk, which every epoch then reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.spool import Spool
from deepcross._features.encoder import Encoder, Inputs
from deepcross._features.rows import labels_of, weights_of
from deepcross._settings import Settings
from deepcross._threads import Threads, even_slices

BLOCK_ROWS = 2**17  # Rows that are in memory together.
FOLDS = 10
FORGOTTEN = 0.005  # Share of values shown as unknown, so that every field trains its unknown row.


class Block(NamedTuple):
    inputs: Inputs
    labels: np.ndarray
    weights: np.ndarray


@dataclass
class Dataset:
    encoder: Encoder
    shards: list[Spool]  # Each is a random sample of the training rows.
    valid: Spool
    base_rate: float
    # What turns a non-click's and a click's weight into its weight in the loss. The loss sees the
    # rows as they were sampled, since rare heavy non-clicks would only add noise to it.
    loss_weights: np.ndarray
    metadata: TrainingMetadata
    folds_in: bool = False  # Whether the validation rows are to be trained on last.

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def rarer_valid_rows(self) -> int:
        clicks = sum(int(labels_of(block).sum()) for block in self.valid.batches(BLOCK_ROWS))
        return min(clicks, self.valid.rows - clicks)

    def of_valid_rows(self, settings: Settings) -> Self:
        """The validation rows as training rows, with lines for the values that they bring."""
        fields = [f.grown(f.vocabulary, f.vocabulary.counts, settings) for f in self.encoder.fields]
        return replace(self, encoder=replace(self.encoder, fields=fields), shards=[self.valid])

    def epoch(
        self, rng: np.random.Generator, threads: Threads, share: slice = slice(None)
    ) -> Iterator[tuple[Block, int]]:
        """One worker's `share` of each block, with the block's rows. Each epoch has new folds."""
        for number in rng.permutation(len(self.shards)):
            shard = self.shards[number].read()
            order = rng.permutation(len(shard))
            for part in even_slices(len(shard), max(1, round(len(shard) / BLOCK_ROWS))):
                rows = shard.take(order[part][share])
                folds = even_slices(len(rows), math.ceil(FOLDS * len(rows) / self.rows))
                inputs, labels = self.encoder.inputs(rows, threads, folds), labels_of(rows)
                self._forget_some(inputs, *rng.spawn(1))
                weights = weights_of(rows) * self.loss_weights[labels.astype(int)]
                yield Block(inputs, labels, weights.astype(np.float32)), part.stop - part.start

    def validation(self, threads: Threads) -> Iterator[Block]:
        for rows in self.valid.batches(BLOCK_ROWS):
            yield Block(self.encoder.inputs(rows, threads), labels_of(rows), weights_of(rows))

    def _forget_some(self, inputs: Inputs, rng: np.random.Generator) -> None:
        lists = (inputs.tokens[bounds[0] : bounds[-1]] for bounds in inputs.bounds)
        unknown_row = 0
        for field, rows in zip(self.encoder.fields, [*inputs.rows.T, *lists], strict=True):
            rows[rng.choice(len(rows), math.ceil(FORGOTTEN * len(rows)))] = unknown_row
            unknown_row += field.num_embeddings
