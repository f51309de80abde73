"""A sample of a log's distinct rows, each with all of its occurrences, in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from deepcross._world import ALONE, World

MAX_KEYS = 2**18

_empty = partial(np.empty, 0, np.int64)


class KeyedRows(NamedTuple):
    keys: np.ndarray
    labels: np.ndarray
    counts: np.ndarray | None = None  # The impressions of each, if they are the halves of totals.

    @property
    def impressions(self) -> np.ndarray:
        return np.ones(len(self.keys), np.int64) if self.counts is None else self.counts


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RowSample:
    """The least row keys, in order. Keys are hashes, so these are a random sample (bottom-k).

    >>> sample = RowSample.of([KeyedRows(np.array([5, 2, 5]), np.array([1, 0, 1]))])
    >>> sample.keys.tolist(), sample.rows.tolist(), sample.clicks.tolist()
    ([2, 5], [1, 2], [0, 2])
    """

    keys: np.ndarray = field(default_factory=_empty)
    rows: np.ndarray = field(
        default_factory=_empty
    )  # With each key. A total counts its impressions.
    clicks: np.ndarray = field(default_factory=_empty)  # Among those rows.

    @classmethod
    def of(cls, blocks: Iterable[KeyedRows], world: World = ALONE) -> Self:
        """The sample of all the workers' blocks."""
        sample = cls()
        for block in blocks:
            kept = sample.covers(block.keys) & (block.impressions > 0)
            rows = block.impressions[kept]
            added = cls(keys=block.keys[kept], rows=rows, clicks=rows * block.labels[kept])
            sample = sample.merged(added)
        return world.reduce(sample, cls.merged)

    def merged(self, other: Self) -> Self:
        keys, numbers = np.unique(np.append(self.keys, other.keys), return_inverse=True)

        def total(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.bincount(numbers, np.append(ours, theirs))[:MAX_KEYS].astype(np.int64)

        return type(self)(
            keys=keys[:MAX_KEYS],
            rows=total(self.rows, other.rows),
            clicks=total(self.clicks, other.clicks),
        )

    @property
    def is_complete(self) -> bool:
        """Whether it holds every row of the log."""
        return len(self.keys) < MAX_KEYS

    @property
    def share(self) -> float:
        """Of all possible keys, those that the sample would hold."""
        return 1.0 if self.is_complete else float(self.keys[-1]) / 2**64 + 0.5

    @property
    def rare_class(self) -> np.ndarray:
        """For each key, its rows of whichever class is the rarer in the log."""
        return self.clicks if 2 * self.clicks.sum() <= self.rows.sum() else self.rows - self.clicks

    def covers(self, keys: np.ndarray) -> np.ndarray:
        """Which of these keys the sample would hold, if the log had them."""
        return np.ones(len(keys), bool) if self.is_complete else keys <= self.keys[-1]

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of those keys that the sample holds, and their positions in it."""
        if not len(self.keys):
            return _empty(), _empty()
        covered = np.flatnonzero(self.covers(keys))
        places = np.searchsorted(self.keys, keys[covered]).clip(max=len(self.keys) - 1)
        is_found = self.keys[places] == keys[covered]
        return covered[is_found], places[is_found]
