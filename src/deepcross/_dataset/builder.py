"""From a raw log to a fitted encoder and an encoded dataset."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import usual_shares
from deepcross._checks.leakage import leak_warnings
from deepcross._checks.overlap import marks_of
from deepcross._data import Column, names
from deepcross._dataset.counting import Counting, period_starts
from deepcross._dataset.dataset import BLOCK_ROWS, Dataset
from deepcross._dataset.holdout import LatestRows, RandomRows
from deepcross._dataset.labelled import LabelledLog, Weighting
from deepcross._dataset.metadata import MIN_HALF_LIFE, TrainingMetadata
from deepcross._dataset.scan import Classes, Scanner
from deepcross._dataset.search import choose_combinations
from deepcross._dataset.spool import Spool, scatter
from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder, encode_keys
from deepcross._features.fields import Field, embedding_size
from deepcross._features.numbers import NumberScale
from deepcross._features.rows import IDS, NUMBERS, TIME, WEIGHT, items_of, labels_of
from deepcross._features.sources import sources_of
from deepcross._features.target_stats import TargetStatistic
from deepcross._features.vocabulary import Vocabulary
from deepcross._progress import progress
from deepcross._settings import Role, Settings
from deepcross._threads import Threads

MAX_SHARDS = 256
MAX_HELD_OUT = 200_000
SEARCH_ROWS = 2**16
COMBINATIONS = 24
WEIGHT_STEPS = 2**20  # Sums of such weights are exact, so a fold can be taken out and put back.

logger = logging.getLogger("deepcross")

Vocabularies = dict[str, Vocabulary]


@dataclass
class DatasetBuilder:
    """Reads a log once, and leaves its encoded rows in `scratch`.

    `older` is the encoder of a model to go on from, and `experience` is that model's. `agree` gives
    all workers one result of a choice that rounding could sway.
    """

    columns: Sequence[Column]
    settings: Settings
    scratch: Path
    threads: Threads
    agree: Callable[[Callable[[], Any]], Any]
    older: Encoder | None = None
    metadata: TrainingMetadata = field(default_factory=TrainingMetadata)

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng([self.settings.seed, 0])
        self._sources = sources_of(self.columns)
        columns = {column.name: column for column in self.columns}
        spellings = names.match([self.settings.time], columns)
        self._time = next((columns[name] for name in spellings.values()), None)
        self._older_fields = {f.name: f for f in self.older.fields} if self.older else {}

    def run(self, train: LabelledLog, valid: LabelledLog | None) -> Dataset:
        keys, valid_rows = Spool(self.scratch / "keys"), Spool(self.scratch / "valid")
        vocabularies, classes = self._scan(train, keys, least=1 if valid else 2)
        if valid:
            self._encode_given(valid, vocabularies, valid_rows)
        share = 0 if valid else min(self.settings.valid_fraction, MAX_HELD_OUT / keys.rows)
        shards, counts = self._shuffle(keys, vocabularies, classes, share, valid_rows)

        sample = next(shards[0].batches(BLOCK_ROWS))
        encoder = Encoder(self._fields(vocabularies, counts, shards), self._scales(sample), [])
        sample = sample.take(self._rng.permutation(len(sample))[:SEARCH_ROWS])
        encoder.statistics = self._statistics(encoder, sample)
        if not encoder.width:
            raise DeepcrossError(f"{train.log.name}: no feature column varies.\nAdd one that does.")
        for warning in leak_warnings(encoder, sample):
            logger.warning(warning)
        self._remember(usual=usual_shares(encoder, sample), marks=marks_of(encoder, sample))

        is_in_order = self._count(encoder, sample, shards, [] if valid else [valid_rows])
        sums = classes.weights / self.metadata.mean_weight / classes.rows.sum()
        rate = self.settings.negative_rate
        return Dataset(
            *(encoder, shards, valid_rows),
            base_rate=float(sums[1] / sums.sum()),
            loss_weights=np.array([rate, 1]) / (rate * sums[0] + sums[1]),
            metadata=self.metadata,
            folds_in=is_in_order and not valid,
        )

    def _remember(self, **changes: Any) -> None:
        self.metadata = replace(self.metadata, **changes)

    def _scanner(self, log: LabelledLog) -> Scanner:
        weight = next((c.name for c in self.columns if c.role is Role.weight), "")
        weighting = Weighting.find(log, weight, self.settings.negative_rate)
        return Scanner(self._sources, weighting, self._time, self.threads)

    def _scan(self, train: LabelledLog, keys: Spool, least: int) -> tuple[Vocabularies, Classes]:
        fading, settings = self.metadata.fading(), self.settings
        known = {name: f.vocabulary.faded(fading) for name, f in self._older_fields.items()}
        vocabularies, classes = self._scanner(train).learn(train, keys, settings.max_values, known)
        classes.check(train, least)
        if settings.numbers == "log":
            numbers = {source.name for source in self._sources if source.role is Role.numeric}
            vocabularies = {name: v for name, v in vocabularies.items() if name not in numbers}
        if not self.older:
            self._remember(mean_weight=float(classes.weights.sum() / keys.rows))
        self._remember(rows=self.metadata.rows + keys.rows)
        return vocabularies, classes

    def _encode(self, keys: pa.RecordBatch, vocabularies: Vocabularies) -> pa.RecordBatch:
        rows = encode_keys(keys, self._sources, vocabularies, self.threads)
        unit = self.metadata.mean_weight
        if WEIGHT in keys.schema.names or unit != 1:
            weights = keys[WEIGHT].to_numpy() if WEIGHT in keys.schema.names else np.ones(len(keys))
            steps = np.round(weights / unit * WEIGHT_STEPS).astype(np.float32)
            rows = rows.append_column(WEIGHT, pa.array(steps / WEIGHT_STEPS))
        return rows

    def _encode_given(self, valid: LabelledLog, vocabularies: Vocabularies, out: Spool) -> None:
        keys = Spool(self.scratch / "valid-keys")
        replace(self._scanner(valid), time=None).park(valid, keys).check(valid, least=1)
        for batch in keys.batches(BLOCK_ROWS):
            out.append(self._encode(batch, vocabularies))
        keys.clear()

    def _shuffle(
        self, keys: Spool, vocabularies: Vocabularies, classes: Classes, share: float, held: Spool
    ) -> tuple[list[Spool], dict[str, np.ndarray]]:
        """Send each row to a random shard or to `held`. Give the counts without the held rows."""
        holdout: LatestRows | RandomRows
        if self._time and share:
            holdout = LatestRows(keys, share, self._rng)
        else:
            holdout = RandomRows(classes.rows, share, self._rng)
        count = min(math.ceil(keys.rows / BLOCK_ROWS), MAX_SHARDS)
        shards = [Spool(self.scratch / f"shard-{number}") for number in range(count)]
        with progress("Encoding", keys.rows) as advance:
            for batch in keys.batches(max(2**15, 512 * count)):
                places = (self._rng.random(len(batch)) * count).astype(np.int16)
                places[holdout.choose(batch)] = count
                scatter(self._encode(batch, vocabularies), places, [*shards, held], self.threads)
                advance(len(batch))
        keys.clear()
        if isinstance(holdout, LatestRows):
            holdout.check(classes.rows)
        counts = {name: vocabulary.counts.copy() for name, vocabulary in vocabularies.items()}
        for batch in held.batches(BLOCK_ROWS) if share else ():
            for name, own in counts.items():
                own -= np.bincount(items_of(batch[IDS(name)]), minlength=len(own))
        return [shard for shard in shards if shard.rows], counts

    def _fields(
        self, vocabularies: Vocabularies, counts: dict[str, np.ndarray], shards: list[Spool]
    ) -> list[Field]:
        if self.older:
            older, settings = self._older_fields.items(), self.settings
            return [f.grown(vocabularies[name], counts[name], settings) for name, f in older]
        sources = (source for source in self._sources if source.name in vocabularies)
        fields, rows = [], sum(shard.rows for shard in shards)
        for source in sorted(sources, key=lambda source: source.role is Role.multi):
            own = counts[source.name]
            fields.append(new := Field.first(source, vocabularies[source.name], own, self.settings))
            uses = max(rows, int(own.sum()))  # A list has several to a row.
            new.size = embedding_size(self.settings, new.num_embeddings, uses, len(vocabularies))
        return fields

    def _scales(self, sample: pa.RecordBatch) -> list[NumberScale]:
        if self.older:
            return self.older.scales
        is_log = self.settings.numbers == "log"
        numbers = [source.name for source in self._sources if source.role is Role.numeric]
        scales = [
            NumberScale.fit(n, sample[NUMBERS(n)].to_numpy(), logarithmic=is_log) for n in numbers
        ]
        for name in (scale.column for scale in scales if not scale.width):
            logger.info(
                f'column "{name}" is constant in {len(sample):,} rows, so its size is unused'
            )
        return scales

    def _statistics(self, encoder: Encoder, sample: pa.RecordBatch) -> list[TargetStatistic]:
        if self.older:
            return copy.deepcopy(self.older.statistics)
        singles = [field.name for field in encoder.fields if field.role is not Role.multi]
        if not self.settings.statistics or not singles:
            return []
        most = COMBINATIONS if self.settings.statistics == "auto" else self.settings.statistics
        ids = {name: sample[IDS(name)].to_numpy() for name in singles}
        continuous = {field.name for field in encoder.fields if field.vocabulary.ranges}
        chosen = self.agree(
            lambda: choose_combinations(ids, labels_of(sample), most, self.threads, continuous)
        )
        return list(map(TargetStatistic, chosen))

    def _count(
        self, encoder: Encoder, sample: pa.RecordBatch, shards: list[Spool], held: list[Spool]
    ) -> bool:
        """Fill the statistics, and tell whether the rows are taken to come in an order."""
        starts, half_life = None, self.settings.half_life
        if self._time:
            starts = period_starts(sample[TIME].to_numpy(), may_split_days=not self.older)
            self.metadata.check_times(starts, self._time.name)
            if half_life == "auto" and not self.older:
                half_life = max(MIN_HALF_LIFE, float(np.ptp(starts)) / 4)
        if half_life != "auto":
            self._remember(half_life=half_life)
        counting = Counting(encoder, self.settings.max_values, self.threads)
        if self.older or (starts is not None and len(starts) > 1):
            if encoder.statistics:
                self.metadata = counting.by_period([*shards, *held], starts, self.metadata)
            return True
        if starts is not None:
            logger.warning(f'column "{self.settings.time}" holds one time, so it orders nothing')
            self._remember(latest=float(starts[0]))
        if encoder.statistics:
            counting.at_once(shards)
        return False
