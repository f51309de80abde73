"""What every kind of output does. The kinds are in `label` and `number`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from deepcross._data import Batch, Log
from deepcross._metrics import Calibration, ErrorMetrics, Metrics
from deepcross._targets.counts import ClassCounts
from deepcross._targets.loss import Loss

AnyMetrics = Metrics | ErrorMetrics


class ScoredRows(NamedTuple):
    """For a `Target`, vectors. For `Targets`, the first two have a column for each output."""

    outputs: np.ndarray
    labels: np.ndarray  # The true values. NaN is an empty cell.
    weights: np.ndarray

    def of(self, output: int) -> "ScoredRows":
        """One output's vectors, for the rows that have a value of it."""
        rows = ~np.isnan(self.labels[:, output])
        return ScoredRows(self.outputs[rows, output], self.labels[rows, output], self.weights[rows])


@dataclass(frozen=True)
class Target(ABC):
    """One column that a model predicts. `outputs` are the network's own, before calibration."""

    output_name: ClassVar[str]

    calibration: Calibration = field(default_factory=Calibration, kw_only=True)
    # Whether an empty cell leaves its row out. For a model's only label, it is an error.
    may_be_empty: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def column(self) -> str: ...

    @property
    def message_prefix(self) -> str:
        """The start of a message about it, which for a model's only label is empty."""
        return f'for "{self.column}", ' if self.may_be_empty else ""

    @abstractmethod
    def renamed(self, column: str) -> Self:
        """The target, read from another column."""

    @abstractmethod
    def read(self, batch: Batch) -> np.ndarray:
        """The true values of a raw batch, with NaN for an empty cell."""

    @abstractmethod
    def clicks(self, values: np.ndarray) -> np.ndarray:
        """The values in two classes, 0 and 1, by which rows are sampled, counted and checked."""

    @abstractmethod
    def shares(self, values: np.ndarray) -> np.ndarray:
        """The values on a scale from 0 to 1, whose means are the target statistics."""

    def check_for_training(self, batch: Batch, values: np.ndarray) -> None:  # noqa: B027
        """Refuse values that can be measured against, but not learnt from."""

    def after_reading(self, log: Log) -> Self:
        """The target with what a whole pass over the log has shown."""
        return self

    @abstractmethod
    def loss(self, counts: ClassCounts, *, negative_rate: float, unit_weight: float) -> Loss:
        """`counts` are of the `clicks` of the rows that have a value."""

    @abstractmethod
    def calibrated(self, rows: ScoredRows, *, is_update: bool = False) -> Self:
        """The target with a calibration that is fitted to these rows.

        In an update, the slope stays near the one that the target has.
        """

    @abstractmethod
    def recentered(self, rows: ScoredRows) -> Self:
        """The target with only its intercept fitted again, which is safe on rows trained on."""

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """The calibrated outputs, on the scale on which the network adds its effects."""
        return np.asarray(self.calibration.slope * outputs + self.calibration.intercept)

    @abstractmethod
    def predict(self, outputs: np.ndarray) -> np.ndarray:
        """The calibrated probabilities, or the means in the column's own units."""

    @abstractmethod
    def metrics(self, rows: ScoredRows) -> AnyMetrics: ...

    @abstractmethod
    def mean_loss(self, rows: ScoredRows) -> float:
        """The calibrated loss, by which training stops."""

    @abstractmethod
    def warn_of_weak_validation(self, rows: ScoredRows, *, are_later_rows: bool) -> None:
        """Warn if the validation rows are too few, or show no gain over a constant."""
