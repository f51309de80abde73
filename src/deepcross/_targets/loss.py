"""The loss that training minimises, written once for both trainers."""

import math
from typing import Any, TypeVar

import numpy as np

from deepcross._targets.counts import ClassCounts

Array = TypeVar("Array", bound=Any)  # A NumPy array or a torch tensor.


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
        click_rate = float(shares[1] / shares.sum())
        self.initial_bias = math.log(click_rate / (1 - click_rate))
        self.design_effect = counts.design_effect
        self._logit_offset = -math.log(negative_rate)
        self._class_weights = np.array([negative_rate, 1]) / (negative_rate * shares[0] + shares[1])

    def row_weights(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight of each row in the loss. Over the whole log, their mean is 1."""
        return np.asarray(weights * self._class_weights[labels.astype(int)], np.float32)

    def losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The loss of each row, before its weight."""
        logits = outputs + self._logit_offset
        return np.asarray(np.logaddexp(0, logits) - labels * logits)

    def curvatures(self, outputs: np.ndarray) -> np.ndarray:
        """The second derivative of each row's loss, before its weight."""
        rates = _sigmoid(outputs + self._logit_offset)
        return np.asarray(rates * (1 - rates))

    def gradient(self, outputs: Array, labels: Array, row_weights: Array) -> Array:
        """The gradient of the summed loss with respect to the network's outputs."""
        gradient: Array = (_sigmoid(outputs + self._logit_offset) - labels) * row_weights
        return gradient


def _sigmoid(logits: Any) -> Any:
    if isinstance(logits, np.ndarray):
        return 0.5 + 0.5 * np.tanh(0.5 * logits)  # This form cannot overflow.
    return logits.sigmoid()
