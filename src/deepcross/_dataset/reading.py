"""Read the raw logs of a job into spools of keys, which are ready to be split and encoded."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import DriftMonitor
from deepcross._checks.overlap import OverlapCheck
from deepcross._checks.row_sample import KeyedRows, RowSample
from deepcross._data import Column, column_named, column_with_role, names
from deepcross._dataset import updates
from deepcross._dataset.holdout import choose_holdout
from deepcross._dataset.metadata import RunRecord, TrainingMetadata
from deepcross._dataset.recurrence import NON_RECURRING, non_recurring_columns
from deepcross._dataset.resampling import Resampler
from deepcross._dataset.scan import ReadKeys, Scanner
from deepcross._dataset.spool import Spool
from deepcross._dataset.training_history import TrainingReplay
from deepcross._dataset.twins import Twins, twin_keys
from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder
from deepcross._features.feature import FeatureBuilder
from deepcross._features.fields import count_ids
from deepcross._features.history import spec as history_spec
from deepcross._features.kinds.vector import KnownVectors
from deepcross._features.layout import BLOCK_ROWS
from deepcross._features.positions import Positions
from deepcross._features.rows import OUTPUTS, labels_of
from deepcross._settings import Role, Settings
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.weights import Weighting
from deepcross._threads import Threads
from deepcross._world import World

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a run starts. A first training has no encoder and no parent."""

    encoder: Encoder | None = None
    metadata: TrainingMetadata
    parent: str | None = None  # See `RunRecord`.
    file_digests: tuple[str, ...] = ()  # Of this run's files.


class LogReader:
    """`read` leaves its results in `columns`, `encoder`, `metadata` and any `replay`.

    Each worker reads its own share of a log. Their summaries are merged, so all get those results.
    """

    def __init__(
        self,
        *,
        columns: Sequence[Column],
        settings: Settings,
        origin: Origin,
        known_vectors: Mapping[str, KnownVectors],
        positions: Positions | None,
        scratch: Path,
        threads: Threads,
        world: World,
    ) -> None:
        self.columns = list(columns)
        encoder = origin.encoder or replace(Encoder.create(columns, settings), positions=positions)
        self.encoder = self._initial_encoder = encoder.with_known_vectors(known_vectors)
        self.metadata = origin.metadata
        self._settings = settings
        self._origin = origin
        self.is_update = origin.encoder is not None
        self._scratch = scratch
        self._threads = threads
        self.world = world

        self.time = column_named(columns, settings.time)
        self.group = column_with_role(columns, Role.group)
        self._weight_column = column_with_role(columns, Role.weight)
        self.replay = None
        if history := self.encoder.history:
            self.replay = TrainingReplay(history, Spool(scratch / "events", BLOCK_ROWS), threads)

    def read(
        self, train: LabelledLog, valid: LabelledLog | None
    ) -> tuple[Resampler, Resampler | None]:
        """The training rows, and any validation rows. Raises `NothingNew` for a needless update."""
        rows = self._read_training_log(train, will_hold_out=valid is None)
        valid_rows = self._read_validation_log(valid) if valid else None
        if not self.is_update:
            self._leave_out_non_recurring(rows, valid_rows)

        twins = Twins.count(rows.keys, self.encoder)
        impression_weight = self._impression_weight(train, rows, twins)
        if impression_weight is None and train.targets.is_one_label:
            rows.merge_copies(twins)

        def keyed(block: pa.RecordBatch) -> KeyedRows:
            counts = rows.impressions(block, impression_weight) if impression_weight else None
            return KeyedRows(self.encoder.row_keys(block), labels_of(block), counts)

        run = self._run_record(train, rows)
        new_keys = rows.original
        if self.is_update:
            if not self._settings.allow_seen and self._drop_seen_rows(rows, keyed, run):
                _check_classes(train, rows, will_hold_out=valid is None)
                run, new_keys = self._run_record(train, rows), rows.keys
            if self.metadata.runs and train.targets.starts_with_label:
                updates.warn_of_changes(run, rows.counts, self.metadata.runs[-1])
            self._warn_of_drift(rows, self._initial_encoder)
        if valid and valid_rows and not impression_weight:
            self._warn_of_overlap(rows.keys, valid_rows.original, valid.log.name)
        if self.replay:
            self.replay.add_training_events(new_keys)
        is_sampled = rows.keys is twins.keys and not (self.group or impression_weight)
        seen = twins.sample
        if not is_sampled:
            seen = RowSample.of(map(keyed, rows.keys.blocks()), self.world)

        self._resample(rows, twins, impression_weight, train.log.name)
        click_weight = impression_weight or rows.counts.click_weight
        self.metadata = replace(
            self.metadata.for_weights(rows.counts, click_weight),
            rows=self.metadata.rows + run.rows,
            file_digests=self.metadata.file_digests + run.file_digests,
            runs=(*self.metadata.runs, run),
            seen=self.metadata.seen.merged(seen),
            version_1_hashes="",
            impression_weight=None if train.impressions else impression_weight,
        )
        return rows, valid_rows

    def _resample(
        self, rows: Resampler, twins: Twins, impression_weight: float | None, name: str
    ) -> None:
        rows.even_out(impression_weight)
        if self.group:
            rows.separate_ungrouped_rows()
        elif OUTPUTS in rows.keys.columns and twins.copies() > 1:
            # They may differ in a number or in a further output, so they cannot be merged.
            logger.info(f"{name}: rows repeat, so equal ones are never split for validation")
            rows.give_groups(partial(twin_keys, self.encoder))
        if not impression_weight and twins.are_repeated_clicks():
            logger.warning(
                f"{name}: equal rows pair a click with a non-click, as when a click is logged as a "
                "second row. Each pair is kept together, but its impression counts twice. For true "
                "click rates, give one row to an impression."
            )
            if not self.group:
                rows.give_groups(partial(twin_keys, self.encoder))
        _unite_history_groups(rows)
        if rows.keys is not rows.original:
            self._recount(rows)
            rows.original.clear()

    def _read_training_log(self, train: LabelledLog, *, will_hold_out: bool) -> Resampler:
        """Scan the log, and build the vocabularies."""
        max_values = self._settings.max_values
        builders = [
            FeatureBuilder(
                feature, max_values=max_values, decay=self.metadata.decay(), world=self.world
            )
            for feature in self.encoder.features
        ]
        rows = self._scan(train, [b.update for b in builders], is_training=True)
        _check_classes(train, rows, will_hold_out=will_hold_out)
        self.encoder = replace(self.encoder, features=[b.finish() for b in builders])
        for column, builder in zip(self.encoder.columns, builders, strict=True):
            if builder.has_dropped_text:
                logger.info(
                    f'column "{column}": kept the {max_values:,} most frequent values '
                    "(max_values); the rest count as unknown"
                )
        return rows

    def _read_validation_log(self, valid: LabelledLog) -> Resampler:
        readers = [feature.read_keys for feature in self.encoder.features]
        rows = self._scan(valid, readers, is_training=False)
        if valid.targets.starts_with_label:
            rows.counts.check(valid.place)
        rows.even_out(self._impression_weight(valid, rows))
        _unite_history_groups(rows)
        return rows

    def _impression_weight(
        self, source: LabelledLog, rows: Resampler, twins: Twins | None = None
    ) -> float | None:
        """The weight of one click, if the rows are the halves of totals.

        Without `twins`, they are counted here, and only if the weights call for it.
        """
        if source.impressions:
            return 1.0
        if not (self._weight_column and source.targets.is_one_label):
            return None
        twins = twins or Twins.count(rows.keys, self.encoder)
        return rows.common_weight() if twins.are_opposite() else None

    def _scan(
        self,
        source: LabelledLog,
        readers: Sequence[ReadKeys],
        *,
        is_training: bool,
    ) -> Resampler:
        name = "keys" if is_training else "valid-keys"
        keys = Spool(self._scratch / name, self.encoder.layout.block_rows, self.world)
        weighting = Weighting.find(source, self._weight_column, self._settings.negative_rate)
        scanner = Scanner(
            source=source,
            feature_columns=self.encoder.columns,
            weighting=weighting,
            negative_rate=self._settings.negative_rate,
            time=self.time if is_training else None,
            group=self.group if is_training else "",
            positions=self.encoder.positions,
            history=self.encoder.history.spec if self.encoder.history else None,
            history_group=self.group if names.is_among(self.group, source.log.columns) else "",
            threads=self._threads,
        )
        counts = scanner.spool_rows(readers, keys)
        return Resampler(
            keys,
            counts,
            negative_weight=weighting.negative_weight,
            name=source.log.name,
            seed=self._settings.seed,
            threads=self._threads,
        )

    def _leave_out_non_recurring(self, rows: Resampler, valid_rows: Resampler | None) -> None:
        """Judge by the validation rows, unless they are a plain random sample."""
        if valid_rows:
            later_keys = valid_rows.original.blocks()
        elif self.time or self.group:
            holdout = choose_holdout(rows, self._settings, np.random.default_rng(0))
            later_keys = (block.take(holdout.choose(block)) for block in rows.keys.blocks())
        else:
            return
        found = non_recurring_columns(
            self.encoder, later_keys, self.world, were_counted=not valid_rows
        )
        left_out = set(found) - set(names.match(self._settings.features, found).values())
        features = [f for f in self.encoder.features if f.column not in left_out]
        if not left_out or not features:
            return
        self.encoder = replace(self.encoder, features=features)
        for number, column in enumerate(self.columns):
            if column.name in left_out:
                self.columns[number] = Column(column.name, Role.ignored, NON_RECURRING)
                logger.info(f'leaving out column "{column.name}": {NON_RECURRING}')

    def _run_record(self, train: LabelledLog, rows: Resampler) -> RunRecord:
        return RunRecord(
            parent=self._origin.parent,
            source=Path(train.log.name).name,
            file_digests=self._origin.file_digests,
            content_digest=updates.content_digest(rows.keys, self.encoder),
            rows=rows.total_rows,
            click_rate=rows.counts.click_rate,
            time_range=updates.time_range(rows.keys) if self.time else None,
        )

    def _drop_seen_rows(self, rows: Resampler, keyed: updates.KeyRows, run: RunRecord) -> bool:
        """Returns whether it found any."""
        unseen = updates.unseen_rows(rows.keys, keyed, self.metadata, run)
        if unseen is None:
            return False
        rows.replace(unseen)
        if dropped := run.rows - rows.total_rows:
            logger.warning(
                f"skipping {dropped:,} of the {run.rows:,} rows of {run.source}: the model has "
                "already been trained on them. To train on them again, give --allow-seen."
            )
        if not rows.total_rows:
            raise updates.NothingNew
        return True

    def _warn_of_drift(self, rows: Resampler, previous: Encoder) -> None:
        """The shares that these rows have in the previous encoder are the next run's baseline."""
        monitor = DriftMonitor(previous)
        for block in rows.keys.blocks():
            monitor.add(previous.encode_keys(block, self._threads))
        monitor.merge(self.world)
        for warning in monitor.warnings(self.metadata.drift_baseline, is_update=True):
            logger.warning(warning)
        self.metadata = replace(self.metadata, drift_baseline=monitor.shares())

    def _warn_of_overlap(self, keys: Spool, valid_keys: Spool, name: str) -> None:
        def keyed(block: pa.RecordBatch) -> KeyedRows:
            features = block.select(self.encoder.key_columns)  # Validation rows have no times.
            return KeyedRows(self.encoder.row_keys(features), labels_of(block))

        check = OverlapCheck(RowSample.of(map(keyed, keys.blocks()), self.world))
        for block in valid_keys.blocks():
            check.add(keyed(block))
        check.merge(self.world)
        if check.share:
            logger.warning(
                f"{name}: about {check.share:.0%} of these validation rows are training rows too, "
                "so the model will overfit and its figures flatter it. Give other rows, or leave "
                "out --valid."
            )

    def _recount(self, rows: Resampler) -> None:
        """Give the vocabularies the counts of the resampled rows, in place of the original ones."""
        fields = self.encoder.fields.values()
        added, removed = (count_ids(fields, keys.blocks()) for keys in (rows.keys, rows.original))
        changes = {field: self.world.sum(added[field] - removed[field]) for field in fields}
        self.encoder = self.encoder.map_fields(
            lambda f: replace(f, vocabulary=f.vocabulary.recounted(changes[f]))
        )


def _unite_history_groups(rows: Resampler) -> None:
    """The rows of a group share one cutoff, so one worker must replay them all."""
    if history_spec.GROUP in rows.keys.columns:
        rows.bring_together(lambda block: block[history_spec.GROUP].to_numpy())


def _check_classes(source: LabelledLog, rows: Resampler, *, will_hold_out: bool) -> None:
    if source.targets.starts_with_label:
        rows.counts.check(source.place, will_hold_out=will_hold_out)
    elif not rows.counts.weights.any() or rows.total_rows < 2 + will_hold_out:
        raise DeepcrossError(f"{source.place}: too few rows have a weight.\nGive more rows.")
