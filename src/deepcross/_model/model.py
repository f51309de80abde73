"""Everything needed to score raw rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._checks.drift import DriftMonitor
from deepcross._data import Batch, Column, Label, Log
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._features.encoder import Encoder
from deepcross._features.rows import LABEL
from deepcross._metrics import Calibration, Metrics
from deepcross._model.member import Member, mean_logits
from deepcross._progress import progress
from deepcross._settings import Settings
from deepcross._threads import Threads

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class ValidationResult:
    """The validation figures at one point in training."""

    epoch: float
    log_loss: float
    auc: float | None


@dataclass
class Model:
    label: Label
    columns: list[Column]
    settings: Settings
    encoder: Encoder
    members: list[Member]
    calibration: Calibration
    validation: Metrics
    history: list[ValidationResult]
    classes: tuple[object, ...]  # What the estimator calls a non-click and a click.
    metadata: TrainingMetadata

    @property
    def features(self) -> list[str]:
        """The columns that the model reads, in the training log's order."""
        roles = self.encoder.roles
        return [column.name for column in self.columns if column.name in roles]

    def encoded(
        self, log: Log, also: Sequence[str] = (), *, labelled: bool = False
    ) -> Iterator[tuple[Batch, pa.RecordBatch]]:
        """Each batch of a log, which holds `also` too, with its encoded rows."""
        threads, odd = Threads(), DriftMonitor(self.encoder)
        columns = [*self.features, *also, *[self.label.name] * labelled]
        with progress("Scoring") as advance:
            for batch in log.batches(list(dict.fromkeys(columns)), labelled=labelled):
                rows = self.encoder.encode(batch, threads)
                odd.add(rows)
                if labelled:
                    rows = rows.append_column(LABEL, pa.array(batch.labels(self.label)))
                yield batch, rows
                advance(len(batch))
        unknown = {column: share["unknown"] for column, share in odd.shares().items()}
        if shares := [f"{column} {100 * x:.3g}%" for column, x in unknown.items() if x]:
            logger.info(f"rows with a value that training never saw: {', '.join(shares)}")
        for warning in odd.rises(self.metadata.usual):
            logger.warning(warning)

    def logits(self, rows: pa.RecordBatch) -> np.ndarray:
        """The calibrated logits of encoded rows."""
        threads = Threads()
        logits = mean_logits(self.members, self.encoder.inputs(rows, threads), threads)
        return np.asarray(self.calibration.slope * logits + self.calibration.intercept)

    def probabilities(self, rows: pa.RecordBatch) -> np.ndarray:
        return Calibration().probabilities(self.logits(rows))

    def scores(self, log: Log, also: Sequence[str] = ()) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each batch of a log with its click probabilities."""
        return ((batch, self.probabilities(rows)) for batch, rows in self.encoded(log, also))
