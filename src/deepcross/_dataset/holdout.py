"""Three ways to hold out validation rows. Each is shown the batches of the log in order.

The workers choose from the whole log together, and each is then shown only its own batches.
"""

import math
from typing import Protocol

import numpy as np
import pyarrow as pa

from deepcross._dataset.resampling import Resampler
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


def choose_holdout(rows: Resampler, settings: Settings, rng: np.random.Generator) -> Holdout:
    """The latest rows if they have times, or else random ones. Groups stay whole."""
    keys, share = rows.keys, _held_out_share(rows.counts, settings.valid_fraction)
    columns = keys.columns
    if GROUP not in columns:
        return (
            LatestHoldout(keys, share, rng) if TIME in columns else RandomHoldout(rows, share, rng)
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

    def __init__(self, rows: Resampler, share: float, rng: np.random.Generator) -> None:
        drawn = rows.keys.world.broadcast_object(
            lambda: [
                rng.choice(n, _held_out_rows(n, share), replace=False) for n in rows.counts.rows
            ]
        )
        # For each stratum, the held-out rows' positions among its rows that are still to come.
        self._positions = [
            positions[positions >= earlier] - earlier
            for positions, earlier in zip(drawn, rows.earlier_counts.rows, strict=True)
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
        wanted = _held_out_rows(spool.world.sum(spool.rows), share)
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
        by_rank = spool.world.all_gather_object(latest_times)
        kept = np.sort(np.argsort(np.concatenate(by_rank), kind="stable")[-wanted:])
        kept -= sum(map(len, by_rank[: spool.world.rank]))
        self._positions = self._positions[kept[(kept >= 0) & (kept < len(latest_times))]]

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

        wanted = _held_out_rows(spool.world.sum(spool.rows), share)

        def highest(ranks: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            kept = np.argsort(ranks, kind="stable")[-wanted:]
            return ranks[kept], groups[kept]

        world = spool.world
        top_ranks, top_groups = np.empty(0), np.empty(0, np.int64)
        for block in spool.blocks():
            top_ranks, top_groups = highest(
                np.append(top_ranks, ranks(block)), np.append(top_groups, block[GROUP])
            )
        top_ranks, top_groups = highest(world.concatenate(top_ranks), world.concatenate(top_groups))
        if latest:
            reaches_back = np.zeros(len(top_groups), bool)
            for block in spool.blocks():
                earlier = block[GROUP].to_numpy()[ranks(block) < top_ranks[0]]
                reaches_back |= np.isin(top_groups, earlier)
            top_groups = top_groups[~world.reduce(reaches_back, np.logical_or)]
        self._groups = np.setdiff1d(top_groups, [MISSING])
        self.is_short = len(top_groups) < wanted / 2  # Most groups reach back in time.

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        return np.flatnonzero(np.isin(batch[GROUP].to_numpy(), self._groups))


def _held_out_rows(rows: int, share: float) -> int:
    return min(math.ceil(share * rows), max(rows - 1, 0))  # At least one is left to train on.
