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
from deepcross._dialect import Dialect
from deepcross._features.encoder import Encoder
from deepcross._features.rows import IMPRESSIONS, LABEL
from deepcross._joins import parse_joins
from deepcross._metrics import Metrics
from deepcross._model.member import Member, mean_outputs
from deepcross._progress import progress
from deepcross._settings import Role, Settings
from deepcross._tables.fresh import refreshed, replacements
from deepcross._tables.joined import columns_to_read, joined
from deepcross._tables.matches import Matches
from deepcross._tables.table import Table
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.target import Target
from deepcross._threads import Threads, cores, limit_library_threads

Rows = TypeVar("Rows", bound=Log | LabelledLog)

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class ValidationResult:
    """The metrics on the validation rows at one point in training. Users see these names."""

    epoch: float
    log_loss: float
    auc: float | None


@dataclass(frozen=True, kw_only=True)
class Model:
    target: Target
    columns: list[Column]  # All of the training log's, whether or not they are features.
    settings: Settings
    encoder: Encoder
    tables: Sequence[Table] = ()
    members: list[Member]
    validation: Metrics
    history: list[ValidationResult]
    metadata: TrainingMetadata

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
        """What it reads of labelled rows: the features or their keys, and any time."""
        columns = columns_to_read(self.tables, self.encoder.columns, log.unjoined.columns)
        time = column_named(self.columns, self.settings.time)
        return [*columns, time.name] if time and names.is_among(time.name, log.columns) else columns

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
            for batch, labels, counts in _batches(source, columns):
                rows = self.encode(batch, labels, threads, measures)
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
        batches = (batch for batch, _, _ in _batches(self.joined(source), columns))
        events = [self.joined(file) for file in events]
        return ScoringMeasures(history, events, batches, group=group, threads=self.threads())

    def encode(
        self,
        batch: Batch,
        labels: np.ndarray | None,
        threads: Threads,
        measures: ScoringMeasures | None = None,
    ) -> pa.RecordBatch:
        """The encoded rows of a raw batch. With `labels`, they have those and their row keys."""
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
        return rows.append_column(LABEL, pa.array(labels))

    def outputs(self, rows: pa.RecordBatch) -> np.ndarray:
        """The ensemble's output for encoded rows, before calibration."""
        threads = self.threads()
        step = self.encoder.layout.block_rows
        blocks = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate(
            [mean_outputs(self.members, self.encoder, b, threads) for b in blocks]
        )

    def logits(self, rows: pa.RecordBatch) -> np.ndarray:
        """The calibrated logits of encoded rows."""
        return self.target.logits(self.outputs(rows))

    def predict(self, rows: pa.RecordBatch) -> np.ndarray:
        """The scores of encoded rows."""
        return self.target.predict(self.outputs(rows))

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
) -> Iterable[tuple[Batch, np.ndarray | None, np.ndarray | None]]:
    """Each batch, with any labels, and with any counts of the halves of totals."""
    if isinstance(source, LabelledLog):
        return source.batches(columns)
    return ((batch, None, None) for batch in source.batches(columns))
