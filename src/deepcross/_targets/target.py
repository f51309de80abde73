"""A label of two classes, and everything that follows from its having two."""

import logging
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from deepcross._data import Batch, Label, Log
from deepcross._metrics import Calibration, MetricAccumulator, Metrics
from deepcross._targets.counts import ClassCounts
from deepcross._targets.loss import LogLoss

# In nats over all validation rows. Early stopping and calibration find about half of it in noise.
MIN_LIKELIHOOD_GAIN = 4.0
FEW_ROWS = 100

logger = logging.getLogger("deepcross")


class ScoredRows(NamedTuple):
    outputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Target:
    """What a model predicts: the probability that a row is positive, which is a click.

    `outputs` are always the network's own, before calibration.
    """

    output_name: ClassVar[str] = "probability"

    label: Label
    # The negative and the positive class, as Python sees them. Empty until a log has been read.
    classes: tuple[object, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def column(self) -> str:
        return self.label.name

    def read(self, batch: Batch) -> np.ndarray:
        """The labels of a raw batch: 1 for a positive row, and 0 for a negative one."""
        return batch.labels(self.label)

    def after_reading(self, log: Log) -> Self:
        """The target with the classes that a whole pass over the log has shown, if it had none."""
        seen = log.label_values(self.label)
        if absent := seen.absent_positives():
            logger.warning(f"{log.name}: no row has the --positive value {', '.join(absent)}")
        return replace(self, classes=self.classes or seen.classes())

    def counts(self) -> ClassCounts:
        """An empty summary of some labels."""
        return ClassCounts()

    def loss(self, counts: ClassCounts, *, negative_rate: float, unit_weight: float) -> LogLoss:
        return LogLoss(counts, negative_rate=negative_rate, unit_weight=unit_weight)

    def calibrated(self, rows: ScoredRows, *, is_update: bool = False) -> Self:
        """The target with a calibration that is fitted to these rows.

        In an update, the slope stays near the one that the target has.
        """
        earlier = self.calibration if is_update else None
        return replace(
            self,
            calibration=Calibration.fit(rows.outputs, rows.labels, rows.weights, earlier=earlier),
        )

    def recentered(self, rows: ScoredRows) -> Self:
        """The target with only its intercept fitted again, which is safe on rows trained on."""
        calibration = self.calibration.with_refitted_intercept(
            rows.outputs, rows.labels, rows.weights
        )
        return replace(self, calibration=calibration)

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """The calibrated logits."""
        return np.asarray(self.calibration.slope * outputs + self.calibration.intercept)

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        """The calibrated probabilities."""
        return self.calibration.probabilities(outputs)

    def accumulator(self, capacity: int = 2**20) -> MetricAccumulator:
        """Gathers metrics from labels and predictions. AUC is exact up to `capacity` scores."""
        return MetricAccumulator(capacity)

    def metrics(self, rows: ScoredRows) -> Metrics:
        accumulator = self.accumulator()
        accumulator.add(rows.labels, self.predict(rows.outputs), rows.weights)
        return accumulator.compute()

    def warn_of_weak_validation(
        self, rows: ScoredRows, metrics: Metrics, *, are_later_rows: bool
    ) -> None:
        """Warn if the validation rows are too few, or show no gain over a constant."""
        counts = self.counts()
        counts.add(rows.labels, rows.weights)
        counts.warn_if_too_few_to_validate()
        entropy = metrics.normalized_entropy or 1
        if (1 - entropy) * counts.constant_loss >= MIN_LIKELIHOOD_GAIN:
            return
        rare = counts.effective_rows.min()
        if rare < FEW_ROWS and (counts.effective_rows < counts.weighted_rows / 2).any():
            cause = "a few heavy weights decide the loss. Check the --weight column"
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
            "the model does not clearly beat a constant on its validation rows (normalised entropy "
            f"{entropy:.4f}), so do not ship it as it is. The likely cause: {cause}."
        )
