"""Count a log into the target statistics: all at once, or period by period."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.spool import Spool, scatter
from deepcross._features.encoder import Encoder
from deepcross._features.rows import TIME, counted_of
from deepcross._features.target_stats import TargetStatistic
from deepcross._progress import progress
from deepcross._threads import Threads
from deepcross._world import World

TOTAL_BUDGET = 16  # All statistics together keep this many times `max_values`.
MAX_PERIODS, SHORT_LOG_PERIODS = 64, 8
_ORIGIN = "origin"  # A column that says which spool a row must go back to.

logger = logging.getLogger("deepcross")

# Finds the id of each row's combination in a statistic.
FindIds = Callable[[TargetStatistic, list[np.ndarray]], np.ndarray]


def period_starts(times: np.ndarray, *, may_split_days: bool) -> np.ndarray:
    """The days on which periods begin, from a sample of times. An outlier begins none.

    >>> period_starts(np.array([0.0] + [7.1, 7.5, 8.2, 9.9] * 99), may_split_days=True).tolist()
    [7.0, 8.0, 9.0]
    """
    shares = (np.arange(MAX_PERIODS) + 0.5) / MAX_PERIODS
    days = np.unique(np.floor(np.quantile(times, shares, method="lower")))
    if len(days) >= 3 or not may_split_days:
        return days
    fewer_shares = shares[:: MAX_PERIODS // SHORT_LOG_PERIODS]
    return np.unique(np.quantile(times, fewer_shares, method="lower"))


class StatisticsCounter:
    """Adds rows to an encoder's statistics, in place, and keeps each within its size.

    Each worker counts its own rows, and all end with the same statistics.
    """

    def __init__(self, encoder: Encoder, max_values: int, threads: Threads, world: World) -> None:
        self._world = world
        self._encoder = encoder
        self._threads = threads
        share = TOTAL_BUDGET * max_values // max(len(encoder.statistics), 1)
        self._limit = max(1, min(max_values, share))
        self._trimmed: set[tuple[str, ...]] = set()  # The statistics that have dropped values.

    def count_at_once(self, shards: Sequence[Spool]) -> None:
        """Count every row exactly, so that a fold of rows can later be subtracted."""
        self._add(shards)
        self._trim_all()
        if not self._trimmed:
            return
        # A value may have been dropped and come back, and so have too low a count.
        trimmed = [s for s in self._encoder.statistics if s.fields in self._trimmed]
        for statistic in trimmed:
            statistic.totals[:] = 0
        self._count(shards, trimmed, TargetStatistic.look_up, "Counting again")
        for statistic in trimmed:
            statistic.totals = self._world.sum(statistic.totals)

    def count_by_period(
        self, spools: Sequence[Spool], starts: np.ndarray | None, metadata: TrainingMetadata
    ) -> TrainingMetadata:
        """Store with each row the statistics of earlier periods, and then count it.

        Counts decay from one period to the next. With no `starts`, the rows are one period, a day
        after the last. Returns the metadata with its latest period brought up to date.
        """
        periods = self._split_by_period(spools, starts)
        mean_rows = self._world.sum(sum(period.rows for period in periods)) / len(periods)
        for statistic in self._encoder.statistics:
            statistic.nominal_rows = statistic.nominal_rows or statistic.totals[0, 1] or mean_rows
        for number, period in enumerate(periods):
            for block in period.blocks():
                rows = self._encoder.with_statistics(block.drop_columns(_ORIGIN), self._threads)
                scatter(rows, block[_ORIGIN].to_numpy(), spools, self._threads)
            days = 1.0
            if starts is not None:
                start = float(starts[number])
                previous = start - 1 if metadata.latest_period is None else metadata.latest_period
                days = start - previous
                metadata = replace(metadata, latest_period=max(start, previous))
            for statistic in self._encoder.statistics:
                statistic.totals *= metadata.decay(days)
            self._add([period])
            period.clear()
        self._trim_all()
        return metadata

    def _split_by_period(self, spools: Sequence[Spool], starts: np.ndarray | None) -> list[Spool]:
        """Move the rows to one spool for each period, noting where each came from."""
        count = 1 if starts is None else len(starts)
        periods = [spools[0].sibling(f"period-{number}") for number in range(count)]
        for origin, spool in enumerate(spools):
            for block in spool.blocks():
                period_of_row = np.zeros(len(block), np.int16)
                if starts is not None:
                    period_of_row[:] = np.digitize(block[TIME].to_numpy(), starts[1:])
                rows = block.append_column(_ORIGIN, pa.array(np.full(len(block), origin, np.int16)))
                scatter(rows, period_of_row, periods, self._threads)
            spool.clear()
        return periods

    def _add(self, spools: Sequence[Spool]) -> None:
        """Add the rows of all workers to the statistics."""
        statistics = self._encoder.statistics
        if not self._world.is_distributed:
            self._count(spools, statistics, TargetStatistic.insert, "Counting")
            return
        own = [TargetStatistic(s.fields, output=s.output) for s in statistics]
        self._count(spools, own, TargetStatistic.insert, "Counting")
        for statistic in statistics:
            for summary in self._world.all_gather_object(own.pop(0).summary()):
                statistic.merge(*summary)
                self._trim_if_full(statistic)
        self._trimmed = self._world.reduce(self._trimmed, set.union)

    def _count(
        self,
        spools: Sequence[Spool],
        statistics: Sequence[TargetStatistic],
        find_ids: FindIds,
        title: str,
    ) -> None:
        with progress(title, sum(spool.rows for spool in spools)) as advance:
            for spool in spools:
                for block in spool.blocks():
                    self._count_block(block, statistics, find_ids)
                    advance(len(block))

    def _count_block(
        self, block: pa.RecordBatch, statistics: Sequence[TargetStatistic], find_ids: FindIds
    ) -> None:
        hashes = self._encoder.hashes(block, self._threads)
        counted = {k: counted_of(block, k) for k in {s.output for s in statistics}}

        def count(statistic: TargetStatistic) -> None:
            ids = find_ids(statistic, [hashes[name] for name in statistic.fields])
            statistic.count(ids, *counted[statistic.output])
            self._trim_if_full(statistic)

        self._threads.map(count, statistics)

    def _trim_if_full(self, statistic: TargetStatistic) -> None:
        if len(statistic.index) > 2 * max(self._limit, 2**15):
            self._trim(statistic)

    def _trim(self, statistic: TargetStatistic) -> None:
        if len(statistic.index) > self._limit:
            self._trimmed.add(statistic.fields)
        statistic.trim(self._limit)

    def _trim_all(self) -> None:
        self._threads.map(self._trim, self._encoder.statistics)
        if self._trimmed:
            logger.info(
                f"{len(self._trimmed)} statistics kept their {self._limit:,} most frequent values "
                "(max_values)"
            )
