"""Three ways to hold out validation rows. Each is shown the batches of the log in order."""

import math
from typing import Protocol

import numpy as np
import pyarrow as pa

from deepcross._dataset.spool import Spool
from deepcross._features.keys import MISSING, scrambled
from deepcross._features.rows import GROUP, TIME, labels_of
from deepcross._settings import Settings
from deepcross._targets.counts import ClassCounts

MAX_ROWS = 200_000
# For a class below this share of the rows, the held-out share is raised until it has so many rows.
RARE_SHARE, WANTED_RARE_ROWS, MAX_RAISED_SHARE = 0.025, 100, 0.25
TIE_BREAK_DAYS = 1e-7  # A hundredth of a second.


class Holdout(Protocol):
    is_latest: bool

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        """The positions of the held-out rows in the next batch."""


def choose_holdout(
    keys: Spool, counts: ClassCounts, settings: Settings, rng: np.random.Generator
) -> Holdout:
    """The latest rows if they have times, or else random ones. Groups stay whole."""
    share = _held_out_share(counts, settings.valid_fraction)
    columns = keys.columns
    if GROUP not in columns:
        return (
            LatestHoldout(keys, share, rng)
            if TIME in columns
            else RandomHoldout(counts, share, rng)
        )
    if TIME in columns:
        latest = GroupHoldout(keys, share, seed=settings.seed, latest=True)
        if not latest.is_short:
            return latest
    return GroupHoldout(keys, share, seed=settings.seed, latest=False)


def _held_out_share(counts: ClassCounts, valid_fraction: float) -> float:
    """`valid_fraction`, but less for a large log, and more where a class is rare."""
    share = min(valid_fraction, MAX_ROWS / counts.rows.sum())
    if 0 < counts.rows.min() < RARE_SHARE * counts.rows.sum():
        return max(share, min(WANTED_RARE_ROWS / counts.rows.min(), MAX_RAISED_SHARE))
    return float(share)


class RandomHoldout:
    """A stratified random sample, which does not depend on where the batches' edges fall."""

    is_latest = False

    def __init__(self, counts: ClassCounts, share: float, rng: np.random.Generator) -> None:
        # For each stratum, the held-out rows' positions among its rows that are still to come.
        self._positions = [
            rng.choice(rows, _held_out_rows(rows, share), replace=False) for rows in counts.rows
        ]

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        strata = ClassCounts.strata(labels_of(batch))
        chosen = []
        for stratum, positions in enumerate(self._positions):
            rows = np.flatnonzero(strata == stratum)
            chosen.append(rows[positions[positions < len(rows)]])
            self._positions[stratum] = positions[positions >= len(rows)] - len(rows)
        return np.concatenate(chosen)


class LatestHoldout:
    """The latest share of the rows. Among rows of one time, chance decides."""

    is_latest = True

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
        chosen, later = np.split(self._positions, [np.searchsorted(self._positions, len(batch))])
        self._positions = later - len(batch)
        return chosen


class GroupHoldout:
    """Whole groups: a random sample, or with `latest` those that lie wholly in the latest rows."""

    def __init__(self, spool: Spool, share: float, *, seed: int, latest: bool) -> None:
        self.is_latest = latest

        def ranks(block: pa.RecordBatch) -> np.ndarray:
            chances: np.ndarray = scrambled(block[GROUP].to_numpy() ^ seed) / 2**64
            return np.array(block[TIME]) + TIE_BREAK_DAYS * chances if latest else chances

        wanted = _held_out_rows(spool.rows, share)
        top_ranks, top_groups = np.empty(0), np.empty(0, np.int64)
        for block in spool.blocks():
            top_ranks = np.append(top_ranks, ranks(block))
            kept = np.argsort(top_ranks, kind="stable")[-wanted:]
            top_ranks, top_groups = top_ranks[kept], np.append(top_groups, block[GROUP])[kept]
        if latest:
            for block in spool.blocks():
                earlier = block[GROUP].to_numpy()[ranks(block) < top_ranks[0]]
                top_groups = top_groups[~np.isin(top_groups, earlier)]
        self._groups = np.setdiff1d(top_groups, [MISSING])
        self.is_short = len(top_groups) < wanted / 2  # Most groups reach back in time.

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        return np.flatnonzero(np.isin(batch[GROUP].to_numpy(), self._groups))


def _held_out_rows(rows: int, share: float) -> int:
    return min(math.ceil(share * rows), max(rows - 1, 0))  # At least one is left to train on.
