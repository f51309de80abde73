"""Target statistics: the click rate and the count of each combination of some fields' values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from deepcross._features.keys import KeyIndex, combined_keys, most_frequent
from deepcross._jit import kernel

PRIOR_ROWS = 1.5  # A rate is smoothed with this many rows at the base rate.
COUNT_SCALE = 0.5  # Keeps the logarithm of a count near unit scale.
WIDTH = 2  # Inputs that one statistic gives the network.


@dataclass
class TargetStatistic:
    """Clicks and rows for each combination of some fields' values.

    It gives two inputs: the smoothed rate's logit less the base rate's, and the log of the rows.
    """

    fields: tuple[str, ...]  # Their names.
    index: KeyIndex = field(default_factory=KeyIndex)
    # Weighted (clicks, rows) by id. No combination has the id 0, so row 0 is for the whole log.
    totals: np.ndarray = field(default_factory=lambda: np.zeros((1, 2)), repr=False)
    # If set, counts are scaled to a log of this many rows. Where the log grows day by day, the
    # network would otherwise be served larger counts than it has ever been trained on.
    nominal_rows: float = 0.0
    output: int = 0  # Whose clicks it counts. Those of a number are its `Target.shares`.

    def look_up(self, hashes: Sequence[np.ndarray]) -> np.ndarray:
        """The id of each row's combination of `Vocabulary.hashes`, or 0 if it is unknown."""
        return self.index.find(combined_keys(hashes))

    def insert(self, hashes: Sequence[np.ndarray]) -> np.ndarray:
        """Like `look_up`, but a new combination of known values gets an id."""
        keys = combined_keys(hashes)
        ids = np.zeros(len(keys), np.int32)
        is_known = np.all(hashes, axis=0)
        ids[is_known] = self.index.add(keys[is_known])
        self._make_room()
        return ids

    def summary(self) -> tuple[np.ndarray, np.ndarray]:
        """The combinations' keys and the totals, for another statistic to `merge`."""
        return self.index.keys, self.totals[: len(self.index) + 1]

    def merge(self, keys: np.ndarray, totals: np.ndarray) -> None:
        ids = self.index.add(keys)
        self._make_room()
        self.totals[np.append(0, ids)] += totals

    def _make_room(self) -> None:
        if len(self.totals) <= len(self.index):  # Grow by doubling. `trim` frees the spare rows.
            more = 2 * len(self.index) - len(self.totals) + 1
            self.totals = np.pad(self.totals, ((0, more), (0, 0)))

    def trim(self, limit: int) -> None:
        """Keep the combinations with the most rows, the earliest on a tie."""
        kept = most_frequent(self.totals[1 : len(self.index) + 1, 1], limit)
        self.index = KeyIndex(self.index.keys[kept])
        self.totals = self.totals[np.append(0, kept + 1)]

    def count(self, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        _add(self.totals, ids, labels, weights)

    def fill(self, ids: np.ndarray, out: np.ndarray) -> None:
        """Write the inputs to `out`, which has a row for each input and a column for each id."""
        scale = self.nominal_rows / max(self.totals[0, 1], 1) or 1.0
        _write_odds_and_counts(self.totals, scale, ids, out[0], out[1])
        np.log(out, out=out)
        out[1] *= COUNT_SCALE

    def fill_out_of_fold(
        self, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray, out: np.ndarray
    ) -> None:
        """Like `fill`, for a fold of counted rows. Their own labels are left out of the totals."""
        other_folds = replace(self, totals=self.totals.copy())
        other_folds.count(ids, labels, -weights)
        other_folds.fill(ids, out)


@kernel
def _add(totals: np.ndarray, ids: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
    """Row 0 takes the unknown combinations, which spares a branch, and is overwritten last."""
    all_clicks, all_rows = totals[0, 0], totals[0, 1]
    clicks = rows = 0.0
    for i in range(len(ids)):
        clicks, rows = clicks + weights[i] * labels[i], rows + weights[i]
        totals[np.uint32(ids[i]), 0] += weights[i] * labels[i]
        totals[np.uint32(ids[i]), 1] += weights[i]
    totals[0, 0], totals[0, 1] = all_clicks + clicks, all_rows + rows


@kernel
def _write_odds_and_counts(
    totals: np.ndarray, scale: float, ids: np.ndarray, odds: np.ndarray, counts: np.ndarray
) -> None:
    base = (totals[0, 0] + 0.5) / (totals[0, 1] + 1)
    for i in range(len(ids)):
        is_known = ids[i] != 0
        clicks = totals[np.uint32(ids[i]), 0] * is_known
        rows = totals[np.uint32(ids[i]), 1] * is_known
        odds[i] = (clicks / base + PRIOR_ROWS) / ((rows - clicks) / (1 - base) + PRIOR_ROWS)
        counts[i] = 1 + scale * rows
