"""What an output's logits stand for: a label's log odds, or a number's mean or its logarithm."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from deepcross._metrics.intervals import Interval, mean_interval, rate_interval
from deepcross._targets.number import NumberTarget, Scaling
from deepcross._targets.target import Target


class Scale(ABC):
    """Turns logits, and their differences, into what users see. They see these names too."""

    name: ClassVar[str]
    effect_key: ClassVar[str]
    observed_key: ClassVar[str]
    score_key: ClassVar[str]

    @abstractmethod
    def means(self, logits: np.ndarray) -> np.ndarray:
        """The probabilities, or the means in the column's own units."""

    @abstractmethod
    def slopes(self, logits: np.ndarray) -> np.ndarray:
        """The derivative of `means`."""

    @abstractmethod
    def interval(self, values: np.ndarray) -> Interval | None:
        """The 95% interval of the mean of some true values."""

    def effect(self, change: float) -> float:
        """What a change in the logit does to the odds or the mean."""
        return math.exp(change)

    @property
    def score_line(self) -> tuple[float, float]:
        """The intercept and the slope that make a logit the score that contributions add up to."""
        return 0.0, 1.0


class LogitScale(Scale):
    name = "logit"
    effect_key, observed_key, score_key = "odds_ratio", "click_rate", "logit"

    def means(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))  # A sigmoid that cannot overflow.

    def slopes(self, logits: np.ndarray) -> np.ndarray:
        probabilities = self.means(logits)
        return np.asarray(probabilities * (1 - probabilities))

    def interval(self, values: np.ndarray) -> Interval:
        return rate_interval(float(values.mean()), len(values))


@dataclass(frozen=True)
class LogScale(Scale):
    """A logit is the logarithm of the mean over that of the training log."""

    name = "log"
    effect_key, observed_key, score_key = "ratio", "mean", "log_prediction"

    scaling: Scaling

    def means(self, logits: np.ndarray) -> np.ndarray:
        return self.scaling.means(logits)

    def slopes(self, logits: np.ndarray) -> np.ndarray:
        return self.means(logits)

    def interval(self, values: np.ndarray) -> Interval | None:
        interval = _mean_interval(values)
        if interval and values.min() >= 0:
            return max(interval[0], 0.0), interval[1]
        return interval

    @property
    def score_line(self) -> tuple[float, float]:
        return math.log(self.scaling.scale), 1.0


@dataclass(frozen=True)
class LinearScale(Scale):
    """A logit is the mean, in the training log's standard deviations from that log's mean."""

    name = "linear"
    effect_key, observed_key, score_key = "difference", "mean", "prediction"

    scaling: Scaling

    def means(self, logits: np.ndarray) -> np.ndarray:
        return self.scaling.means(logits)

    def slopes(self, logits: np.ndarray) -> np.ndarray:
        return np.full(len(logits), self.scaling.scale)

    def interval(self, values: np.ndarray) -> Interval | None:
        return _mean_interval(values)

    def effect(self, change: float) -> float:
        return float(self.scaling.scale * change)

    @property
    def score_line(self) -> tuple[float, float]:
        return self.scaling.center, self.scaling.scale


def scale_of(target: Target) -> Scale:
    if not isinstance(target, NumberTarget):
        return LogitScale()
    scaling = target.scaling
    return LogScale(scaling) if scaling.is_logarithmic else LinearScale(scaling)


def _mean_interval(values: np.ndarray) -> Interval | None:
    """None if the values are all alike, which in a column of mostly zeros proves nothing."""
    if values.min() == values.max():
        return None
    return mean_interval(values, np.ones(len(values)), confidence=0.95)
