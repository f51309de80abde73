"""A column of numbers as categories: its common values, and ranges that hold the rest.

A network finds a cross with a category far sooner than one with a bare number.
"""

import numpy as np
import pyarrow as pa

from deepcross._features.vocabulary import (
    FIRST_ID,
    UNKNOWN_ID,
    Vocabulary,
    VocabularyBuilder,
    range_of,
)

MAX_COMMON, COMMON_COUNT = 1000, 10
MAX_RANGES, RANGE_ROWS = 8, 200
MIN_SHARE = 0.75  # Of the rows. Beside many common values, ranges add more noise than they tell.
SAMPLE_ROWS = 2**15


class NumberBuilder(VocabularyBuilder):
    """Ranges that are `known` stay as they are, so that their embeddings keep their meaning."""

    def __init__(self, known: Vocabulary, limit: int) -> None:
        first = known.first_range_id
        common = Vocabulary(known.values[: first - FIRST_ID], known.counts[:first])
        super().__init__(common, min(MAX_COMMON, limit), COMMON_COUNT)
        self._lows, self._range_counts = known.lows, known.counts[first:]
        self._sample, self._stride, self._seen = np.empty(0), 1, 0

    def add(self, values: pa.Array) -> np.ndarray:
        picked = values.to_numpy()[-self._seen % self._stride :: self._stride]
        self._sample, self._seen = np.append(self._sample, picked), self._seen + len(values)
        while len(self._sample) > 2 * SAMPLE_ROWS:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        return super().add(values)

    def build(self) -> Vocabulary:
        common = super().build()
        others = np.sort(self._sample[common.number_ids(self._sample) == UNKNOWN_ID])
        lows = self._lows if len(self._lows) else self._cut(others)
        if not len(lows):
            return common
        counts = self._stride * np.bincount(range_of(others, lows), minlength=len(lows))
        if len(self._lows):
            counts = counts + self._range_counts
        kept = ~np.isin(values := common.values.to_numpy(), lows)  # A low may have become common.
        counts = np.append(common.counts[np.append([True] * FIRST_ID, kept)], counts)
        return Vocabulary(pa.array(np.append(values[kept], lows)), counts, len(lows))

    def _cut(self, ordered: np.ndarray) -> np.ndarray:
        """The lowest value of each range. They hold about equal shares of the rows."""
        if len(ordered) < MIN_SHARE * np.count_nonzero(~np.isnan(self._sample)):
            return np.empty(0)
        count = min(MAX_RANGES, self._stride * len(ordered) // RANGE_ROWS)
        lows = np.unique(ordered[np.arange(count) * len(ordered) // max(count, 1)])
        return lows if len(lows) > 1 else np.empty(0)
