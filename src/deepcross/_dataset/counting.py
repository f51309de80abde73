"""Fill the statistics from a log: all at once, or period by period."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from deepcross._dataset.dataset import BLOCK_ROWS
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.spool import Spool, scatter
from deepcross._features.encoder import Encoder
from deepcross._features.rows import STATISTICS, TIME, labels_of, weights_of
from deepcross._features.target_stats import TargetStatistic
from deepcross._progress import progress
from deepcross._threads import Threads

BUDGET = 16  # All statistics together keep this many times `max_values`.
MAX_PERIODS, SHORT_LOG_PERIODS = 64, 8
_HOME = "home"

logger = logging.getLogger("deepcross")


def period_starts(times: np.ndarray, *, may_split_days: bool) -> np.ndarray:
    """The days on which periods begin, from a sample of times. A stray time begins none.

    >>> period_starts(np.array([0.0] + [7.1, 7.5, 8.2, 9.9] * 99), may_split_days=True).tolist()
    [7.0, 8.0, 9.0]
    """
    shares = (np.arange(MAX_PERIODS) + 0.5) / MAX_PERIODS
    days = np.unique(np.floor(np.quantile(times, shares, method="lower")))
    if len(days) >= 3 or not may_split_days:
        return days
    return np.unique(
        np.quantile(times, shares[:: MAX_PERIODS // SHORT_LOG_PERIODS], method="lower")
    )


class Counting:
    def __init__(self, encoder: Encoder, max_values: int, threads: Threads) -> None:
        self._encoder, self._threads = encoder, threads
        share = BUDGET * max_values // max(len(encoder.statistics), 1)
        self._limit, self._trimmed = max(1, min(max_values, share)), set[tuple[str, ...]]()

    def at_once(self, shards: Sequence[Spool]) -> None:
        """Count every row exactly, so that a fold of rows can be taken out again."""
        self._each_block(shards, self._learn, "Counting")
        self._finish()
        for statistic in self._encoder.statistics:
            if statistic.columns in self._trimmed:  # A value may have been dropped and come back.
                statistic.totals[:] = 0
        if self._trimmed:
            self._each_block(shards, self._recount, "Counting again")

    def by_period(
        self, spools: Sequence[Spool], starts: np.ndarray | None, metadata: TrainingMetadata
    ) -> TrainingMetadata:
        """Give each row the statistics of earlier periods, and then count it. Old counts fade.

        With no `starts`, the rows are one period, which comes a day after the last.
        """
        periods = self._gather(spools, starts)
        usual = sum(period.rows for period in periods) / len(periods)
        for statistic in self._encoder.statistics:
            statistic.nominal_rows = statistic.nominal_rows or statistic.totals[0, 1] or usual
        for number, period in enumerate(periods):
            for block in period.batches(BLOCK_ROWS):
                described = block.append_column(STATISTICS, self._describe(block))
                scatter(
                    described.drop_columns(_HOME), block[_HOME].to_numpy(), spools, self._threads
                )
            days = 1.0
            if starts is not None:
                start = float(starts[number])
                latest = start - 1 if metadata.latest is None else metadata.latest
                days, metadata = start - latest, replace(metadata, latest=max(start, latest))
            for statistic in self._encoder.statistics:
                statistic.totals *= metadata.fading(days)
            self._each_block([period], self._learn, "Counting")
            period.clear()
        self._finish()
        return metadata

    def _gather(self, spools: Sequence[Spool], starts: np.ndarray | None) -> list[Spool]:
        """Move the rows to one spool for each period, noting where each came from."""
        count = 1 if starts is None else len(starts)
        periods = [Spool(spools[0].path.with_name(f"period-{n}")) for n in range(count)]
        for home, spool in enumerate(spools):
            for block in spool.batches(BLOCK_ROWS):
                places = np.zeros(len(block), np.int16)
                if starts is not None:
                    places[:] = np.digitize(block[TIME].to_numpy(), starts[1:])
                homes = pa.array(np.full(len(block), home, np.int16))
                scatter(block.append_column(_HOME, homes), places, periods, self._threads)
            spool.clear()
        return periods

    def _describe(self, block: pa.RecordBatch) -> pa.Array:
        out = np.empty((len(block), self._encoder.statistics_width), np.float32)
        self._encoder.fill_statistics(block, out, 0, self._threads)
        return pa.FixedSizeListArray.from_arrays(out.ravel(), out.shape[1])

    def _each_block(self, spools: Sequence[Spool], task: Callable[..., None], title: str) -> None:
        with progress(title, sum(spool.rows for spool in spools)) as advance:
            for block in _blocks(spools):
                codes = self._encoder.codes(block, self._threads)
                rows = labels_of(block), weights_of(block)
                jobs = [
                    (s, [codes[name] for name in s.columns], *rows)
                    for s in self._encoder.statistics
                ]
                self._threads.map(lambda job: task(*job), jobs)
                advance(len(block))

    def _learn(
        self, statistic: TargetStatistic, codes: list[np.ndarray], *rows: np.ndarray
    ) -> None:
        statistic.count(statistic.admit(codes), *rows)
        if len(statistic.index) > 2 * max(self._limit, 2**15):
            self._trim(statistic)

    def _recount(
        self, statistic: TargetStatistic, codes: list[np.ndarray], *rows: np.ndarray
    ) -> None:
        if statistic.columns in self._trimmed:
            statistic.count(statistic.look_up(codes), *rows)

    def _trim(self, statistic: TargetStatistic) -> None:
        if len(statistic.index) > self._limit:
            self._trimmed.add(statistic.columns)
        statistic.trim(self._limit)

    def _finish(self) -> None:
        self._threads.map(self._trim, self._encoder.statistics)
        if self._trimmed:
            logger.info(
                f"{len(self._trimmed)} statistics kept their {self._limit:,} most frequent values "
                "(max_values)"
            )


def _blocks(spools: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
    return (block for spool in spools for block in spool.batches(BLOCK_ROWS))
