"""AUC in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from .rows import Floats

Keys = NDArray[np.int64]

_KEY_OF_HALF = np.float64(0.5).view(np.int64)


class StreamingAuc:
    """Computes AUC from the total positive and negative weight at each distinct probability.

    Probabilities are kept as integer keys. Past ``capacity`` distinct keys, their low bits are
    dropped, as few as make them fit. The number of dropped bits depends only on the set of
    probabilities, not on their order or batches.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._dropped_bits = 0
        # (keys, positive weights, negative weights): the merged table, then any newer batches.
        self._parts: list[tuple[Keys, Floats, Floats]] = []
        self._unmerged_rows = 0

    def add(self, probabilities: Floats, positives: Floats, negatives: Floats) -> None:
        """Add a batch. ``positives`` and ``negatives`` are each row's weight in the two classes."""
        self._parts.append((_keys(probabilities) >> self._dropped_bits, positives, negatives))
        # A tiny batch still costs three array headers, about as much as 16 rows.
        self._unmerged_rows += len(probabilities) + 16
        # Merging only once in `capacity` rows keeps its amortised cost per row constant.
        if self._unmerged_rows >= self._capacity:
            self._merge()

    def compute(self) -> float:
        """Return the chance that a positive outranks a negative, with a tie counting half.

        Both classes must have weight.
        """
        self._merge()
        _, positives, negatives = self._parts[0]
        cumulative = np.cumsum(negatives)
        share_outranked = (cumulative - negatives / 2) / cumulative[-1]
        return float((positives * share_outranked).sum() / positives.sum())

    def _merge(self) -> None:
        """Combine all parts into one sorted table of at most `capacity` distinct keys."""
        keys, positives, negatives = map(np.concatenate, zip(*self._parts, strict=True))
        order = keys.argsort()
        keys = keys[order]
        if bits := _bits_to_drop(keys, self._capacity):
            keys >>= bits
            self._dropped_bits += bits
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        positives = np.add.reduceat(positives[order], starts)
        negatives = np.add.reduceat(negatives[order], starts)
        self._parts = [(keys[starts], positives, negatives)]
        self._unmerged_rows = 0


def _keys(probabilities: Floats) -> Keys:
    """Map probabilities one to one, and in order, to integers that are not negative."""
    # Positive floats sort as their bits do. Above a half the key counts from 1 - p, which is
    # exact, so that dropping bits tells 0.9999 from 0.99999 as well as 0.0001 from 0.00001.
    tail = np.abs(np.minimum(probabilities, 1 - probabilities)).view(np.int64)
    return np.where(probabilities <= 0.5, tail, 2 * _KEY_OF_HALF - tail)


def _bits_to_drop(sorted_keys: Keys, capacity: int) -> int:
    """Return the smallest right shift that leaves at most ``capacity`` distinct keys."""
    # Neighbours stay apart until the shift passes the highest bit in which they differ.
    differences = sorted_keys[1:] ^ sorted_keys[:-1]
    if np.count_nonzero(differences) < capacity:
        return 0
    return int(np.partition(differences, -capacity)[-capacity]).bit_length()
