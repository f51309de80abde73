"""A number to predict, such as a price paid or the time watched. Its prediction is the mean."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch
from deepcross._data.values.cells import BadCell
from deepcross._errors import DeepcrossError
from deepcross._metrics import Calibration, ErrorAccumulator, ErrorMetrics
from deepcross._targets.counts import ClassCounts
from deepcross._targets.loss import MAX_TRAINED_LOG, MeanLoss
from deepcross._targets.target import ScoredRows, Target

MAX_MAGNITUDE = 1e30  # Arithmetic in float32 could overflow on a larger number.
SAMPLE_ROWS = 100_000
# A column with no negative value is skewed if its standard deviation passes this share of its mean.
SKEWED_SPREAD = 0.7
SHARE_STEPS = 256  # Shares are rounded to this, so that a statistic's sums are exact.
# The precisions of a calibration's priors on its level and its slope. A few large values can move
# the mean of the validation rows far, and the network has learnt its level from many more rows.
PRECISIONS, UPDATE_PRECISIONS = np.array([400.0, 200.0]), np.array([5.0, 1000.0])
RECENTERING_PRECISION, FIXED = 25.0, 1e12
MIN_EXPLAINED_ROWS = 8.0  # The share of the variance that is explained, times the rows.

logger = logging.getLogger("deepcross")


class Scaling(msgspec.Struct, frozen=True, kw_only=True):
    """How a column's values meet the network. These names are part of the stored format."""

    is_logarithmic: bool = False  # Whether effects multiply, as they do in skewed values.
    center: float = 0.0
    scale: float = 1.0
    spread: float = 1.0  # The standard deviation, over `scale`.
    threshold: float = 0.0  # A greater value counts as a click.
    low: float = 0.0  # This and the next are the values whose shares are 0 and 1.
    high: float = 1.0

    @classmethod
    def fit(cls, parts: Iterable[np.ndarray], place: str) -> Self:
        """From all of a column's values, with NaN for an empty cell. Errors start with `place`."""
        sample, share, rng = np.empty(0), 1.0, np.random.default_rng(0)
        rows, sums, least, most, origin = 0, np.zeros(2), np.inf, -np.inf, None
        for values in (part[~np.isnan(part)] for part in parts):
            if len(values):
                origin = values[0] if origin is None else origin  # Against cancellation.
                rows += len(values)
                sums += (values - origin).sum(), np.square(values - origin).sum()
                least, most = min(least, values.min()), max(most, values.max())
                sample = np.append(sample, values[rng.random(len(values)) < share])
            while len(sample) > SAMPLE_ROWS:
                sample, share = sample[rng.random(len(sample)) < 0.5], share / 2
        if origin is None or least == most:
            found = "is empty" if origin is None else f"has the value {least:g}"
            raise DeepcrossError(
                f"{place}: every row {found}, so there is nothing to learn.\nCheck the column."
            )
        mean = float(origin + sums[0] / rows)
        deviation = math.sqrt(sums[1] / rows - (sums[0] / rows) ** 2)
        is_logarithmic = bool(least >= 0 and deviation > SKEWED_SPREAD * mean)
        sample = np.append(sample, [least, most])
        low, median, high = np.quantile(sample, [0.01, 0.5, 0.99], method="lower").tolist()
        median = median if median < most else float(sample[sample < most].max())
        return cls(
            is_logarithmic=is_logarithmic,
            center=0.0 if is_logarithmic else mean,
            scale=mean if is_logarithmic else deviation,
            spread=deviation / mean if is_logarithmic else 1.0,
            threshold=median,
            low=low if low < high else float(least),
            high=high if low < high else float(most),
        )

    def means(self, logits: np.ndarray) -> np.ndarray:
        """What the logits predict, in the column's own units."""
        scaled = np.exp(logits.clip(max=MAX_TRAINED_LOG)) if self.is_logarithmic else logits
        return np.asarray(self.center + self.scale * scaled)


@dataclass(frozen=True)
class NumberTarget(Target):
    output_name = "prediction"

    name: str
    scaling: Scaling = field(default_factory=Scaling)
    may_be_empty: bool = field(default=True, kw_only=True)

    @property
    def column(self) -> str:
        return self.name

    def renamed(self, column: str) -> Self:
        return replace(self, name=column)

    def read(self, batch: Batch) -> np.ndarray:
        values = batch.numbers(self.name)

        def checked(_: pa.Array) -> np.ndarray:
            if (is_huge := np.abs(values) > MAX_MAGNITUDE).any():
                message = f"a target must be within ±{MAX_MAGNITUDE:g}.\nCorrect or empty the cell."
                raise BadCell(int(is_huge.argmax()), message)
            return values

        return batch.convert(self.name, checked)

    def check_for_training(self, batch: Batch, values: np.ndarray) -> None:
        if self.scaling.is_logarithmic and (values < 0).any():
            row = int(np.argmax(values < 0))
            raise DeepcrossError(
                f'{batch.source}, {batch.locate(row)}: "{self.name}" is {values[row]:g}, and the '
                "model predicts no negative mean, since its first rows had no negative value.\n"
                "Empty such cells, or train a new model on rows that have some."
            )

    def clicks(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values > self.scaling.threshold, np.float32)

    def shares(self, values: np.ndarray) -> np.ndarray:
        shares = (values - self.scaling.low) / (self.scaling.high - self.scaling.low)
        return np.asarray(np.round(shares.clip(0, 1) * SHARE_STEPS) / SHARE_STEPS)

    def loss(self, counts: ClassCounts, *, negative_rate: float, unit_weight: float) -> MeanLoss:
        return self._loss(mean_weight=counts.mean_weight / unit_weight)

    def calibrated(self, rows: ScoredRows, *, is_update: bool = False) -> Self:
        slope = self.calibration.slope if is_update else 1.0
        priors = UPDATE_PRECISIONS if is_update else PRECISIONS
        line = self._fitted_line(rows, Calibration(slope, 0.0), priors)
        if line.slope < 0:  # Outputs that are no better than chance all map to about the mean.
            line = self._fitted_line(rows, Calibration(0.0, 0.0), np.array([1.0, FIXED]))
        return replace(self, calibration=line)

    def recentered(self, rows: ScoredRows) -> Self:
        line = self._fitted_line(rows, self.calibration, np.array([RECENTERING_PRECISION, FIXED]))
        return replace(self, calibration=line)

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return self.scaling.means(self.logits(outputs))

    def metrics(self, rows: ScoredRows) -> ErrorMetrics:
        accumulator = ErrorAccumulator()
        accumulator.add(rows.labels, self.predict(rows.outputs), rows.weights)
        return accumulator.compute()

    def mean_loss(self, rows: ScoredRows) -> float:
        losses = self._loss().losses(self.logits(rows.outputs), rows.labels)
        return float(np.average(losses, weights=rows.weights))

    def warn_of_weak_validation(self, rows: ScoredRows, *, are_later_rows: bool) -> None:
        mean = np.average(rows.labels, weights=rows.weights)
        variance = np.average(np.square(rows.labels - mean), weights=rows.weights)
        explained = 1 - self.metrics(rows).rmse ** 2 / variance if variance else 0
        if explained * len(rows.labels) < MIN_EXPLAINED_ROWS:
            logger.warning(
                f'for "{self.name}", the model does not clearly beat a constant on its '
                f"{len(rows.labels):,} validation rows, so do not ship it as it is. Give more "
                "rows, and check the columns' roles."
            )

    def _loss(self, mean_weight: float = 1.0) -> MeanLoss:
        scaling = self.scaling
        return MeanLoss(
            is_logarithmic=scaling.is_logarithmic,
            center=scaling.center,
            scale=scaling.scale,
            spread=scaling.spread,
            mean_weight=mean_weight,
        )

    def _fitted_line(self, rows: ScoredRows, prior: Calibration, priors: np.ndarray) -> Calibration:
        """The line of least loss near the `prior`, by Newton steps that cannot overshoot far."""
        loss, weights = self._loss(), rows.weights / rows.weights.mean()
        design = np.column_stack([np.ones(len(weights)), rows.outputs])
        # A row tells the less, the more the values vary.
        precisions = priors * loss.curvatures(np.zeros(1)) * self.scaling.spread**2
        line = start = np.array([prior.intercept, prior.slope])
        for _ in range(50):
            outputs = design @ line
            gradient = loss.gradient(outputs, rows.labels, weights) @ design
            hessian = (design.T * (weights * loss.curvatures(outputs))) @ design
            step = np.linalg.solve(
                hessian + np.diag(precisions), gradient + precisions * (line - start)
            )
            line = line - step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-9:
                break
        return Calibration(slope=float(line[1]), intercept=float(line[0]))
