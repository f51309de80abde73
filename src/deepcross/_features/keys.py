"""Values as 64-bit keys, and a hash table that numbers them.

Vocabularies and target statistics both count and look up keys, so one table serves them all.
Stored models hold the results of the hash functions here, so those must never change.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from deepcross._jit import kernel, prefetch

MISSING = 0
MIXER = np.int64(-0x61C8864680B583EB)  # 2⁶⁴ over the golden ratio: odd, and evenly spread.
TILE = 1024  # So many keys are looked up together, and their slots stay in the cache meanwhile.
_EIGHT = np.uint64(8)
_NAN_BITS = np.float64("nan").view(np.int64)


def text_keys(texts: pa.StringArray) -> np.ndarray:
    """A hash of each text. Among a million texts, a collision has a chance of 1 in 4·10⁷."""
    if texts.null_count:
        texts = texts.fill_null("")
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).copy()
    keys = np.empty(len(texts), np.int64)
    _hash(np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), bounds, keys)
    return keys


def number_keys(values: np.ndarray) -> np.ndarray:
    """The bits of each double, arranged so that NaN is `MISSING` and -0 is 0."""
    return np.where(np.isnan(values), MISSING, (values + 0.0).view(np.int64) ^ _NAN_BITS)


def scrambled(keys: np.ndarray) -> np.ndarray:
    """Mix the bits of keys, since few bits vary among those of round numbers. Never returns 0."""
    for _ in range(2):
        keys = (keys ^ keys >> 32 & 0xFFFFFFFF) * MIXER + 1
    return np.asarray(keys | 1)


def most_frequent(counts: np.ndarray, limit: int) -> np.ndarray:
    """The positions of the greatest counts, in order. A tie goes to the earliest."""
    if len(counts) <= limit:
        return np.arange(len(counts))
    cutoff = np.partition(counts, -limit)[-limit]
    is_kept = counts > cutoff
    is_kept[np.flatnonzero(counts == cutoff)[: limit - np.count_nonzero(is_kept)]] = True
    return np.flatnonzero(is_kept)


def combined_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One key for each row of some columns of ids or hashes. The int64 arithmetic wraps."""
    keys = np.zeros(len(columns[0]), np.int64)
    for ids in columns:
        keys += ids
        keys *= MIXER
    return keys


class KeyIndex:
    """A hash table that gives keys the ids 1, 2, 3... as they arrive. An absent key has the id 0.

    >>> index = KeyIndex(np.array([70, 80]))
    >>> index.add(np.array([90, 70])).tolist(), index.find(np.array([80, 60])).tolist()
    ([3, 1], [2, 0])
    """

    def __init__(self, keys: np.ndarray | None = None) -> None:
        self._size = 0
        self._keys = np.zeros(1, np.int64)  # By id.
        self._slots = np.zeros(2, np.int32)  # Ids by hash, at most half full.
        if keys is not None:
            self.add(keys)

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> np.ndarray:
        return self._keys[1 : self._size + 1]

    def find(self, keys: np.ndarray) -> np.ndarray:
        return self._look_up(keys, insert=False)

    def add(self, keys: np.ndarray) -> np.ndarray:
        needed = self._size + len(keys)
        if needed >= len(self._keys):
            known, capacity = self.keys, 1 << needed.bit_length()
            self._keys, self._slots = np.empty(capacity, np.int64), np.zeros(2 * capacity, np.int32)
            self._size = 0
            self._look_up(known, insert=True)
        return self._look_up(keys, insert=True)

    def _look_up(self, keys: np.ndarray, *, insert: bool) -> np.ndarray:
        ids = np.empty(len(keys), np.int32)
        keys = np.require(keys, np.int64, ["C", "W"])  # One array type, so one compiled kernel.
        self._size = _probe(self._slots, self._keys, self._size, keys, insert, ids)
        return ids


class TopKCounter:
    """Finds the most frequent keys of a stream, in memory that depends only on `limit`.

    Whenever it holds twice its limit, it forgets all but the most frequent keys.
    """

    def __init__(self, limit: int, keys: np.ndarray, counts: np.ndarray) -> None:
        self.index = KeyIndex(keys)
        self.counts = counts.astype(np.float64)  # In the order of `index.keys`.
        self.has_dropped = False
        self._limit = limit

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Count the keys, and return where each new key first occurs among them."""
        known = len(self.index)
        ids = self.index.add(keys)
        self.counts = np.pad(self.counts, (0, len(self.index) - known))
        first_positions = np.empty(len(self.index) - known, np.int64)
        _count(ids, known, self.counts, first_positions)
        return first_positions

    def merge(self, other: "TopKCounter") -> np.ndarray:
        """Add another's counts, and return the positions of the new keys among its keys."""
        known = len(self.index)
        ids = self.index.add(other.index.keys)
        self.counts = np.pad(self.counts, (0, len(self.index) - known))
        self.counts[ids - 1] += other.counts
        self.has_dropped |= other.has_dropped
        return np.flatnonzero(ids > known)

    @property
    def is_full(self) -> bool:
        return len(self.index) > 2 * max(self._limit, 2**15)

    def trim(self) -> np.ndarray:
        """Keep the most frequent keys, the earliest on a tie, and return their old positions."""
        kept = most_frequent(self.counts, self._limit)
        self.has_dropped |= len(kept) < len(self.counts)
        self.index, self.counts = KeyIndex(self.index.keys[kept]), self.counts[kept]
        return kept


@kernel
def _hash(data: np.ndarray, bounds: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        start, stop = np.uint64(bounds[i]), np.uint64(bounds[i + 1])
        key = np.int64(stop - start) * MIXER  # An empty text stays `MISSING`.
        for at in range(start, stop, _EIGHT):
            word = np.int64(0)
            for j in range(at, min(at + _EIGHT, stop)):
                word = word << 8 | data[j]
            key = (key ^ word) * MIXER
            key ^= key >> 29 & 0x7FFFFFFFF
        keys[i] = key


@kernel
def _first_slot(key: int, mask: int) -> int:
    return int((key ^ key >> 32) * MIXER >> 32 & mask)


@kernel
def _probe(
    slots: np.ndarray, known: np.ndarray, size: int, keys: np.ndarray, insert: bool, ids: np.ndarray
) -> int:
    """Most keys are settled by their first slot, in loops with no branch to be mispredicted."""
    mask = len(slots) - 1
    firsts, unsettled = np.empty(TILE, np.uint32), np.empty(TILE, np.uint32)
    for start in range(0, len(keys), TILE):
        tile, found = keys[start : start + TILE], ids[start : start + TILE]
        for i in range(len(tile)):
            firsts[i] = _first_slot(tile[i], mask)
            prefetch(slots, firsts[i])
        for i in range(len(tile)):
            found[i] = slots[firsts[i]]
            prefetch(known, found[i])
        count = np.uint32(0)
        for i in range(len(tile)):
            unsettled[count] = i
            is_other = known[np.uint32(found[i])] != tile[i]
            count += np.uint32(is_other if found[i] else insert)
        for i in unsettled[:count]:
            slot = np.int64(firsts[i])
            while slots[slot] and known[slots[slot]] != tile[i]:
                slot = (slot + 1) & mask
            if insert and not slots[slot]:
                size += 1
                slots[slot], known[size] = size, tile[i]
            found[i] = slots[slot]
    return size


@kernel
def _count(ids: np.ndarray, known: int, counts: np.ndarray, first_positions: np.ndarray) -> None:
    for i in range(len(ids)):
        if not counts[ids[i] - 1]:
            first_positions[ids[i] - 1 - known] = i
        counts[ids[i] - 1] += 1
