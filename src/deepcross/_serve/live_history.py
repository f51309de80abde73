"""A served model's history, kept up to date from a folder of events."""

import logging
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._data import Label
from deepcross._data.values.categories import to_categories
from deepcross._dialect import Dialect
from deepcross._features.history import stored
from deepcross._features.history.feature import duration_text
from deepcross._features.history.history import History, lags_of
from deepcross._features.history.spec import CLICKS, MINUTE, ROWS, SECOND, times_of
from deepcross._features.history.store import SEGMENT_EVENTS, CounterStore
from deepcross._features.keys import MISSING, text_keys
from deepcross._features.row_keys import row_keys
from deepcross._runtime import Input, Scorer
from deepcross._runtime.metadata import COUNTERS_KEY, HISTORY_TABLES_KEY, HistoryEntry
from deepcross._serve.event_file import EventFormat
from deepcross._serve.event_folder import EventFolder
from deepcross._serve.metrics import FeedStatus
from deepcross._tables import stored as stored_tables
from deepcross._tables.joined import columns_to_read
from deepcross._targets.label import LabelTarget
from deepcross._targets.number import NumberTarget, Scaling
from deepcross._targets.target import Target

CLOCK_SKEW = MINUTE  # How far a client's clock may be from the server's.
UNSETTLED_EVENTS = 100_000  # These stay one by one, beside those of the last delay.
MAX_FUTURE_EVENTS = 1_000_000  # Held until their time comes. Further ones are dropped.

logger = logging.getLogger("deepcross")


class LiveHistory:
    """One thread calls `refresh`, and others may call anything else meanwhile.

    Which events count for a row depends on the row's own time. The server's clock only decides
    what to report, and what may be settled.
    """

    def __init__(self, scorer: Scorer, folder: Path, dialect: Dialect) -> None:
        assert scorer.history
        self._finished = self._history = stored.from_bytes(scorer.attachment(COUNTERS_KEY))
        self.spec = self._history.spec
        tables = scorer.attachment(HISTORY_TABLES_KEY)
        self._tables = stored_tables.from_bytes(tables) if tables else []
        event_format = EventFormat(
            spec=self.spec,
            tables=self._tables,
            target=_first_output(scorer.history),
            impressions=scorer.history.impressions,
            dialect=dialect,
        )
        self._folder = EventFolder(folder, event_format)
        self._counts: Counter[str] = Counter()
        self._newest = self._history.trained_until  # Of the events that were not in the future.
        self._future_times = np.empty(0)
        self._added_since_settling = 0
        self._started_at = time.time()
        self._has_stopped = False
        _compile_kernels(self._history)
        self._read_folder()

    def refresh(self) -> None:
        self._read_folder()
        last_write = self._folder.last_write or self._started_at
        silence = (time.time() - last_write) * SECOND
        has_stopped = silence > self.spec.delay + self._history.stopped_lag
        if has_stopped != self._has_stopped:
            self._has_stopped = has_stopped
            if has_stopped:
                logger.warning(
                    f"the feed has stopped: no event has come for {duration_text(silence)}. "
                    "Scores will lean less on history until it is back."
                )
            else:
                logger.info("the feed is back")

    @property
    def inputs(self) -> list[Input]:
        """The columns that it reads of a request."""
        tables = {name: table.spec.name for table in self._tables for name in table.cells}
        inputs = []
        for name in dict.fromkeys([*columns_to_read(self._tables, self.spec.columns), *tables]):
            is_time = name == self.spec.time
            role, form = ("time", self.spec.time_form) if is_time else ("categorical", "")
            table = tables.get(name, "")
            inputs.append(Input(name, role, name, form, table, dtype=object, row_shape=()))
        return inputs

    def measures(self, columns: dict[str, np.ndarray]) -> tuple[np.ndarray, list[str]]:
        """The measures of some rows, and warnings for the reply.

        The `columns` hold the time in seconds, and the hashed keys of the other `inputs`.
        """
        seconds = columns[self.spec.time]
        for table in self._tables:
            rows = table.rows(
                [columns[k] for k in table.spec.keys], seconds if table.spec.time else None
            )
            for name, cells in table.cells.items():
                own = columns.get(name, MISSING)
                columns[name] = np.where(
                    own == MISSING, text_keys(to_categories(cells.take(rows))), own
                )
        keys = [columns[name] for name in self.spec.key_columns]
        history = self._history
        measures = history.measures(self.spec.rows(seconds, keys))
        lags, warnings = lags_of(measures), []
        if count := np.count_nonzero(np.isnan(lags)):
            warnings.append(
                f"{count:,} of {len(lags):,} rows were scored without history: they have no time, "
                "or follow no recent event."
            )
        if len(stale := lags[lags > history.stopped_lag]):
            warnings.append(
                f"the history is stale: its last event is {duration_text(stale.max())} behind. "
                "Check the feed, and the rows' times."
            )
        return measures, warnings

    def status(self) -> FeedStatus:
        folder = self._folder
        return FeedStatus(
            events={
                result: self._counts[result]
                for result in ("on_time", "late", "future", "dropped", "before_training")
            }
            | {"repeated": folder.counts["repeated"]},
            bad_lines=folder.counts["bad_lines"],
            unreadable_files=folder.unreadable_files,
            lag_seconds=time.time() - self._newest / SECOND,
            has_stopped=self._has_stopped,
        )

    def _read_folder(self) -> None:
        newest_before = self._newest if self._counts else -np.inf  # Nothing is late at the start.
        for events in self._folder.new_events():
            self._finished = self._finished.with_events(self._admit(events, newest_before))
            self._added_since_settling += len(events)
            if self._added_since_settling >= SEGMENT_EVENTS:
                self._settle()
        unfinished = self._folder.unfinished_events()
        self._history = self._finished
        if unfinished:
            self._history = self._finished.with_events(pa.concat_batches(unfinished))

    def _admit(self, events: pa.RecordBatch, newest_before: float) -> pa.RecordBatch:
        """Count the events by their timing, and return those to keep."""
        times, is_new = times_of(events), self._finished.is_new(events)
        horizon = time.time() * SECOND + CLOCK_SKEW
        is_future = is_new & (times > horizon)
        is_late = is_new & (times < newest_before - max(self.spec.delay, CLOCK_SKEW))
        results = {
            "on_time": is_new & ~is_late & ~is_future,
            "late": is_late,
            "future": is_future,
            "before_training": ~is_new,
        }
        self._counts.update({result: int(mask.sum()) for result, mask in results.items()})
        self._newest = float(times[~is_future].max(initial=self._newest))
        if not is_future.any():
            return events
        if self._counts["future"] == is_future.sum():  # These are the first.
            logger.warning(
                f"events are dated up to {duration_text(times.max() - horizon + CLOCK_SKEW)} ahead "
                "of this server's clock. A time without a zone is taken to be in UTC."
            )
        waiting = self._future_times[self._future_times > horizon]
        if len(waiting) >= MAX_FUTURE_EVENTS:
            self._counts["dropped"] += int(is_future.sum())
            return events.filter(~is_future)
        self._future_times = np.append(waiting, times[is_future])
        return events

    def _settle(self) -> None:
        """Settle what no request for the present can need one by one."""
        self._added_since_settling = 0
        times = [times_of(segment.events) for segment in self._finished.store.recent]
        past = np.concatenate([np.empty(0), *times])
        past = past[past <= time.time() * SECOND]
        if len(past) > UNSETTLED_EVENTS:
            recent_from = np.partition(past, -UNSETTLED_EVENTS)[-UNSETTLED_EVENTS]
            limit = recent_from - self.spec.delay - CLOCK_SKEW
            self._finished = self._finished.settled_before(limit)


def _first_output(entry: HistoryEntry) -> Target:
    """As much of the model's first output as tells an event's click."""
    if entry.threshold is None:
        return LabelTarget(Label(entry.label, entry.positive), may_be_empty=entry.may_be_empty)
    return NumberTarget(entry.label, Scaling(threshold=entry.threshold))


def _compile_kernels(history: History) -> None:
    """Run them once, so that no request waits for the compiler."""
    spec, one = history.spec, np.ones(1)
    keys = [text_keys(pa.array(["key"]))] * len(spec.key_columns)
    rows = spec.rows(one, keys)
    events = rows.append_column(CLICKS, pa.array(one)).append_column(ROWS, pa.array(one))
    row_keys(events.columns, 1)
    store = CounterStore.empty(spec).with_events(events)
    store.settled_before(np.inf).look_up(rows, one)
