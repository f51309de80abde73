"""NDCG, reciprocal rank and recall of the rows that score highest in each group."""

import numpy as np

from .rows import Floats


class TopK:
    """Ranks each group's rows by falling score, and measures the first `k`.

    A measure has a value for each group with a positive gain, in order of id. Rows that tie come
    in random order, and the value is the exact mean over those orders. No gain may be negative.

    >>> scores = np.array([0.9, 0.5, 0.5])
    >>> top = TopK(np.zeros(3, int), np.array([0.0, 1.0, 0.0]), scores, k=2)
    >>> top.recall(), top.reciprocal_rank(), top.ndcg().round(3)
    (array([0.5]), array([0.25]), array([0.315]))
    """

    def __init__(self, groups: np.ndarray, gains: Floats, scores: Floats, *, k: int) -> None:
        kept = np.flatnonzero(np.isin(groups, groups[gains > 0]))
        order = kept[np.lexsort((-scores[kept], groups[kept]))]
        starts_group = _changes(groups[order])
        starts_tie = starts_group | _changes(scores[order])
        # Each of these has an element for each row, in ranked order.
        self._gains = gains[order].astype(float)
        self._group = np.cumsum(starts_group) - 1
        self._tie = np.cumsum(starts_tie) - 1  # A row that ties with no other is a tie of one.
        self._rank = 1 + _places(starts_group)
        self._place_in_tie = _places(starts_tie)
        self._tie_size = np.bincount(self._tie)[self._tie]
        self._tie_gain = np.bincount(self._tie, self._gains)[self._tie]
        self._is_top = self._rank <= min(k, len(order))

    def ndcg(self) -> Floats:
        """The sum of ``gain / log2(rank + 1)``, over that of the best order."""
        discounts = self._is_top / np.log2(self._rank + 1)
        best_gains = self._gains[np.lexsort((-self._gains, self._group))]
        found = self._sums(discounts * self._tie_gain / self._tie_size)
        return found / self._sums(discounts * best_gains)

    def recall(self) -> Floats:
        """The share of the group's gain that its top rows have."""
        return self._sums(self._is_top * self._tie_gain / self._tie_size) / self._sums(self._gains)

    def reciprocal_rank(self) -> Floats:
        """One over the rank of the first click, or 0 if that is past `k`. Gains must be 0 or 1."""
        # The first click is in the first tie that has any, early enough for the rest to follow it.
        clicked = np.flatnonzero(self._gains)
        first_ties = self._tie[clicked[_changes(self._group[clicked])]]
        rows_left = self._tie_size - self._place_in_tie
        may_be_first = (self._tie == first_ties[self._group]) & (rows_left >= self._tie_gain)
        rows = np.flatnonzero(may_be_first & self._is_top)

        # The chance of a click at each of those ranks, given none before it, and of none before it.
        click_chances = self._tie_gain[rows] / rows_left[rows]
        log_misses = np.log1p(-np.where(click_chances < 1, click_chances, 0))
        log_none_before = np.cumsum(log_misses) - log_misses
        log_none_before -= log_none_before[np.arange(len(rows)) - self._place_in_tie[rows]]

        terms = np.zeros(len(self._rank))
        terms[rows] = np.exp(log_none_before) * click_chances / self._rank[rows]
        return self._sums(terms)

    def _sums(self, terms: Floats) -> Floats:
        return np.bincount(self._group, terms).astype(float)


def _changes(values: np.ndarray) -> np.ndarray:
    """Whether each value starts a run of equal ones."""
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _places(starts_run: np.ndarray) -> np.ndarray:
    """Each element's place in its run, from 0."""
    indices = np.arange(len(starts_run))
    return np.asarray(indices - np.maximum.accumulate(indices * starts_run))
