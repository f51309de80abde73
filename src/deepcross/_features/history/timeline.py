"""One subject's counters, as they stood after each event.

A state is a row of doubles: the first and the last time that its key was seen, its clicks at each
half-life, and its rows at each half-life. Counts are decayed to the last time. Two states of one
key merge into the state of all their events, in whichever order those came.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross._features.keys import MISSING, most_frequent
from deepcross._jit import kernel

FIRST, LAST, COUNTS = 0, 1, 2  # Columns of a state. The counts start at the third.


def empty_states(shape: tuple[int, ...], half_lives: np.ndarray) -> np.ndarray:
    """The states of keys that were never seen."""
    states = np.zeros((*shape, COUNTS + 2 * len(half_lives)))
    states[..., FIRST], states[..., LAST] = np.inf, -np.inf
    return states


@dataclass(frozen=True, eq=False)
class Timeline:
    """States in order of key, and then of time. Each counts its key's earlier events too."""

    keys: np.ndarray
    states: np.ndarray
    half_lives: np.ndarray

    @classmethod
    def empty(cls, half_lives: np.ndarray) -> Self:
        return cls(np.empty(0, np.int64), empty_states((0,), half_lives), half_lives)

    @classmethod
    def of_events(
        cls,
        keys: np.ndarray,
        *,
        times: np.ndarray,
        clicks: np.ndarray,
        rows: np.ndarray,
        half_lives: np.ndarray,
    ) -> Self:
        order = np.lexsort([times, keys])
        order = order[keys[order] != MISSING]
        columns = np.column_stack([times[order], clicks[order], rows[order]])
        states = np.repeat(columns, [COUNTS, len(half_lives), len(half_lives)], axis=1)
        _accumulate(keys[order], states, half_lives)
        return cls(keys[order], states, half_lives)

    def add_to(self, states: np.ndarray, keys: np.ndarray, cutoffs: np.ndarray) -> None:
        """Merge into each of the `states` what its key had counted before its cutoff."""
        _look_up(self.keys, self.states, self.half_lives, keys, cutoffs, states)

    def plus(self, other: Self) -> Self:
        """The last state of each key, over the events of both timelines."""
        keys = np.empty(len(self.keys) + len(other.keys), np.int64)
        states = np.empty((len(keys), self.states.shape[1]))
        size = _join(
            self.keys, self.states, other.keys, other.states, self.half_lives, keys, states
        )
        return type(self)(keys[:size], states[:size], self.half_lives)

    def strongest(self, limit: int) -> Self:
        """The keys with the most rows left, at the longest half-life. It follows `plus`."""
        log_rows = np.log2(self.states[:, -1]) + self.states[:, LAST] / self.half_lives[-1]
        kept = most_frequent(log_rows, limit)
        return type(self)(self.keys[kept], self.states[kept], self.half_lives)


@kernel
def _merge(state: np.ndarray, other: np.ndarray, half_lives: np.ndarray) -> None:
    """Add the events of `other`, which must have some, to `state`."""
    gap = other[LAST] - state[LAST]
    for scale in range(len(half_lives)):
        decay = math.exp(-math.log(2) * abs(gap) / half_lives[scale])
        own_share, other_share = (decay, 1.0) if gap > 0 else (1.0, decay)
        for column in (COUNTS + scale, COUNTS + len(half_lives) + scale):
            state[column] = own_share * state[column] + other_share * other[column]
    state[FIRST] = min(state[FIRST], other[FIRST])
    state[LAST] = max(state[LAST], other[LAST])


@kernel
def _accumulate(keys: np.ndarray, states: np.ndarray, half_lives: np.ndarray) -> None:
    for i in range(1, len(keys)):
        if keys[i] == keys[i - 1]:
            _merge(states[i], states[i - 1], half_lives)


@kernel
def _look_up(
    keys: np.ndarray,
    states: np.ndarray,
    half_lives: np.ndarray,
    wanted: np.ndarray,
    cutoffs: np.ndarray,
    out: np.ndarray,
) -> None:
    """All the binary searches take each step together, so that their reads of memory overlap."""
    found, size = np.zeros(len(wanted), np.int64), len(keys)
    while size > 1:  # Find the last state that is before each key and cutoff, or else the first.
        step = size // 2
        for i in range(len(wanted)):
            middle = found[i] + step
            is_before = keys[middle] < wanted[i]
            if keys[middle] == wanted[i]:
                is_before = states[middle, LAST] < cutoffs[i]
            found[i] += step * is_before
        size -= step
    for i in range(len(wanted)):
        if size and keys[found[i]] == wanted[i] and states[found[i], LAST] < cutoffs[i]:
            _merge(out[i], states[found[i]], half_lives)


@kernel
def _join(
    left_keys: np.ndarray,
    left: np.ndarray,
    right_keys: np.ndarray,
    right: np.ndarray,
    half_lives: np.ndarray,
    keys: np.ndarray,
    states: np.ndarray,
) -> int:
    """Walk both timelines in order of key. Returns how many `keys` and `states` it has filled."""
    i = j = size = 0
    while i < len(left_keys) or j < len(right_keys):
        is_left = j == len(right_keys) or (i < len(left_keys) and left_keys[i] <= right_keys[j])
        key = left_keys[i] if is_left else right_keys[j]
        right_start = j
        while i < len(left_keys) and left_keys[i] == key:
            i += 1
        while j < len(right_keys) and right_keys[j] == key:
            j += 1
        keys[size] = key
        for column in range(states.shape[1]):
            states[size, column] = left[i - 1, column] if is_left else right[j - 1, column]
        if is_left and j > right_start:
            _merge(states[size], right[j - 1], half_lives)
        size += 1
    return size
