"""A label of two classes, and everything that follows from its having two."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deepcross._data import Batch, Label, Log
from deepcross._data.values.numbers import normalize
from deepcross._errors import DeepcrossError
from deepcross._metrics import Calibration, MetricAccumulator, Metrics
from deepcross._metrics.accumulator import log_losses
from deepcross._targets.counts import ClassCounts
from deepcross._targets.loss import LogLoss
from deepcross._targets.target import ScoredRows, Target

# In nats over all validation rows. Early stopping and calibration find about half of it in noise.
MIN_LIKELIHOOD_GAIN = 4.0
FEW_ROWS = 100
PRIOR_CLICKS = 50  # Among several outputs, a label's own level is worth so many clicks.

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class LabelTarget(Target):
    """The probability that a row is positive, which is a click."""

    output_name = "probability"

    label: Label
    # The negative and the positive class, as Python sees them. Empty until a log has been read.
    classes: tuple[object, ...] = ()

    @property
    def column(self) -> str:
        return self.label.name

    def renamed(self, column: str) -> Self:
        return replace(self, label=replace(self.label, name=column))

    def read(self, batch: Batch) -> np.ndarray:
        """1 for a positive row, and 0 for a negative one."""
        if not self.may_be_empty:
            return batch.labels(self.label)
        rows = np.flatnonzero(normalize(batch.categories(self.column)).is_valid())
        labels = np.full(len(batch), np.nan, np.float32)
        filled = batch.with_only(self.column, batch.raw(self.column)).take(rows)
        try:
            labels[rows] = filled.labels(self.label)
        except DeepcrossError as error:
            raise DeepcrossError(
                f"{str(error).splitlines()[0]}\nCorrect or empty the cell. Only the first label "
                "may have other values, which --positive names."
            ) from None
        return labels

    def clicks(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values == 1, np.float32)

    def shares(self, values: np.ndarray) -> np.ndarray:
        return values

    def after_reading(self, log: Log) -> Self:
        """The target with the classes that a whole pass over the log has shown, if it had none."""
        seen = log.label_values(self.label)
        if absent := seen.absent_positives():
            logger.warning(f"{log.name}: no row has the --positive value {', '.join(absent)}")
        return replace(self, classes=self.classes or seen.classes())

    def loss(self, counts: ClassCounts, *, negative_rate: float, unit_weight: float) -> LogLoss:
        return LogLoss(counts, negative_rate=negative_rate, unit_weight=unit_weight)

    def calibrated(self, rows: ScoredRows, *, is_update: bool = False) -> Self:
        earlier = self.calibration if is_update else None
        line = Calibration.fit(rows.outputs, rows.labels, rows.weights, earlier=earlier)
        return replace(self, calibration=self._shrunk(line, Calibration(), rows))

    def recentered(self, rows: ScoredRows) -> Self:
        calibration = self.calibration.with_refitted_intercept(
            rows.outputs, rows.labels, rows.weights
        )
        return replace(self, calibration=self._shrunk(calibration, self.calibration, rows))

    def _shrunk(self, line: Calibration, prior: Calibration, rows: ScoredRows) -> Calibration:
        """The validation rows are sized for the first label, so they may hold few of a rare one."""
        if not self.may_be_empty:
            return line
        rare = min(rows.labels.sum(), len(rows.labels) - rows.labels.sum())
        share = float(rare / (rare + PRIOR_CLICKS))
        return Calibration(
            slope=prior.slope + share * (line.slope - prior.slope),
            intercept=prior.intercept + share * (line.intercept - prior.intercept),
        )

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return self.calibration.probabilities(outputs)

    def metrics(self, rows: ScoredRows) -> Metrics:
        accumulator = MetricAccumulator()
        accumulator.add(rows.labels, self.predict(rows.outputs), rows.weights)
        return accumulator.compute()

    def mean_loss(self, rows: ScoredRows) -> float:
        losses = log_losses(rows.labels.astype(float), self.predict(rows.outputs))
        return float(np.average(losses, weights=rows.weights.astype(float)))

    def warn_of_weak_validation(self, rows: ScoredRows, *, are_later_rows: bool) -> None:
        counts = ClassCounts()
        counts.add(rows.labels, rows.weights)
        which = self.message_prefix
        counts.warn_if_too_few_to_validate(which)
        entropy = self.metrics(rows).normalized_entropy or 1
        if (1 - entropy) * counts.constant_loss >= MIN_LIKELIHOOD_GAIN:
            return
        rare = counts.effective_rows.min()
        if rare < FEW_ROWS and (counts.effective_rows < counts.weighted_rows / 2).any():
            cause = (
                "a few heavy weights decide the loss. Check the --weight column "
                "and any --negative-rate"
            )
        elif rare < FEW_ROWS:
            cause = (
                f"{rare:,.0f} rows of the rarer class are too few to show a gain. Give more rows"
            )
        elif are_later_rows:
            cause = (
                "the columns say little of the label, or what held in the training rows no longer "
                "does in these. Check that both were logged alike"
            )
        else:
            cause = "the columns say little of the label. Check the label, and the columns' roles"
        logger.warning(
            f"{which}the model does not clearly beat a constant on its validation rows (normalised "
            f"entropy {entropy:.4f}), so do not ship it as it is. The likely cause: {cause}."
        )
