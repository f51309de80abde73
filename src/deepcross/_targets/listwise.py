"""A term of the loss that ranks the rows of a group, for NumPy arrays and torch tensors alike."""

from typing import Any, NamedTuple

import numpy as np

MAX_LOGIT = 12.0  # A group's sum is a difference of running totals, which larger odds would swamp.


class Lists(NamedTuple):
    """The groups among some rows, in which the rows of one group are neighbours."""

    starts: Any  # For each row, the first row of its group, and the row after its last.
    stops: Any
    weight: float  # Of the listwise term.

    def gradient(self, outputs: Any, labels: Any, row_weights: Any) -> Any:
        """That of the term: the cross-entropy of a group's clicks and the softmax of its logits."""
        logits = outputs.clip(-MAX_LOGIT, MAX_LOGIT)
        odds = row_weights * (np.exp(logits) if isinstance(logits, np.ndarray) else logits.exp())
        shares, clicks = odds / (self._sums(odds) + 1e-12), row_weights * labels
        return self.weight * (shares * self._sums(clicks) - clicks)

    def _sums(self, values: Any) -> Any:
        """For each row, the sum over its group."""
        precise = values.astype(np.float64) if isinstance(values, np.ndarray) else values.double()
        totals = precise.cumsum(0)
        return totals[self.stops - 1] - totals[self.starts] + precise[self.starts]


def group_bounds(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `starts` and `stops` of `Lists`.

    >>> group_bounds(np.array([7, 7, 3]))
    (array([0, 0, 2]), array([2, 2, 3]))
    """
    edges = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))
