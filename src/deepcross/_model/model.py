"""Everything needed to score raw rows."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import DriftMonitor
from deepcross._data import Batch, Column, Log, column_named, column_with_role, names
from deepcross._data.values.times import DAY
from deepcross._dataset.events import Events, ScoringMeasures
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.scan import with_outputs
from deepcross._dialect import Dialect
from deepcross._features.encoder import Encoder
from deepcross._features.rows import IMPRESSIONS, LABEL, POSITION
from deepcross._joins import parse_joins
from deepcross._model.member import Member, mean_outputs
from deepcross._progress import progress
from deepcross._settings import Role, Settings
from deepcross._tables.fresh import refreshed, replacements
from deepcross._tables.joined import columns_to_read, joined
from deepcross._tables.matches import Matches
from deepcross._tables.table import Table
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.target import AnyMetrics, Target
from deepcross._targets.targets import Targets
from deepcross._threads import Threads, cores, limit_library_threads

Rows = TypeVar("Rows", bound=Log | LabelledLog)
Validation = dict[str, AnyMetrics]  # The figures on the validation rows, by each output's column.

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class ValidationResult:
    """The metrics on the validation rows at one point in training. Users see these names.

    Unless there is only one label, `log_loss` is `Targets.mean_loss`, and `auc` the first label's.
    """

    epoch: float
    log_loss: float
    auc: float | None


@dataclass(frozen=True, kw_only=True)
class Model:
    targets: Targets
    columns: list[Column]  # All of the training log's, whether or not they are features.
    settings: Settings
    encoder: Encoder
    tables: Sequence[Table] = ()
    members: list[Member]
    validations: Validation
    validation_loss: float  # As in `history`.
    history: list[ValidationResult]
    metadata: TrainingMetadata

    @property
    def target(self) -> Target:
        """The first output."""
        return self.targets[0]

    @property
    def validation(self) -> AnyMetrics:
        return self.validations[self.target.column]

    def labelled(self, log: Log) -> LabelledLog:
        """A log that holds all of the model's outputs."""
        return LabelledLog(log, self.target, others=self.targets[1:])

    def threads(self) -> Threads:
        """A pool to score on. The setting may have been chosen for a larger machine."""
        wanted = self.settings.threads
        return Threads(cores() if wanted == "auto" else min(wanted, cores()))

    def joined(self, source: Rows) -> Rows:
        """The rows with the columns of this model's side tables."""
        if isinstance(source, LabelledLog):
            return cast(Rows, replace(source, log=joined(source.log, self.tables)))
        return cast(Rows, joined(source, self.tables))

    def with_tables(self, joins: Iterable[Any] | None, dialect: Dialect) -> "Model":
        """The model with fresher copies of some side tables, given as for the setting `join`."""
        files = replacements(self.tables, parse_joins(() if joins is None else joins), dialect)
        return replace(self, tables=refreshed(self.tables, files))

    def column_in(self, log: Log, role: Role) -> str:
        """The model's column of that role if this log has it, and otherwise an empty name."""
        name = column_with_role(self.columns, role)
        return name if name and names.match([name], log.columns) else ""

    def labelled_columns(self, log: Log) -> list[str]:
        """What it reads of labelled rows: the features or their keys, any time and position."""
        columns = columns_to_read(self.tables, self.encoder.columns, log.unjoined.columns)
        time = column_named(self.columns, self.settings.time)
        optional = [time.name if time else "", self.column_in(log, Role.position)]
        return [
            *columns,
            *(name for name in optional if name and names.is_among(name, log.columns)),
        ]

    def encoded(
        self,
        source: Log | LabelledLog,
        other_columns: Sequence[str] = (),
        events: Events | None = None,
    ) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        """Yield each raw batch, with `other_columns` too, and its encoded rows and any labels.

        After the last batch it reports unknown keys and values, and warns of drift.
        """
        source, own = self.joined(source), self.encoder.columns
        if isinstance(source, LabelledLog):
            own += self.labelled_columns(source.log)
        columns = list(dict.fromkeys([*own, *other_columns]))
        matches = [Matches(table) for table in self.tables if set(table.cells) & set(columns)]
        threads = self.threads()
        monitor = DriftMonitor(self.encoder)
        measures = self.replayed(source, events)
        with progress("Scoring") as advance:
            for batch, labels, counts, outputs in _batches(source, columns):
                rows = self.encode(batch, labels, threads, measures)
                if isinstance(source, LabelledLog):
                    rows = with_outputs(rows, source.targets, outputs)
                if counts is not None:
                    rows = rows.append_column(IMPRESSIONS, pa.array(counts))
                monitor.add(rows)
                for count in matches:
                    count.add(batch)
                yield batch, rows
                advance(len(batch))
        for count in matches:
            count.report()
        self._report_drift(monitor)

    def replayed(self, source: Log | LabelledLog, events: Events | None) -> ScoringMeasures | None:
        """The history of the source's rows, for `encode`, if there are counters and events."""
        if not (history := self.encoder.history):
            return None
        if events is None:
            logger.info("the model counts recent clicks, and scores better if given --events")
            return None
        group = self.column_in(source if isinstance(source, Log) else source.log, Role.group)
        columns = [*history.spec.columns, group] if group else history.spec.columns
        batches = (batch for batch, *_ in _batches(self.joined(source), columns))
        events = [self.joined(file) for file in events]
        return ScoringMeasures(history, events, batches, group=group, threads=self.threads())

    def encode(
        self,
        batch: Batch,
        labels: np.ndarray | None,
        threads: Threads,
        measures: ScoringMeasures | None = None,
    ) -> pa.RecordBatch:
        """The encoded rows of a raw batch.

        With `labels`, they have those and their row keys, and any positions that the batch has.
        """
        rows = self._encode_columns(batch, labels, threads)
        return self.encoder.with_history(rows, measures.take(len(rows)) if measures else None)

    def _encode_columns(
        self, batch: Batch, labels: np.ndarray | None, threads: Threads
    ) -> pa.RecordBatch:
        if labels is None:
            return self.encoder.encode(batch, threads)
        days, time = None, column_named(self.columns, self.settings.time)
        if time and names.match([time.name], batch.columns):
            days = batch.times(time.name, time.form).instant / DAY
        rows = self.encoder.encode_with_row_keys(batch, days, threads)
        positions = self.encoder.positions
        if positions and names.is_among(positions.column, batch.columns):
            rows = rows.append_column(POSITION, positions.read(batch))
        return rows.append_column(LABEL, pa.array(labels))

    def outputs(self, rows: pa.RecordBatch) -> np.ndarray:
        """The ensemble's outputs for encoded rows, before calibration, a column to each.

        They are for the rows' own positions if those have any, and otherwise for the common one.
        """
        threads = self.threads()
        step = self.encoder.layout.block_rows
        blocks = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate(
            [mean_outputs(self.members, self.encoder, b, threads) for b in blocks]
        )

    def logits(self, rows: pa.RecordBatch) -> np.ndarray:
        """The calibrated `outputs`."""
        return self.targets.logits(self.outputs(rows))

    def predict(self, rows: pa.RecordBatch) -> np.ndarray:
        """The probabilities and means for encoded rows, a column to each output."""
        return self.targets.predict(self.outputs(rows))

    def scores(
        self, log: Log, other_columns: Sequence[str] = (), events: Events | None = None
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield each raw batch of a log, with its scores."""
        with limit_library_threads(self.settings.threads):
            for batch, rows in self.encoded(log, other_columns, events):
                yield batch, self.predict(rows)

    def _report_drift(self, monitor: DriftMonitor) -> None:
        unknown = [
            f"{column} {100 * shares['unknown']:.3g}%"
            for column, shares in monitor.shares().items()
            if shares["unknown"]
        ]
        if unknown:
            logger.info(f"rows with a value that training never saw: {', '.join(unknown)}")
        for warning in monitor.warnings(self.metadata.drift_baseline):
            logger.warning(warning)


def _batches(
    source: Log | LabelledLog, columns: Sequence[str]
) -> Iterable[tuple[Batch, np.ndarray | None, np.ndarray | None, np.ndarray | None]]:
    """Each batch, with whatever it has of the rest of a `LabelledBatch`."""
    if isinstance(source, LabelledLog):
        return source.batches(columns)
    return ((batch, None, None, None) for batch in source.batches(columns))
