"""From a raw log to a fitted encoder and an encoded dataset."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import drift_baseline
from deepcross._checks.leakage import leak_warnings
from deepcross._checks.overlap import row_hashes
from deepcross._data import Column, names
from deepcross._dataset.counting import StatisticsCounter, period_starts
from deepcross._dataset.dataset import Dataset
from deepcross._dataset.holdout import LatestHoldout, RandomHoldout
from deepcross._dataset.metadata import MIN_HALF_LIFE, TrainingMetadata
from deepcross._dataset.scan import Scanner
from deepcross._dataset.search import choose_combinations
from deepcross._dataset.spool import Spool, scatter
from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder
from deepcross._features.feature import FeatureBuilder
from deepcross._features.fields import Field, embedding_size
from deepcross._features.rows import LABEL, TIME, WEIGHT, items_of, labels_of
from deepcross._features.target_stats import TargetStatistic
from deepcross._progress import progress
from deepcross._settings import Role, Settings
from deepcross._targets.counts import ClassCounts
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.target import Target
from deepcross._targets.weights import Weighting
from deepcross._threads import Threads

MAX_SHARDS = 256
MAX_HELD_OUT_ROWS = 200_000
SEARCH_ROWS = 2**16  # The sample on which statistics are chosen and leaks are looked for.
AUTO_COMBINATIONS = 24
# Weights are rounded to this fraction. Their sums are then exact, so a fold can be subtracted from
# a statistic and added back.
WEIGHT_STEPS = 2**20

logger = logging.getLogger("deepcross")


class DatasetBuilder:
    """Fits an encoder to one log, and leaves the log's encoded rows in the folder `scratch`.

    For an update, `init_encoder` and `metadata` are those of the model to start from.
    `broadcast_object` runs a function on one worker and hands all workers its result.
    """

    def __init__(
        self,
        *,
        columns: Sequence[Column],
        settings: Settings,
        scratch: Path,
        threads: Threads,
        broadcast_object: Callable[[Callable[[], Any]], Any],
        init_encoder: Encoder | None,
        metadata: TrainingMetadata,
    ) -> None:
        self._settings = settings
        self._scratch = scratch
        self._threads = threads
        self._broadcast_object = broadcast_object
        self._is_update = init_encoder is not None
        # Each step replaces these two with a further fitted copy.
        self._encoder = init_encoder or Encoder.create(columns, settings)
        self._metadata = metadata

        by_name = {column.name: column for column in columns}
        time_name = names.match([settings.time], by_name).get(settings.time)
        self._time = by_name[time_name] if time_name else None
        self._weight_column = next((c.name for c in columns if c.role is Role.weight), "")
        self._rng = np.random.default_rng([settings.seed, 0])

    def build(self, train: LabelledLog, valid: LabelledLog | None) -> Dataset:
        """Without `valid`, some of the training rows are held out."""
        keys = Spool(self._scratch / "keys", self._encoder.layout.block_rows)
        target, counts = self._scan(train, keys, will_hold_out=valid is None)

        valid_rows = keys.sibling("valid")
        held_out_share = 0.0
        if valid:
            self._encode_validation_log(valid, valid_rows)
        else:
            held_out_share = min(self._settings.valid_fraction, MAX_HELD_OUT_ROWS / keys.rows)
        shards = self._shuffle(keys, target, counts, held_out_share, valid_rows)
        held_out = [] if valid else [valid_rows]

        self._add_embeddings(shards, held_out)
        sample = self._fit_to_sample(next(shards[0].blocks()))
        if not self._encoder.layout.width:
            raise DeepcrossError(f"{train.log.name}: no feature column varies.\nAdd one that does.")
        self._check_sample(sample)
        is_ordered = self._count_statistics(sample, shards, held_out)
        return Dataset(
            encoder=self._encoder,
            target=target,
            loss=target.loss(
                counts,
                negative_rate=self._settings.negative_rate,
                unit_weight=self._metadata.unit_weight,
            ),
            shards=shards,
            valid=valid_rows,
            metadata=self._metadata,
            trains_on_valid_last=is_ordered and not valid,
        )

    def _scanner(self, source: LabelledLog, time: Column | None) -> Scanner:
        return Scanner(
            source=source,
            feature_columns=self._encoder.columns,
            weighting=Weighting.find(source, self._weight_column, self._settings.negative_rate),
            time=time,
            threads=self._threads,
        )

    def _scan(
        self, train: LabelledLog, keys: Spool, *, will_hold_out: bool
    ) -> tuple[Target, ClassCounts]:
        """Read the training log into `keys`, and build the vocabularies."""
        max_values = self._settings.max_values
        builders = [
            FeatureBuilder(feature, max_values=max_values, decay=self._metadata.decay())
            for feature in self._encoder.features
        ]
        counts = self._scanner(train, self._time).spool_rows([b.update for b in builders], keys)
        target = train.target_after_reading()
        counts.check(train.place, will_hold_out=will_hold_out)

        self._encoder = replace(self._encoder, features=[b.finish() for b in builders])
        for column, builder in zip(self._encoder.columns, builders, strict=True):
            if builder.has_dropped_text:
                logger.info(
                    f'column "{column}": kept the {max_values:,} most frequent values '
                    "(max_values); the rest count as unknown"
                )
        self._metadata = replace(self._metadata, rows=self._metadata.rows + keys.rows)
        if not self._is_update:
            self._metadata = replace(self._metadata, unit_weight=counts.mean_weight)
        return target, counts

    def _encode(self, keys: pa.RecordBatch) -> pa.RecordBatch:
        rows = self._encoder.encode_keys(keys, self._threads)
        for name in (LABEL, TIME):
            if name in keys.schema.names:
                rows = rows.append_column(name, keys[name])
        is_weighted = WEIGHT in keys.schema.names
        if is_weighted or self._metadata.unit_weight != 1:
            weights = keys[WEIGHT].to_numpy() if is_weighted else np.ones(len(keys))
            steps = np.round(weights / self._metadata.unit_weight * WEIGHT_STEPS)
            rows = rows.append_column(WEIGHT, pa.array(steps.astype(np.float32) / WEIGHT_STEPS))
        return rows

    def _encode_validation_log(self, valid: LabelledLog, out: Spool) -> None:
        keys = out.sibling("valid-keys")
        readers = [feature.read_keys for feature in self._encoder.features]
        self._scanner(valid, time=None).spool_rows(readers, keys).check(valid.place)
        for block in keys.blocks():
            out.append(self._encode(block))
        keys.clear()

    def _shuffle(
        self, keys: Spool, target: Target, counts: ClassCounts, share: float, held_out: Spool
    ) -> list[Spool]:
        """Encode the rows. That `share` of them go to `held_out`, and the rest to random shards."""
        holdout: LatestHoldout | RandomHoldout
        if self._time and share:
            holdout = LatestHoldout(keys, share, self._rng)
        else:
            holdout = RandomHoldout(target, counts, share, self._rng)
        held_out_counts = target.counts()
        shard_count = min(math.ceil(keys.rows / keys.block_rows), MAX_SHARDS)
        shards = [keys.sibling(f"shard-{number}") for number in range(shard_count)]
        # Each shard should get some hundreds of rows at a time, since a small write is slow.
        batch_rows = min(max(2**15, 512 * shard_count), keys.block_rows)
        with progress("Encoding", keys.rows) as advance:
            for batch in keys.blocks(batch_rows):
                destinations = (self._rng.random(len(batch)) * shard_count).astype(np.int16)
                chosen = holdout.choose(batch)
                destinations[chosen] = shard_count
                held_out_counts.add(labels_of(batch)[chosen])
                scatter(self._encode(batch), destinations, [*shards, held_out], self._threads)
                advance(len(batch))
        keys.clear()
        if isinstance(holdout, LatestHoldout):
            counts.check_latest(held_out_counts)
        return [shard for shard in shards if shard.rows]

    def _add_embeddings(self, shards: Sequence[Spool], held_out: Sequence[Spool]) -> None:
        """Give an embedding to each value that has `min_count` rows outside the held-out ones."""
        fields = self._encoder.fields
        counts = {name: field.vocabulary.counts.copy() for name, field in fields.items()}
        for spool in held_out:
            for block in spool.blocks():
                for name, field in fields.items():
                    ids = items_of(field.ids(block))
                    counts[name] -= np.bincount(ids, minlength=len(counts[name]))
        rows = sum(shard.rows for shard in shards)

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
        sample = block.take(self._rng.permutation(len(block))[:SEARCH_ROWS])
        if self._is_update:  # Counting must leave the statistics of the initial model as they are.
            statistics = copy.deepcopy(self._encoder.statistics)
            self._encoder = replace(self._encoder, statistics=statistics)
        else:
            features = [feature.fit(block) for feature in self._encoder.features]
            self._encoder = Encoder(features, self._choose_statistics(sample))
        return sample

    def _choose_statistics(self, sample: pa.RecordBatch) -> list[TargetStatistic]:
        fields = [field for field in self._encoder.fields.values() if not field.pooled]
        limit = self._settings.statistics
        if not limit or not fields:
            return []
        choose = partial(
            choose_combinations,
            {field.name: field.ids(sample).to_numpy() for field in fields},
            labels_of(sample),
            limit=AUTO_COMBINATIONS if limit == "auto" else limit,
            binned={field.name for field in fields if field.vocabulary.bins},
            threads=self._threads,
        )
        # One worker chooses for all, since rounding could lead two machines to differ.
        return [TargetStatistic(combination) for combination in self._broadcast_object(choose)]

    def _check_sample(self, sample: pa.RecordBatch) -> None:
        """Warn of leaks, and keep what later checks for drift and overlap compare with."""
        for warning in leak_warnings(self._encoder, sample):
            logger.warning(warning)
        self._metadata = replace(
            self._metadata,
            drift_baseline=drift_baseline(self._encoder, sample),
            row_hashes=row_hashes(self._encoder, sample),
        )

    def _count_statistics(
        self, sample: pa.RecordBatch, shards: Sequence[Spool], held_out: Sequence[Spool]
    ) -> bool:
        """Fill the statistics. Returns whether the rows were counted in order of time."""
        starts = self._periods(sample)
        counter = StatisticsCounter(self._encoder, self._settings.max_values, self._threads)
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
