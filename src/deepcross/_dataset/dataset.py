"""A log, encoded once into shuffled shards on disk, which every epoch then reads."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from deepcross._checks.leakage import ColumnStrength
from deepcross._data import Column
from deepcross._dataset.exchange import gathered, gathered_block
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.spool import Spool, taken
from deepcross._features.encoder import Encoder
from deepcross._features.keys import scrambled
from deepcross._features.layout import Inputs
from deepcross._features.rows import (
    GROUP,
    TIME,
    outputs_of,
    positions_of,
    weights_of,
    with_weights,
)
from deepcross._settings import Recipe
from deepcross._targets.loss import JointLoss
from deepcross._targets.targets import Targets
from deepcross._threads import Threads, even_slices
from deepcross._world import ALONE, World

FOLDS = 10  # A row's target statistics leave out a fold of at most a tenth of the rows.
VALUE_DROPOUT = 0.005  # Share of values shown as unknown, so that the unknown embedding is trained.
HISTORY_DROPOUT = 0.25  # Share of rows shown with no history, as they are scored without events.


class Block(NamedTuple):
    """Rows that are ready for the network."""

    inputs: Inputs
    labels: np.ndarray  # This and the next have a column for each output.
    weights: np.ndarray
    positions: np.ndarray | None = None
    groups: np.ndarray | None = None  # If the rows are ranked within those. They are neighbours.


@dataclass(frozen=True, kw_only=True)
class Dataset:
    columns: list[Column]  # The job's, where some may since have been left out.
    encoder: Encoder
    targets: Targets
    loss: JointLoss
    shards: list[Spool]  # This worker's part of each random sample of the training rows.
    others_rows: Sequence[Sequence[int]] = ()  # For each other worker, the rows of its `shards`.
    world: World = ALONE
    valid: Spool  # Every worker has all these rows.
    metadata: TrainingMetadata
    # Held-out rows that are the newest are too valuable to lose, so a last pass trains on them.
    trains_on_valid_last: bool
    is_valid_held_out: bool  # Or else the user gave those rows, and they are never trained on.
    # That of the whole log's first label, if the validation rows are a random sample of the log.
    click_rate: float | None = None
    is_ranked: bool = False  # Whether the groups are pages, whose rows the loss ranks.
    has_thin_evidence: bool  # Few clicks, rare clicks or heavy weights.
    column_strengths: list[dict[str, ColumnStrength]]  # For each output.

    @property
    def rows(self) -> int:
        """Of all workers."""
        return sum(shard.rows for shard in self.shards) + sum(map(sum, self.others_rows))

    def gathered(self) -> Self:
        """The dataset as a single process has it. Every worker gets all the rows."""
        return replace(self, shards=list(map(gathered, self.shards)), others_rows=(), world=ALONE)

    def for_recipe(self, recipe: Recipe) -> Self:
        """The dataset whose blocks hold the inputs of that recipe's members."""
        return replace(self, encoder=self.encoder.for_recipe(recipe))

    def valid_as_training(self, min_count: int) -> Self:
        """The validation rows as training rows, with embeddings for the values that they add."""
        encoder = self.encoder.map_fields(
            lambda field: field.with_embeddings(field.vocabulary.counts >= min_count)
        )
        return replace(self, encoder=encoder, shards=[self.valid], others_rows=(), world=ALONE)

    def epoch(self, rng: np.random.Generator, threads: Threads) -> Iterator[tuple[Block, int]]:
        """Yield this worker's rows of each block, and the number of rows of all workers in it.

        Each epoch has a new order, and so new folds. A block has one length on all workers.
        """
        for block, rows in self.training_blocks(rng, threads):
            self._drop_values(block.inputs, rng.spawn(1)[0])
            yield block, rows

    def training_blocks(
        self, rng: np.random.Generator, threads: Threads
    ) -> Iterator[tuple[Block, int]]:
        """As `epoch`, with no value dropped."""
        for number in rng.permutation(len(self.shards)):
            shard = self.shards[number].read()
            order = _shuffled(shard, rng)
            others = [rows[number] for rows in self.others_rows]
            blocks = 1 if others else max(1, round(len(shard) / self.shards[number].block_rows))
            for part in _split(shard, order, blocks):
                sizes = [part.stop - part.start, *others]
                rows, inputs = self._out_of_fold(shard, order[part], max(sizes), threads)
                yield self._block(rows, inputs), sum(sizes)

    def _out_of_fold(
        self, shard: pa.RecordBatch, order: np.ndarray, length: int, threads: Threads
    ) -> tuple[pa.RecordBatch, Inputs]:
        """A block's rows and their inputs. Copies of no weight fill it up to `length`."""
        folds = _split(shard, order, math.ceil(FOLDS * len(order) / self.rows))
        rows = taken(shard, np.resize(order, length), threads)
        if length > len(order):
            rows = with_weights(rows, weights_of(rows) * (np.arange(length) < len(order)))
            folds.append(slice(len(order), length))
        return rows, self.encoder.inputs(rows, threads, folds)

    def recent_rows(self) -> Iterator[pa.RecordBatch]:
        """The validation rows, and a sample of the rest: of their last day, if they have times."""
        yield from self.valid.blocks()
        rows = gathered_block(self.shards[0])
        if times := self.metadata.runs[-1].time_range:
            rows = rows.filter(rows[TIME].to_numpy() > times[1] - 1)
        if len(rows):
            yield rows

    def valid_blocks(self, threads: Threads) -> Iterator[Block]:
        """The validation rows, as they would be scored."""
        for rows in self.valid.blocks():
            yield self._block(rows, self.encoder.inputs(rows, threads))

    def _block(self, rows: pa.RecordBatch, inputs: Inputs) -> Block:
        labels, weights = self.loss.prepared(outputs_of(rows), weights_of(rows))
        groups = rows[GROUP].to_numpy() if self.is_ranked and GROUP in rows.schema.names else None
        return Block(inputs, labels, weights, positions_of(rows), groups)

    def _drop_values(self, inputs: Inputs, rng: np.random.Generator) -> None:
        layout = self.encoder.layout
        for slot, table_rows in layout.split(inputs).items():
            dropped = rng.choice(len(table_rows), math.ceil(VALUE_DROPOUT * len(table_rows)))
            table_rows[dropped] = layout.table_rows(slot).start
        if features := self.encoder.history_features:
            dropped = np.flatnonzero(rng.random(len(inputs.dense)) < HISTORY_DROPOUT)
            for feature in features:
                inputs.dense[dropped, layout.dense_columns(feature.dense_slot)] = 0


def _shuffled(shard: pa.RecordBatch, rng: np.random.Generator) -> np.ndarray:
    """The rows in a random order, in which those of a group follow each other."""
    if GROUP not in shard.schema.names:
        return rng.permutation(len(shard))
    return np.argsort(scrambled(shard[GROUP].to_numpy() ^ rng.integers(2**62)), kind="stable")


def _split(shard: pa.RecordBatch, order: np.ndarray, parts: int) -> list[slice]:
    """Cut some shuffled rows into about equal parts, but never inside a group."""
    slices = even_slices(len(order), parts)
    if GROUP not in shard.schema.names:
        return slices
    groups = shard[GROUP].to_numpy()[order]
    starts = np.concatenate([[0], 1 + np.flatnonzero(groups[1:] != groups[:-1]), [len(order)]])
    edges = np.unique(starts[np.searchsorted(starts, [0, *(part.stop for part in slices)])])
    return [slice(start, stop) for start, stop in itertools.pairwise(edges.tolist())]
