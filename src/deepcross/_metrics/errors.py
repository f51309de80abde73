"""The errors of predicted numbers, accumulated batch by batch."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ErrorMetrics:
    """``calibration`` is the predicted sum over the observed one, and ``None`` if that is 0."""

    rows: int
    rmse: float
    mae: float
    calibration: float | None


class ErrorAccumulator:
    """Accumulates `ErrorMetrics` from any number of rows in bounded memory.

    >>> accumulator = ErrorAccumulator()
    >>> accumulator.add([1, 7], [2, 0])
    >>> accumulator.compute()
    ErrorMetrics(rows=2, rmse=5.0, mae=4.0, calibration=0.25)
    """

    def __init__(self) -> None:
        self._rows = 0
        self.weight = 0.0
        self._sums = np.zeros(4)  # Of squared and absolute errors, predictions and true values.

    def add(
        self, values: ArrayLike, predictions: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        y, p = np.asarray(values, float), np.asarray(predictions, float)
        w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        self._rows += len(y)
        self.weight += float(w.sum())
        self._sums += np.array([np.square(p - y), np.abs(p - y), p, y]) @ w

    def compute(self) -> ErrorMetrics:
        squares, errors, predicted, observed = (self._sums / self.weight).tolist()
        calibration = predicted / observed if observed else None
        return ErrorMetrics(self._rows, math.sqrt(squares), errors, calibration)
