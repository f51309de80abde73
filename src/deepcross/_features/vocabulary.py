"""The values of one field, each with an id and a count."""

import copy
import functools
from typing import Any, Self

import numpy as np
import pyarrow as pa

from deepcross._features.keys import (
    MISSING,
    KeyIndex,
    TopKCounter,
    number_keys,
    scrambled,
    text_keys,
)

UNKNOWN_ID, MISSING_ID, FIRST_ID = 0, 1, 2
MIN_DECAYED_COUNT = 1e-30  # Decay stops here, since a count of 0 means a value never seen.


def keys_of(values: pa.Array) -> np.ndarray:
    is_number = pa.types.is_floating(values.type)
    return number_keys(values.to_numpy()) if is_number else text_keys(values)


def bin_of(numbers: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The bin of each number, given where the bins start. The outer bins have no end."""
    return np.searchsorted(starts[1:], numbers, "right")


class Vocabulary:
    """Texts or doubles, numbered from `FIRST_ID`, with how often each id has been seen.

    >>> vocabulary = Vocabulary(pa.array(["a", "b"]), np.array([0, 0, 5, 3]))
    >>> vocabulary.ids(keys_of(pa.array(["b", None, "c"]))).tolist()
    [3, 1, 0]

    In a vocabulary of doubles, the last `bins` values are the starts of bins. A number that has no
    id of its own gets the id of its bin.

    >>> vocabulary = Vocabulary(pa.array([7.0, 1.0, 5.0]), np.ones(5), bins=2)
    >>> vocabulary.number_ids(np.array([7, 0, 4.9, 5, 99, np.nan])).tolist()
    [2, 3, 3, 4, 4, 1]
    """

    def __init__(self, values: pa.Array, counts: np.ndarray, bins: int = 0) -> None:
        self.values = values
        self.counts = counts  # By id.
        self.bins = bins
        self._index = KeyIndex(np.append(MISSING, keys_of(values)))

    @classmethod
    def empty(cls, value_type: pa.DataType) -> Self:
        return cls(pa.array([], value_type), np.zeros(FIRST_ID))

    def __len__(self) -> int:
        return FIRST_ID + len(self.values)

    @property
    def holds_text(self) -> bool:
        return not pa.types.is_floating(self.values.type)

    @property
    def first_bin_id(self) -> int:
        return len(self) - self.bins

    @property
    def bin_starts(self) -> np.ndarray:
        return np.array(self.values[self.first_bin_id - FIRST_ID :], np.float64)

    def value(self, value_id: int) -> Any:
        return self.values[int(value_id) - FIRST_ID].as_py()

    def ids(self, keys: np.ndarray) -> np.ndarray:
        """The id of each key, in the narrowest type that fits, since ids are spooled to disk."""
        return self._index.find(keys).astype(np.min_scalar_type(len(self)))

    def number_ids(self, numbers: np.ndarray) -> np.ndarray:
        ids = self.ids(number_keys(numbers))
        if self.bins:
            others = np.flatnonzero(ids == UNKNOWN_ID)
            ids[others] = self.first_bin_id + bin_of(numbers[others], self.bin_starts)
        return ids

    def ids_of(self, other: "Vocabulary") -> np.ndarray:
        """For each id of another vocabulary, the id that its value has in this one."""
        return np.append(UNKNOWN_ID, self._index.find(other._index.keys))

    def is_unknown(self, ids: np.ndarray, *, were_counted: bool) -> np.ndarray:
        """Which ids are unknown. If they `were_counted`, which would be without their own row."""
        if were_counted:
            return np.asarray((ids != MISSING_ID) & (self.counts[ids] <= 1))
        return np.asarray(ids == UNKNOWN_ID)

    @functools.cached_property
    def hashes(self) -> np.ndarray:
        """A hash of each id's value. An update may change a value's id, but never its hash.

        Only the unknown id has the hash 0.
        """
        return np.append(0, scrambled(self._index.keys))

    def recounted(self, change: np.ndarray) -> Self:
        """A copy with `change` added to the count of each id but the unknown one."""
        recounted = copy.copy(self)
        changed = np.maximum(self.counts + change, MIN_DECAYED_COUNT)
        recounted.counts = np.where(self.counts, changed, 0)
        return recounted

    def decayed(self, decay: float) -> Self:
        """A copy whose counts are multiplied by `decay`."""
        decayed = copy.copy(self)
        decayed.counts = np.where(
            self.counts, np.maximum(self.counts * decay, MIN_DECAYED_COUNT), 0
        )
        return decayed


class VocabularyBuilder:
    """Keeps up to `limit` of the most frequent values, among the `known` ones and new batches.

    A new value also needs `min_count` rows.
    """

    def __init__(self, known: Vocabulary, limit: int, *, min_count: float = 0) -> None:
        counts = np.maximum(known.counts[FIRST_ID:], min_count)
        self._counter = TopKCounter(limit, keys_of(known.values), counts)
        self._values = [known.values]  # Together, in the order of the counter's keys.
        self._missing = known.counts[MISSING_ID]
        self._min_count = min_count

    def add(self, values: pa.Array) -> np.ndarray:
        """Count the values, and return their keys."""
        keys = keys_of(values)
        present = np.flatnonzero(keys != MISSING)
        self._missing += len(keys) - len(present)
        new = present[self._counter.add(keys[present])]
        self._values.append(values.take(new))
        if self._counter.is_full:
            self._trim()
        return keys

    def merge(self, other: Self) -> None:
        """Add what another builder has counted. It must have started with no known values."""
        self._missing += other._missing
        new = self._counter.merge(other._counter)
        self._values.append(pa.concat_arrays(other._values).take(new))
        if self._counter.is_full:
            self._trim()

    @property
    def has_dropped(self) -> bool:
        return self._counter.has_dropped

    def build(self) -> Vocabulary:
        self._trim()
        is_kept = self._counter.counts >= self._min_count
        counts = np.append([0, self._missing], self._counter.counts[is_kept])
        return Vocabulary(self._values[0].filter(is_kept), counts)

    def _trim(self) -> None:
        self._values = [pa.concat_arrays(self._values).take(self._counter.trim())]
