"""Everything needed to score raw rows."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import DriftMonitor
from deepcross._data import Batch, Column, Log
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._features.encoder import Encoder
from deepcross._features.rows import LABEL
from deepcross._metrics import Metrics
from deepcross._model.member import Member, mean_outputs
from deepcross._progress import progress
from deepcross._settings import Settings
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.target import Target
from deepcross._threads import Threads, cores, limit_library_threads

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
    members: list[Member]
    validation: Metrics
    history: list[ValidationResult]
    metadata: TrainingMetadata

    def threads(self) -> Threads:
        """A pool to score on. The setting may have been chosen for a larger machine."""
        wanted = self.settings.threads
        return Threads(cores() if wanted == "auto" else min(wanted, cores()))

    def encoded(
        self, source: Log | LabelledLog, other_columns: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        """Yield each raw batch, with `other_columns` too, and its encoded rows and any labels.

        After the last batch it reports unknown values, and warns of drift.
        """
        columns = list(dict.fromkeys([*self.encoder.columns, *other_columns]))
        batches: Iterable[tuple[Batch, np.ndarray | None]]
        if isinstance(source, LabelledLog):
            batches = source.batches(columns)
        else:
            batches = ((batch, None) for batch in source.batches(columns))
        threads = Threads()
        monitor = DriftMonitor(self.encoder)
        with progress("Scoring") as advance:
            for batch, labels in batches:
                rows = self.encoder.encode(batch, threads)
                monitor.add(rows)
                yield batch, rows if labels is None else rows.append_column(LABEL, pa.array(labels))
                advance(len(batch))
        self._report_drift(monitor)

    def outputs(self, rows: pa.RecordBatch) -> np.ndarray:
        """The ensemble's output for encoded rows, before calibration."""
        threads = self.threads()
        step = self.encoder.layout.block_rows
        blocks = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate(
            [mean_outputs(self.members, self.encoder.inputs(b, threads), threads) for b in blocks]
        )

    def logits(self, rows: pa.RecordBatch) -> np.ndarray:
        """The calibrated logits of encoded rows."""
        return self.target.logits(self.outputs(rows))

    def predict(self, rows: pa.RecordBatch) -> np.ndarray:
        """The scores of encoded rows."""
        return self.target.predict(self.outputs(rows))

    def scores(
        self, log: Log, other_columns: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield each raw batch of a log, with its scores."""
        with limit_library_threads(self.settings.threads):
            for batch, rows in self.encoded(log, other_columns):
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
