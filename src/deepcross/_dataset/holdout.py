"""Two ways to hold out validation rows. Each is shown the batches of the log in order."""

import math

import numpy as np
import pyarrow as pa

from deepcross._dataset.spool import Spool
from deepcross._features.rows import TIME, labels_of
from deepcross._targets.counts import ClassCounts
from deepcross._targets.target import Target

TIE_BREAK_DAYS = 1e-7  # A hundredth of a second.


class RandomHoldout:
    """A stratified random sample, which does not depend on where the batches' edges fall."""

    def __init__(
        self, target: Target, counts: ClassCounts, share: float, rng: np.random.Generator
    ) -> None:
        self._target = target
        # For each stratum, the held-out rows' positions among its rows that are still to come.
        self._positions = [
            rng.choice(rows, _held_out_rows(rows, share), replace=False) for rows in counts.rows
        ]

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        """The positions of the held-out rows in the next batch."""
        strata = self._target.strata(labels_of(batch))
        chosen = []
        for stratum, positions in enumerate(self._positions):
            rows = np.flatnonzero(strata == stratum)
            chosen.append(rows[positions[positions < len(rows)]])
            self._positions[stratum] = positions[positions >= len(rows)] - len(rows)
        return np.concatenate(chosen)


class LatestHoldout:
    """The latest share of the rows. Among rows of one time, chance decides."""

    def __init__(self, spool: Spool, share: float, rng: np.random.Generator) -> None:
        wanted = _held_out_rows(spool.rows, share)
        latest_times = np.empty(0)
        self._positions = np.empty(0, np.int64)  # Among the rows that are still to come.
        start = 0
        for block in spool.blocks():
            times = block[TIME].to_numpy() + TIE_BREAK_DAYS * rng.random(len(block))
            times = np.append(latest_times, times)
            positions = np.append(self._positions, start + np.arange(len(block)))
            kept = np.sort(np.argsort(times, kind="stable")[-wanted:])
            latest_times, self._positions = times[kept], positions[kept]
            start += len(block)

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        """The positions of the held-out rows in the next batch."""
        chosen, later = np.split(self._positions, [np.searchsorted(self._positions, len(batch))])
        self._positions = later - len(batch)
        return chosen


def _held_out_rows(rows: int, share: float) -> int:
    return min(math.ceil(share * rows), rows - 1)  # At least one is left to train on.
