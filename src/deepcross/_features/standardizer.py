"""A number as one input of about unit scale, which is how the large recipe reads it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross._features.quantiles import capped_quantiles
from deepcross._jit import kernel

KNEE = (
    2.0  # The input is about linear within this many spreads of the centre, and then logarithmic.
)
MAX_SPREADS = 50.0


@dataclass(frozen=True, kw_only=True)
class Standardizer:
    """The input is `KNEE * asinh(z / KNEE)`, where `z` is `(x - center) / spread`, clipped.

    A missing number gives 0. With `flags_missing`, a second input tells it from the centre. The
    attributes' names are part of the stored format.

    >>> standardizer = Standardizer(center=10, spread=5, low=-1, high=4, flags_missing=True)
    >>> out = np.empty((3, 2), np.float32)
    >>> standardizer.fill(np.array([11, -99, np.nan]), out, 0)
    >>> out.astype(float).round(2).tolist()
    [[0.2, 0.0], [-0.96, 0.0], [0.0, 1.0]]
    """

    center: float = 0.0
    spread: float = 1.0
    low: float = 0.0  # The least and the greatest `z`.
    high: float = 0.0
    flags_missing: bool = False

    @classmethod
    def fit(cls, numbers: np.ndarray, *, flags_missing: bool) -> Self:
        """Fit to some finite numbers."""
        shares = np.array([0, 0.16, 0.5, 0.84, 1])
        least, lower, center, upper, greatest = capped_quantiles(numbers, shares).tolist()
        # In a normal distribution this is the standard deviation. A flag's is half its range.
        spread = (upper - lower) / 2 or 1.0
        return cls(
            center=center,
            spread=spread,
            low=max((least - center) / spread, -MAX_SPREADS),
            high=min((greatest - center) / spread, MAX_SPREADS),
            flags_missing=flags_missing,
        )

    @property
    def size(self) -> int:
        return 1 + self.flags_missing

    def fill(self, numbers: np.ndarray, out: np.ndarray, start: int) -> None:
        """Write the inputs to `out`, from column `start`."""
        _standardize(numbers, self.center, self.spread, self.low, self.high, out, start)
        if self.flags_missing:
            out[:, start + 1] = np.isnan(numbers)


@kernel
def _standardize(
    numbers: np.ndarray,
    center: float,
    spread: float,
    low: float,
    high: float,
    out: np.ndarray,
    column: int,
) -> None:
    for i in range(len(numbers)):
        z = min(max((numbers[i] - center) / spread, low), high)
        out[i, column] = 0.0 if np.isnan(numbers[i]) else KNEE * math.asinh(z / KNEE)
