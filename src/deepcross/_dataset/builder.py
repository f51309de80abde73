"""Split, encode and count the rows of a log, which gives a fitted encoder and a dataset."""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import drift_baseline
from deepcross._checks.leakage import ColumnStrength, column_strengths, leak_warnings
from deepcross._checks.positions import fixed_position_warning
from deepcross._dataset.counting import StatisticsCounter, period_starts
from deepcross._dataset.dataset import Dataset
from deepcross._dataset.exchange import exchanged, gathered, gathered_block, rank_of
from deepcross._dataset.holdout import Holdout, choose_holdout
from deepcross._dataset.metadata import MIN_HALF_LIFE
from deepcross._dataset.reading import LogReader
from deepcross._dataset.replay import Measures
from deepcross._dataset.resampling import Resampler
from deepcross._dataset.search import choose_combinations
from deepcross._dataset.spool import Spool, divided, filled_runs, joined, parts_needed, scatter
from deepcross._dataset.training_history import usual_lag
from deepcross._errors import DeepcrossError, too_few_rows
from deepcross._features.fields import Field, embedding_size
from deepcross._features.keys import scrambled
from deepcross._features.rows import (
    GROUP,
    LABEL,
    OUTPUTS,
    POSITION,
    SHARES,
    TIME,
    WEIGHT,
    items_of,
    labels_of,
    outputs_of,
    weights_of,
    with_weights,
)
from deepcross._features.target_stats import TargetStatistic
from deepcross._progress import progress
from deepcross._settings import Settings
from deepcross._targets.counts import ClassCounts
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledLog
from deepcross._threads import Threads

FEW_CLICKS = 1000  # Effective rows of the rarer class.
MAX_PAGE_ROWS = 50  # In the group of an average row, for the loss to rank them.
CYCLE_DAYS, MIN_CYCLES = {"hour": 1, "weekday": 7}, 1.5
SEARCH_ROWS = 2**16  # The sample on which statistics are chosen and leaks are looked for.
AUTO_COMBINATIONS, MIN_AUTO_COMBINATIONS = 24, 4  # Of all outputs together, and of each.
# Weights are rounded to this fraction. Their sums are then exact, so subtracting a fold from a
# statistic leaves no residue of its labels.
WEIGHT_STEPS = 2**20
_DESTINATION = "destination"  # A column that says which spool a row goes to, on its new worker.

logger = logging.getLogger("deepcross")


class DatasetBuilder:
    """Fits an encoder to one log, and leaves the log's encoded rows beside the reader's spools.

    Every worker gets the same encoder and validation rows, and a random share of the other rows.
    """

    def __init__(self, reader: LogReader, *, settings: Settings, threads: Threads) -> None:
        self._reader = reader
        self._settings = settings
        self._threads = threads
        self._world = reader.world
        self._is_update = reader.is_update
        self._time = self._reader.time
        self._rng = np.random.default_rng([settings.seed, 0, self._world.rank])
        # Each step replaces these two with a further fitted copy.
        self._encoder, self._metadata = self._reader.encoder, self._reader.metadata

    def build(self, train: LabelledLog, valid: LabelledLog | None) -> Dataset:
        """Without `valid`, some of the training rows are held out."""
        rows, given_rows = self._reader.read(train, valid)
        self._targets, counts = train.targets_after_reading(), rows.counts
        output_counts = (
            [counts] if self._targets.is_one_label else self._count_outputs(train, rows.keys)
        )
        self._encoder, self._metadata = self._reader.encoder, self._reader.metadata

        valid_rows, holdout = rows.keys.sibling("valid"), None
        if not given_rows:
            holdout = choose_holdout(rows, self._settings, self._rng)
        shards, held_out_counts = self._shuffle(rows.keys, holdout, valid_rows)
        if given_rows:
            self._encode_validation_rows(given_rows, valid_rows)
        if holdout:
            self._check_split(holdout, counts, held_out_counts)
        shards = self._filled(shards)
        if replay := self._reader.replay:
            history = replace(replay.history, usual_lag=usual_lag(self._encoder, valid_rows))
            self._encoder = replace(self._encoder, history=history)
        held_out = [valid_rows] if holdout else []

        self._add_embeddings(shards, held_out)
        # The others are divided last, since counting by period scatters the rows over them again.
        shards[:1] = self._divided(shards[:1])
        sample = self._fit_to_sample(gathered_block(shards[0]))
        if not self._encoder.layout.width:
            raise DeepcrossError(f"{train.log.name}: no feature column varies.\nAdd one that does.")
        strengths = self._check_sample(sample)
        is_ordered = self._count_statistics(sample, shards, held_out)
        shards = self._divided(shards)
        others_rows = self._world.all_gather_object([shard.rows for shard in shards])
        del others_rows[self._world.rank]
        is_random = holdout is not None and not holdout.is_latest
        return Dataset(
            columns=self._reader.columns,
            encoder=self._encoder,
            targets=self._targets,
            loss=self._targets.loss(
                output_counts,
                negative_rate=self._settings.negative_rate * rows.negative_rate,
                unit_weight=self._metadata.unit_weight,
            ),
            shards=shards,
            others_rows=others_rows,
            world=self._world,
            valid=gathered(valid_rows),
            metadata=self._metadata,
            trains_on_valid_last=is_ordered and not valid,
            is_valid_held_out=not valid,
            click_rate=counts.click_rate if is_random and self._targets.starts_with_label else None,
            is_ranked=self._world.broadcast_object(lambda: self._has_pages(shards[0])),
            has_thin_evidence=rows.has_thin_evidence or counts.effective_rows.min() < FEW_CLICKS,
            column_strengths=strengths,
        )

    def _count_outputs(self, train: LabelledLog, keys: Spool) -> list[ClassCounts]:
        """The clicks of each output, among the rows that have a value of it."""
        counts = [ClassCounts() for _ in self._targets]
        for block in keys.blocks():
            for own, (rows, clicks) in zip(counts, self._clicks(block), strict=True):
                own.add(clicks, weights_of(block, float)[rows])
        counts = list(map(self._world.sum, counts))
        for target, own in zip(self._targets, counts, strict=True):
            place = f'{train.log.name}, column "{target.column}"'
            if not own.weights.any():
                raise DeepcrossError(f"{place} is empty in every row.\nCheck the column.")
            if (
                isinstance(target, LabelTarget) and not self._is_update
            ):  # A day may lack a rare one.
                own.check(place)
        return counts

    def _has_pages(self, shard: Spool) -> bool:
        """A batch holds whole groups to rank them, so it must still hold many."""
        if not self._reader.group or not any(isinstance(t, LabelTarget) for t in self._targets):
            return False
        sizes = np.unique(next(shard.blocks())[GROUP].to_numpy(), return_counts=True)[1]
        return bool(1 < np.average(sizes, weights=sizes) <= MAX_PAGE_ROWS)

    def _clicks(self, block: pa.RecordBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each output, the rows that have a value of it, and their clicks."""
        for target, values in zip(self._targets, outputs_of(block).T, strict=True):
            rows = np.flatnonzero(~np.isnan(values))
            yield rows, target.clicks(values[rows])

    def _encode_validation_rows(self, rows: Resampler, encoded: Spool) -> None:
        replay = self._reader.replay
        measures = replay.validation_measures(rows.keys, original=rows.original) if replay else None
        for block in rows.keys.blocks():
            encoded.append(self._encode(block, measures))
        rows.keys.clear()

    def _encode(self, keys: pa.RecordBatch, measures: Measures | None) -> pa.RecordBatch:
        rows = self._encoder.encode_keys(keys, self._threads)
        if measures:
            rows = self._encoder.with_history(rows, measures.take(len(rows)))
        for name in (LABEL, OUTPUTS, SHARES, POSITION, TIME, GROUP):
            if name in keys.schema.names:
                rows = rows.append_column(name, keys[name])
        if WEIGHT in keys.schema.names or self._metadata.unit_weight != 1:
            steps = np.round(weights_of(keys, float) / self._metadata.unit_weight * WEIGHT_STEPS)
            rows = with_weights(rows, steps.astype(np.float32) / WEIGHT_STEPS)
        return rows

    def _shuffle(
        self, keys: Spool, holdout: Holdout | None, held_out: Spool
    ) -> tuple[list[Spool], ClassCounts]:
        """Encode the rows, into `held_out` and random shards. Also counts those held out."""
        replay, world = self._reader.replay, self._world
        measures = replay.training_measures(keys, holdout, self._rng) if replay else None
        held_out_counts = ClassCounts()
        shards = keys.empty_shards("shard", math.ceil(world.sum(keys.rows) / world.world_size))
        shard_count = len(shards)
        # Each shard should get some hundreds of rows at a time, since a small write is slow.
        batch_rows = min(max(2**15, 512 * shard_count), keys.block_rows)
        rank_rng = np.random.default_rng([self._settings.seed, 4, world.rank])

        def encoded(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
            """The rows with their destinations, and the worker for each."""
            destinations = (self._rng.random(len(batch)) * shard_count).astype(np.int16)
            ranks = (rank_rng.permutation(len(batch)) + world.rank) % world.world_size
            if GROUP in keys.columns:
                destinations[:] = (batch[GROUP].to_numpy() >> 32) % shard_count
                ranks = rank_of(batch[GROUP].to_numpy(), world)
            if holdout:
                chosen = holdout.choose(batch)
                destinations[chosen] = shard_count
                held_out_counts.add(labels_of(batch)[chosen])
            rows = self._encode(batch, measures).append_column(_DESTINATION, pa.array(destinations))
            return rows, ranks.astype(np.int16)

        with progress("Encoding", keys.rows) as advance:
            for rows in exchanged(map(encoded, keys.blocks(batch_rows)), world, self._threads):
                destinations = rows[_DESTINATION].to_numpy()
                rows = rows.drop_columns(_DESTINATION)
                scatter(rows, destinations, [*shards, held_out], self._threads)
                advance(len(rows))
        keys.clear()
        return shards, world.sum(held_out_counts)

    def _filled(self, shards: Sequence[Spool]) -> list[Spool]:
        """Shards in which every worker has rows, since the workers take their steps together.

        A shard that is empty on some worker is joined with its neighbours.
        """
        rows = np.array(self._world.all_gather_object([shard.rows for shard in shards]))
        if rows.any() and not rows.any(axis=1).all():
            workers, group = self._world.world_size, self._reader.group
            if group:
                raise DeepcrossError(
                    f'column "{group}" has too few groups for {workers} workers.\n'
                    "Give --group a finer column, or start fewer."
                )
            raise too_few_rows(rows.sum(), workers)
        return [joined([shards[number] for number in run]) for run in filled_runs(rows)]

    def _divided(self, shards: Sequence[Spool]) -> list[Spool]:
        """Divide at random each shard that is too large to be read whole. Groups stay whole."""

        def hashes(block: pa.RecordBatch) -> np.ndarray:
            if GROUP in block.schema.names:
                return np.asarray(scrambled(block[GROUP].to_numpy()) >> 32)
            return self._rng.integers(2**31, size=len(block))

        most_rows = np.max(self._world.all_gather_object([shard.rows for shard in shards]), axis=0)
        parts = []
        for shard, rows in zip(shards, most_rows, strict=True):
            parts += divided(shard, parts_needed(rows, shard.block_rows), hashes, self._threads)
        return self._filled(parts)

    def _check_split(self, holdout: Holdout, counts: ClassCounts, held_out: ClassCounts) -> None:
        group = self._reader.group
        if not self._targets.starts_with_label and 0 < held_out.rows.sum() < counts.rows.sum():
            return
        if group and not (holdout.is_latest and held_out.rows.sum() < counts.rows.sum()):
            counts.check_groups(held_out, group)
        if holdout.is_latest:
            counts.check_latest(held_out)
        elif self._time and group:
            logger.warning(
                f'the groups of column "{group}" reach far back in time, so the validation rows '
                "are random groups and not the latest rows. --group is for rows shown together."
            )

    def _add_embeddings(self, shards: Sequence[Spool], held_out: Sequence[Spool]) -> None:
        """Give an embedding to each value that has `min_count` rows outside the held-out ones."""
        fields = self._encoder.fields
        counts = {name: field.vocabulary.counts.copy() for name, field in fields.items()}
        for spool in held_out:
            for block in self._world.interleave(spool.blocks()):
                for name, field in fields.items():
                    ids = items_of(field.ids(block))
                    counts[name] -= np.bincount(ids, minlength=len(counts[name]))
        rows = self._world.sum(sum(shard.rows for shard in shards))

        def add_embeddings(field: Field) -> Field:
            field = field.with_embeddings(counts[field.name] >= self._settings.min_count)
            if self._is_update:
                return field
            size = embedding_size(
                self._settings,
                num_embeddings=field.num_embeddings,
                lookups=max(rows, int(counts[field.name].sum())),  # A list has several to a row.
                fields=len(fields),
            )
            return replace(field, size=size)

        self._encoder = self._encoder.map_fields(add_embeddings)

    def _fit_to_sample(self, block: pa.RecordBatch) -> pa.RecordBatch:
        """Fit the dense slots and choose the statistics. Returns a shuffled sample of the block."""
        order = self._world.broadcast_object(lambda: self._rng.permutation(len(block)))
        sample = block.take(order[:SEARCH_ROWS])
        if self._is_update:  # Counting must leave the statistics of the initial model as they are.
            statistics = copy.deepcopy(self._encoder.statistics)
            self._encoder = replace(self._encoder, statistics=statistics)
        else:
            self._encoder = replace(
                self._encoder,
                features=[feature.fit(block) for feature in self._encoder.features],
                statistics=self._choose_statistics(sample),
                history_features=[feature.fit(block) for feature in self._encoder.history_features],
            )
        return sample

    def _choose_statistics(self, sample: pa.RecordBatch) -> list[TargetStatistic]:
        fields = [field for field in self._encoder.fields.values() if not field.pooled]
        if self._time:
            # A row counts only earlier periods. If its weekday or hour has not come round by then,
            # the network trains on counts of 0, and is later served large ones.
            days = float(np.ptp(sample[TIME].to_numpy()))
            unseen = [part for part, cycle in CYCLE_DAYS.items() if days < MIN_CYCLES * cycle]
            fields = [f for f in fields if f.column != self._time.name or f.part not in unseen]
        limit = self._settings.statistics
        # A click rate carries the bias of the slots, which a position's term is there to remove.
        if not limit or not fields or (limit == "auto" and self._encoder.positions):
            return []
        if limit == "auto":
            limit = max(MIN_AUTO_COMBINATIONS, AUTO_COMBINATIONS // len(self._targets))
        statistics = []
        for output, (rows, clicks) in enumerate(self._clicks(sample)):
            if not len(rows):
                continue
            chosen = choose_combinations(
                {field.name: field.ids(sample).to_numpy()[rows] for field in fields},
                clicks,
                limit=limit,
                binned={field.name for field in fields if field.vocabulary.bins},
                threads=self._threads,
                world=self._world,
            )
            statistics += [TargetStatistic(names, output=output) for names in chosen]
        return statistics

    def _check_sample(self, sample: pa.RecordBatch) -> list[dict[str, ColumnStrength]]:
        """Warn of leaks, and keep what later checks for drift compare with."""
        strengths = [
            column_strengths(self._encoder, sample.take(rows), clicks)
            for rows, clicks in self._clicks(sample)
        ]
        for target, own in zip(self._targets, strengths, strict=True):
            for warning in leak_warnings(own).values():
                logger.warning(f"{target.message_prefix}{warning}")
        if unmoved := fixed_position_warning(self._encoder, sample):
            logger.warning(unmoved)
        if not self._is_update:
            baseline = drift_baseline(self._encoder, sample)
            self._metadata = replace(self._metadata, drift_baseline=baseline)
        return strengths

    def _count_statistics(
        self, sample: pa.RecordBatch, shards: Sequence[Spool], held_out: Sequence[Spool]
    ) -> bool:
        """Fill the statistics. Returns whether the rows were counted in order of time."""
        starts = self._periods(sample)
        counter = StatisticsCounter(
            self._encoder, self._settings.max_values, self._threads, self._world
        )
        if self._is_update or (starts is not None and len(starts) > 1):
            if self._encoder.statistics:
                spools = [*shards, *held_out]
                self._metadata = counter.count_by_period(spools, starts, self._metadata)
            return True
        if starts is not None:
            logger.warning(f'column "{self._settings.time}" holds one time, so it orders nothing')
            self._metadata = replace(self._metadata, latest_period=float(starts[0]))
        if self._encoder.statistics:
            counter.count_at_once(shards)
        return False

    def _periods(self, sample: pa.RecordBatch) -> np.ndarray | None:
        """The days on which periods start, if there is a time column. Also sets the half-life."""
        starts = None
        half_life = self._settings.half_life
        if self._time:
            starts = period_starts(sample[TIME].to_numpy(), may_split_days=not self._is_update)
            self._metadata.check_times(starts, self._time.name)
            if half_life == "auto" and not self._is_update:
                half_life = max(MIN_HALF_LIFE, float(np.ptp(starts)) / 4)
        if half_life != "auto":
            self._metadata = replace(self._metadata, half_life=half_life)
        return starts
