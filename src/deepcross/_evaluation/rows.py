"""The scored rows of one output."""

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    labels: np.ndarray  # The true values. NaN is an empty cell.
    scores: np.ndarray
    baseline_scores: np.ndarray  # Those to compare with. With no baseline, `scores` again.
    weights: np.ndarray
    impressions: np.ndarray  # Among which each row's weight is shared: 1, unless it is a total.
    units: np.ndarray  # Rows that have the same integer are not independent of each other.

    def take(self, indices: np.ndarray) -> "Rows":
        return Rows(*(column[indices] for column in self))

    def known(self) -> "Rows":
        """The rows that have a true value."""
        is_empty = np.isnan(self.labels)
        return self.take(~is_empty) if is_empty.any() else self
