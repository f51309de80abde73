"""A model's counters, with the rules for when a row may use them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.history.measures import measure, to_duration, width_of
from deepcross._features.history.spec import DAY, MINUTE, HistorySpec, times_of
from deepcross._features.history.store import CounterStore
from deepcross._features.history.timeline import LAST

MIN_STOPPED_LAG = MINUTE
MAX_TRAINED_LAG = DAY  # Training shows the network a feed that stopped up to this long ago.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class History:
    """A row has history if an event since training counts for it, and the feed is not long dead.

    Otherwise its measures are NaN, as they are for the ONNX file alone.
    """

    store: CounterStore
    trained_until: float = -np.inf  # The time of the latest event that training counted.
    usual_lag: float = np.inf  # Hardly any validation row's newest event was further behind.

    @property
    def spec(self) -> HistorySpec:
        return self.store.spec

    @property
    def stopped_lag(self) -> float:
        """The lag from which the feed is taken to have stopped."""
        return max(MIN_STOPPED_LAG, 2 * self.usual_lag)

    def for_scoring(self) -> Self:
        """Only an update needs training's last events one by one, so this settles them."""
        return self.settled_before(self.trained_until + 1)

    def is_new(self, events: pa.RecordBatch) -> np.ndarray:
        """Which events training has not counted."""
        return times_of(events) > self.trained_until

    def with_events(self, events: pa.RecordBatch) -> Self:
        return replace(self, store=self.store.with_events(events.filter(self.is_new(events))))

    def settled_before(self, time: float) -> Self:
        return replace(self, store=self.store.settled_before(time))

    def cutoffs(self, rows: pa.RecordBatch) -> np.ndarray:
        """The time before which events count for each row."""
        return np.asarray(times_of(rows) - self.spec.delay)

    def measures(self, rows: pa.RecordBatch, cutoffs: np.ndarray | None = None) -> np.ndarray:
        """The float32 measures of each row. Earlier `cutoffs` may replace the rows' own."""
        own_cutoffs = self.cutoffs(rows)
        states = self.store.look_up(rows, own_cutoffs if cutoffs is None else cutoffs)
        newest = states[0, :, LAST]
        max_lag = max(MAX_TRAINED_LAG, self.stopped_lag)
        has_history = (newest > self.trained_until) & (own_cutoffs - newest <= max_lag)
        measures = measure(self.spec, states, own_cutoffs)
        measures[~has_history] = np.nan
        return measures


def no_measures(spec: HistorySpec, rows: int) -> np.ndarray:
    """The measures of rows that have no history."""
    return np.full((rows, width_of(spec)), np.nan, np.float32)


def lags_of(measures: np.ndarray) -> np.ndarray:
    """How far each row's newest event is behind its cutoff. NaN if the row has no history."""
    return to_duration(measures[:, 0])
