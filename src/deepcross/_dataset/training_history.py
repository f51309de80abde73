"""The history of training rows and validation rows, and the counters that a model keeps."""

import copy
import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from deepcross._dataset.holdout import Holdout
from deepcross._dataset.replay import Measures, replay, sample_times, with_cutoffs
from deepcross._dataset.spool import Spool
from deepcross._features.encoder import Encoder
from deepcross._features.history.history import MAX_TRAINED_LAG, MIN_STOPPED_LAG, History, lags_of
from deepcross._features.history.spec import CLICKS, DAY, GROUP, ROWS, times_of
from deepcross._features.keys import MISSING, scrambled
from deepcross._threads import Threads

STALE_SHARE = 0.03  # Of the training rows, which see a feed that has stopped.
MAX_UNSETTLED_EVENTS = 500_000  # An update needs those of the last delay one by one.
# Up to such a share of the times, so far after all the others, are mistakes.
STRAY_GAPS = {0.001: DAY, 0.02: 30 * DAY}

logger = logging.getLogger("deepcross")


class TrainingReplay:
    """Gathers a job's events, and replays them. `history` ends with the training rows' events."""

    def __init__(self, history: History, events: Spool, threads: Threads) -> None:
        # The rows of an update are known to be new, so all count, whatever their times.
        self._initial = History(store=history.store)
        self.history = history
        self._events = events
        self._threads = threads

    def add_training_events(self, keys: Spool) -> None:
        """Take the events of the scanned rows, before those are resampled."""
        end = max(_last_time(keys), self.history.trained_until)
        self.history = replace(self.history, trained_until=end)
        self._add_events(keys, until=end)

    def training_measures(
        self, keys: Spool, holdout: Holdout | None, rng: np.random.Generator
    ) -> Measures:
        """Some rows get stale history, but none that `holdout` will choose."""
        holdout = copy.deepcopy(holdout)

        def rows() -> Iterator[pa.RecordBatch]:
            for block in keys.blocks():
                lags = _random_lags(block, rng)
                if holdout:
                    lags[holdout.choose(block)] = 0
                yield self._rows(block, lags)

        last_cutoff = self.history.trained_until - self.history.spec.delay
        keep_from = max(last_cutoff, self._start_of_last_events())
        measures, history = replay(
            self._initial, self._events, rows(), self._threads, keep_from=keep_from
        )
        self.history = replace(self.history, store=history.store.settled_before(keep_from))
        return measures

    def validation_measures(self, keys: Spool, *, original: Spool) -> Measures:
        """For rows that the user gave. Their `original` events count for them, and are not kept."""
        self._add_events(original, until=np.inf)
        rows = (self._rows(block, lags=0) for block in keys.blocks())
        measures, _ = replay(self._initial, self._events, rows, self._threads)
        return measures

    def _add_events(self, keys: Spool, until: float) -> None:
        """Any worker's event may count for a row, so each worker keeps them all."""
        columns = [*self.history.spec.row_columns, CLICKS, ROWS]

        def events(block: pa.RecordBatch) -> pa.RecordBatch:
            is_event = (times_of(block) <= until) & (block[ROWS].to_numpy() > 0)
            return block.select(columns).filter(is_event)

        for block in keys.world.interleave(map(events, keys.blocks())):
            self._events.append(block)

    def _rows(self, keys: pa.RecordBatch, lags: np.ndarray | float) -> pa.RecordBatch:
        columns = [*self.history.spec.row_columns, GROUP]
        rows = keys.select([name for name in columns if name in keys.schema.names])
        return with_cutoffs(rows, self.history.cutoffs(rows) - lags)

    def _start_of_last_events(self) -> float:
        if self._events.rows <= MAX_UNSETTLED_EVENTS:
            return -np.inf
        share = 1 - MAX_UNSETTLED_EVENTS / self._events.rows
        return float(np.quantile(sample_times(self._events), share, method="lower")) + 1


def usual_lag(encoder: Encoder, valid: Spool) -> float:
    """The lag that hardly any of the encoded validation rows exceeds."""
    lag_feature = encoder.history_features[0]
    own = [lags_of(lag_feature.numbers(block)) for block in valid.blocks()]
    lags = np.concatenate(valid.world.sum(own))
    if np.isnan(lags).all():
        logger.warning(
            "no validation row has any history. Check that the times are right, and that the log "
            "is much longer than --delay."
        )
        return 0.0
    return float(np.nanquantile(lags, 0.999))


def _random_lags(rows: pa.RecordBatch, rng: np.random.Generator) -> np.ndarray:
    """A group takes its earliest cutoff, so all its rows get one draw, from its hash."""
    draws = rng.random(len(rows))
    if GROUP in rows.schema.names:
        groups = rows[GROUP].to_numpy()
        draws = np.where(groups == MISSING, draws, scrambled(groups).view(np.uint64) / 2.0**64)
    exponents = np.minimum(draws / STALE_SHARE, 1)
    lags = MIN_STOPPED_LAG * (MAX_TRAINED_LAG / MIN_STOPPED_LAG) ** exponents
    return np.where(draws < STALE_SHARE, np.round(lags), 0)


def _last_time(rows: Spool) -> float:
    """The latest time that is no stray. A stray would make all later events seem counted."""
    total_rows = rows.world.sum(rows.rows)
    count = 2 + int(max(STRAY_GAPS) * total_rows)
    latest = np.empty(0)
    for block in rows.blocks():
        latest = np.sort(np.append(latest, times_of(block)))[-count:]
    latest = np.sort(rows.world.concatenate(latest))[-count:]
    rows_after = np.arange(len(latest) - 1, 0, -1)
    is_stray = [
        (np.diff(latest) > gap) & (rows_after <= 1 + share * total_rows)
        for share, gap in STRAY_GAPS.items()
    ]
    gaps = np.flatnonzero(np.any(is_stray, axis=0))
    if not len(gaps):
        return float(latest[-1])
    logger.warning(
        f"history leaves out the last {len(latest) - 1 - gaps[0]:,} rows, whose times are over a "
        "day after all the others"
    )
    return float(latest[gaps[0]])
