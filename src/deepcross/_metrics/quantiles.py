"""Quantiles in bounded memory, which do not depend on the order of the numbers."""

import numpy as np
from numpy.typing import ArrayLike

from .rows import Floats


class QuantileSketch:
    """Counts each distinct number, up to `capacity` of them.

    Past that, numbers that differ only in their low bits are counted together, as the least of
    them. As few bits are dropped as make them fit.

    >>> sketch = QuantileSketch()
    >>> sketch.add(np.array([4.0, -1.0, 4.0, 9.0, np.nan]))
    >>> sketch.quantiles([0, 0.5, 1]).tolist()
    [-1.0, 4.0, 9.0]
    """

    def __init__(self, capacity: int = 2**16) -> None:
        self._capacity = capacity
        self._dropped_bits = 0
        self.values = np.empty(0)  # Those that it tells apart, ascending.
        self._counts = np.empty(0, np.int64)

    def add(self, numbers: Floats) -> None:
        """Add a batch. NaN and infinities are left out."""
        finite = numbers[np.isfinite(numbers)] + 0.0  # The sum turns -0 into 0.
        if not len(finite):
            return
        values = np.concatenate([self.values, finite])
        counts = np.concatenate([self._counts, np.ones(len(finite), np.int64)])
        order = values.argsort()
        values, counts = values[order], counts[order]
        keys = values.view(np.int64) >> self._dropped_bits
        while np.count_nonzero(keys[1:] != keys[:-1]) >= self._capacity:
            keys >>= 1
            self._dropped_bits += 1
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        self.values, self._counts = values[starts], np.add.reduceat(counts, starts)

    def quantiles(self, shares: ArrayLike) -> Floats:
        """Return, for each share, the least value with that share of the numbers at or below it."""
        cumulative = np.cumsum(self._counts)
        quantiles: Floats = self.values[np.searchsorted(cumulative / cumulative[-1], shares)]
        return quantiles
