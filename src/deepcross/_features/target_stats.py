"""Click rates and counts of column combinations, as inputs to the network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from deepcross._features.keys import KeyIndex, combined_keys, most_frequent
from deepcross._jit import kernel

PRIOR_ROWS = 1.5  # A rate is smoothed with this many rows at the base rate.
COUNT_SCALE = 0.5
WIDTH = 2


@dataclass
class TargetStatistic:
    """Clicks and rows for each combination of some columns' values.

    It gives two inputs: the smoothed rate's logit less the base rate's, and the log of the rows.
    """

    columns: tuple[str, ...]
    index: KeyIndex = field(default_factory=KeyIndex)
    # Weighted (clicks, rows) by id. No combination has the id 0, so that line is the whole log's.
    totals: np.ndarray = field(default_factory=lambda: np.zeros((1, 2)), repr=False)
    # If set, counts are scaled to a log of this many rows. Where the log grows day by day, the
    # network would otherwise be served larger counts than it has ever been trained on.
    nominal_rows: float = 0.0

    def look_up(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        """The id of each row's combination; 0 if it, or one of its values, is unknown."""
        return self.index.find(combined_keys(codes))

    def admit(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        """Like `look_up`, but a new combination of known values gets an id."""
        keys, found = combined_keys(codes), np.zeros(len(codes[0]), np.int32)
        is_known = np.all(codes, axis=0)
        found[is_known] = self.index.add(keys[is_known])
        if len(self.totals) <= len(self.index):  # Room to spare, until the next `trim`.
            more = 2 * len(self.index) - len(self.totals) + 1
            self.totals = np.pad(self.totals, ((0, more), (0, 0)))
        return found

    def trim(self, limit: int) -> None:
        """Keep the combinations with the most rows, the earliest on a tie."""
        kept = most_frequent(self.totals[1 : len(self.index) + 1, 1], limit)
        self.index = KeyIndex(self.index.keys[kept])
        self.totals = self.totals[np.append(0, kept + 1)]

    def count(self, found: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        _add(self.totals, found, labels, weights)

    def fill(self, found: np.ndarray, out: np.ndarray, start: int) -> None:
        """Write the inputs to `out`, from column `start`."""
        scale = self.nominal_rows / max(self.totals[0, 1], 1) or 1.0
        _describe(self.totals, scale, found, out, start)

    def fill_without(
        self,
        found: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        out: np.ndarray,
        start: int,
    ) -> None:
        """Write the inputs of rows that were counted, as they would be without those rows."""
        self.count(found, labels, -weights)
        self.fill(found, out, start)
        self.count(found, labels, weights)


@kernel
def _add(totals: np.ndarray, found: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
    clicks = rows = 0.0
    for i in range(len(found)):
        clicks, rows = clicks + weights[i] * labels[i], rows + weights[i]
        if found[i]:
            totals[found[i], 0] += weights[i] * labels[i]
            totals[found[i], 1] += weights[i]
    totals[0, 0] += clicks
    totals[0, 1] += rows


@kernel
def _describe(
    totals: np.ndarray, scale: float, found: np.ndarray, out: np.ndarray, start: int
) -> None:
    base = (totals[0, 0] + 0.5) / (totals[0, 1] + 1)
    for i in range(len(found)):
        clicks, rows = (totals[found[i], 0], totals[found[i], 1]) if found[i] else (0.0, 0.0)
        odds = (clicks / base + PRIOR_ROWS) / ((rows - clicks) / (1 - base) + PRIOR_ROWS)
        out[i, start] = math.log(np.float32(odds))
        out[i, start + 1] = COUNT_SCALE * math.log(np.float32(1 + scale * rows))
