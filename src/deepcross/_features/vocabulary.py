"""The values of one column, each with an id."""

import copy
import functools
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.keys import MISSING, Counter, KeyIndex, number_keys, scrambled, text_keys

UNKNOWN_ID, MISSING_ID, FIRST_ID = 0, 1, 2
MIN_COUNT = 1e-30  # Fading stops here, since a count of 0 means a value never seen.


def keys_of(values: pa.Array) -> np.ndarray:
    is_number = pa.types.is_floating(values.type)
    return number_keys(values.to_numpy()) if is_number else text_keys(values)


def range_of(numbers: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """Each number's place among the ranges that start at `lows`."""
    return np.searchsorted(lows[1:], numbers, "right")


class Vocabulary:
    """Texts or doubles, numbered from `FIRST_ID`, with how often each id has been seen.

    >>> vocabulary = Vocabulary(pa.array(["a", "b"]), np.array([0, 0, 5, 3]))
    >>> vocabulary.ids(keys_of(pa.array(["b", None, "c"]))).tolist()
    [3, 1, 0]

    Of doubles, the last `ranges` each start a range, which holds every number that has no id of its
    own. The outer ranges have no end.

    >>> vocabulary = Vocabulary(pa.array([7.0, 1.0, 5.0]), np.ones(5), ranges=2)
    >>> vocabulary.number_ids(np.array([7, 0, 4.9, 5, 99, np.nan])).tolist()
    [2, 3, 3, 4, 4, 1]
    """

    def __init__(self, values: pa.Array, counts: np.ndarray, ranges: int = 0) -> None:
        self.values, self.counts, self.ranges = values, counts, ranges
        self._index = KeyIndex(np.append(MISSING, keys_of(values)))

    @classmethod
    def empty(cls, kind: pa.DataType) -> Self:
        return cls(pa.array([], kind), np.zeros(FIRST_ID))

    def __len__(self) -> int:
        return FIRST_ID + len(self.values)

    def ids(self, keys: np.ndarray) -> np.ndarray:
        """In the narrowest type that fits, since a log's ids wait on disk."""
        return self._index.find(keys).astype(np.min_scalar_type(len(self)))

    @property
    def first_range_id(self) -> int:
        return len(self) - self.ranges

    @property
    def lows(self) -> np.ndarray:
        """Where each range starts."""
        return np.array(self.values[self.first_range_id - FIRST_ID :], np.float64)

    def number_ids(self, numbers: np.ndarray) -> np.ndarray:
        ids = self.ids(number_keys(numbers))
        if self.ranges:
            others = np.flatnonzero(ids == UNKNOWN_ID)
            ids[others] = self.first_range_id + range_of(numbers[others], self.lows)
        return ids

    def ids_of(self, other: "Vocabulary") -> np.ndarray:
        """For each id of another vocabulary, the id that its value has in this one."""
        return np.append(UNKNOWN_ID, self._index.find(other._index.keys))

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """A number for each id, which depends on the value alone, and so outlives the id.

        Only the unknown value has the code 0.
        """
        return np.append(0, scrambled(self._index.keys))

    def faded(self, share: float) -> Self:
        faded = copy.copy(self)
        faded.counts = np.where(self.counts, np.maximum(self.counts * share, MIN_COUNT), 0)
        return faded


class VocabularyBuilder:
    """Keeps up to `limit` of the most frequent values, of the `known` ones and of new batches."""

    def __init__(self, known: Vocabulary, limit: int, least_count: float = 0) -> None:
        counts = np.maximum(known.counts[FIRST_ID:], least_count)
        self._counter = Counter(limit, keys_of(known.values), counts)
        self._values, self._missing = [known.values], known.counts[MISSING_ID]
        self._least_count = least_count

    def add(self, values: pa.Array) -> np.ndarray:
        """Count the values, and give their keys."""
        keys = keys_of(values)
        present = np.flatnonzero(keys != MISSING)
        self._missing += len(keys) - len(present)
        self._values.append(values.take(present[self._counter.add(keys[present])]))
        if self._counter.is_full:
            self._trim()
        return keys

    @property
    def has_dropped(self) -> bool:
        return self._counter.has_dropped

    def build(self) -> Vocabulary:
        self._trim()
        kept = self._counter.counts >= self._least_count
        counts = np.append([0, self._missing], self._counter.counts[kept])
        return Vocabulary(self._values[0].filter(kept), counts)

    def _trim(self) -> None:
        self._values = [pa.concat_arrays(self._values).take(self._counter.trim())]
