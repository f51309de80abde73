"""The losses that training minimises, written once for both trainers."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from deepcross._targets.counts import ClassCounts
from deepcross._targets.listwise import Lists

Array = TypeVar("Array", bound=Any)  # A NumPy array or a torch tensor.


MAX_TRAINED_LOG = 10.0  # A step sees no mean above e to this power times the usual one.


class Loss(Protocol):
    """The loss of one output. The gradients of all kinds are of about one size."""

    initial_bias: float

    def row_weights(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight of each row in the loss. Over the whole log, their mean is 1."""

    def losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The loss of each row, before its weight."""

    def gradient(self, outputs: Array, labels: Array, row_weights: Array) -> Array:
        """The gradient of the summed loss with respect to the network's outputs."""


class JointLoss:
    """The sum of the outputs' losses. Outputs, labels and row weights have a column for each."""

    def __init__(self, each: Sequence[Loss], design_effect: float) -> None:
        self.each = each
        self.design_effect = design_effect
        self.initial_biases = [loss.initial_bias for loss in each]

    def prepared(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels without NaN, and the row weights, which are 0 where a label was NaN."""
        filled = np.nan_to_num(labels)
        columns = [
            loss.row_weights(own, weights) for loss, own in zip(self.each, filled.T, strict=True)
        ]
        return filled, np.column_stack(columns) * ~np.isnan(labels)

    def total(self, outputs: np.ndarray, labels: np.ndarray, row_weights: np.ndarray) -> float:
        parts = zip(self.each, outputs.T, labels.T, row_weights.T, strict=True)
        return float(sum(weights @ loss.losses(own, true) for loss, own, true, weights in parts))

    def gradient(
        self, outputs: Array, labels: Array, row_weights: Array, lists: Lists | None = None
    ) -> Array:
        """With `lists`, each label's loss has a listwise term too."""
        gradient: Array = outputs * 0
        for k, loss in enumerate(self.each):
            own = outputs[:, k], labels[:, k], row_weights[:, k]
            gradient[:, k] = loss.gradient(*own)
            if lists and isinstance(loss, LogLoss):
                gradient[:, k] += lists.gradient(*own)
        return gradient


class MeanLoss:
    """A loss that the mean minimises: squared error, or with a logarithmic link, Poisson's.

    The network's output is the mean, less `center` and over `scale`, or the logarithm of that.
    `spread` is the standard deviation of the values on that scale, before any logarithm.
    """

    initial_bias = 0.0

    def __init__(
        self,
        *,
        is_logarithmic: bool,
        center: float,
        scale: float,
        spread: float,
        mean_weight: float,
    ) -> None:
        self._is_logarithmic = is_logarithmic
        self._center, self._scale = center, scale
        self._factor = 0.5 / spread  # That of a log loss is also about 0.5.
        self._mean_weight = mean_weight

    def row_weights(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights / self._mean_weight, np.float32)

    def losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Half of the deviance, which is 0 where a prediction is right."""
        true = (labels - self._center) / self._scale
        if not self._is_logarithmic:
            return np.asarray(self._factor * np.square(outputs - true) / 2)
        best = true - true * np.log(np.maximum(true, 1e-30))
        return np.asarray(self._factor * (self._means(outputs) - true * outputs - best))

    def curvatures(self, outputs: np.ndarray) -> np.ndarray:
        """The second derivative of each row's loss, before its weight."""
        return self._factor * (
            self._means(outputs) if self._is_logarithmic else np.ones(len(outputs))
        )

    def gradient(self, outputs: Array, labels: Array, row_weights: Array) -> Array:
        true = (labels - self._center) / self._scale
        gradient: Array = self._factor * (self._means(outputs) - true) * row_weights
        return gradient

    def _means(self, outputs: Any) -> Any:
        if not self._is_logarithmic:
            return outputs
        capped = outputs.clip(max=MAX_TRAINED_LOG)
        return np.exp(capped) if isinstance(capped, np.ndarray) else capped.exp()


class LogLoss:
    """Binary cross-entropy, on a log that kept `negative_rate` of its negatives.

    The network's output is the logit at the true click rate. The loss sees the rows as they were
    sampled, with that logit shifted to match, since rare and heavy negatives would only add noise.

    `counts` are weighted to undo the sampling, and a weight of `unit_weight` counts as one row.
    """

    def __init__(
        self, counts: ClassCounts, *, negative_rate: float = 1.0, unit_weight: float = 1.0
    ) -> None:
        shares = counts.weights / unit_weight / counts.rows.sum()
        click_rate = float(np.clip(shares[1] / shares.sum(), 1e-12, 1 - 1e-12))
        self.initial_bias = math.log(click_rate / (1 - click_rate))
        self.design_effect = counts.design_effect
        self._logit_offset = -math.log(negative_rate)
        self._class_weights = np.array([negative_rate, 1]) / (negative_rate * shares[0] + shares[1])

    def row_weights(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights * self._class_weights[labels.astype(int)], np.float32)

    def losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        logits = outputs + self._logit_offset
        return np.asarray(np.logaddexp(0, logits) - labels * logits)

    def curvatures(self, outputs: np.ndarray) -> np.ndarray:
        """The second derivative of each row's loss, before its weight."""
        rates = _sigmoid(outputs + self._logit_offset)
        return np.asarray(rates * (1 - rates))

    def gradient(self, outputs: Array, labels: Array, row_weights: Array) -> Array:
        gradient: Array = (_sigmoid(outputs + self._logit_offset) - labels) * row_weights
        return gradient


def _sigmoid(logits: Any) -> Any:
    if isinstance(logits, np.ndarray):
        return 0.5 + 0.5 * np.tanh(0.5 * logits)  # This form cannot overflow.
    return logits.sigmoid()
