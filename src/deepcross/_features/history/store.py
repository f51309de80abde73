"""The counters of every subject, which can be read as they stood at any recent time."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.history.spec import CLICKS, ROWS, HistorySpec, times_of
from deepcross._features.history.timeline import Timeline, empty_states

SEGMENT_EVENTS = 2**16  # Segments are joined up to this size, so that a lookup visits few.
SPARE_KEYS = 0.25  # A subject may pass its limit by this share, so that it is seldom trimmed.


class Segment:
    """Some events, in any order. Their timelines are built when a cutoff first reaches them."""

    def __init__(self, spec: HistorySpec, events: pa.RecordBatch) -> None:
        self._spec = spec
        self.events = events
        self.first_time = float(times_of(events).min())

    @functools.cached_property
    def timelines(self) -> list[Timeline]:
        return _timelines(self._spec, self.events)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CounterStore:
    """Older events are `settled` into one state for each key. `recent` ones are kept one by one.

    So a lookup is exact for any cutoff from `settled_until` on, however late or early an event
    arrived. A store is immutable: one thread can read it while another makes the next.
    """

    spec: HistorySpec
    settled: tuple[Timeline, ...]  # One for each subject.
    settled_until: float = -np.inf
    recent: tuple[Segment, ...] = ()

    @classmethod
    def empty(cls, spec: HistorySpec) -> Self:
        nothing = Timeline.empty(np.array(spec.half_lives))
        return cls(spec=spec, settled=(nothing,) * len(spec.subjects))

    def with_events(self, events: pa.RecordBatch) -> Self:
        if not len(events):
            return self
        recent = list(self.recent)
        # Joining only segments of similar sizes keeps an event from being sorted again and again.
        while recent and len(recent[-1].events) <= min(
            2 * len(events), SEGMENT_EVENTS - len(events)
        ):
            events = pa.concat_batches([recent.pop().events, events])
        return replace(self, recent=(*recent, Segment(self.spec, events)))

    def settled_before(self, time: float) -> Self:
        """Settle the events before that time, and drop the faintest keys past the limit."""
        time = max(time, self.settled_until)
        due, recent = self.empty(self.spec).settled, []
        for segment in self.recent:
            if segment.first_time >= time:
                recent.append(segment)
                continue
            is_due = times_of(segment.events) < time
            timelines = _timelines(self.spec, segment.events.filter(is_due))
            due = tuple(map(Timeline.plus, due, timelines))
            if not is_due.all():
                recent.append(Segment(self.spec, segment.events.filter(~is_due)))
        settled = tuple(map(self._settle, self.settled, due))
        return replace(self, settled=settled, settled_until=time, recent=tuple(recent))

    def look_up(self, rows: pa.RecordBatch, cutoffs: np.ndarray) -> np.ndarray:
        """The states before each row's cutoff, of shape `(subjects, rows, columns of a state)`.

        A row whose cutoff is NaN, or before `settled_until`, finds nothing.
        """
        cutoffs = np.where(cutoffs >= self.settled_until, cutoffs, -np.inf)
        latest = cutoffs.max(initial=-np.inf)
        reached = [segment.timelines for segment in self.recent if segment.first_time < latest]
        keys = self.spec.subject_keys(rows)
        states = empty_states((len(keys), len(rows)), np.array(self.spec.half_lives))
        for subject, own_keys in enumerate(keys):
            # The candidates of a page share their user and their time, so one lookup serves all.
            is_shared = (own_keys == own_keys[:1]).all() and (cutoffs == cutoffs[:1]).all()
            own = slice(1 if is_shared else None)
            for timelines in (self.settled, *reached):
                timelines[subject].add_to(states[subject, own], own_keys[own], cutoffs[own])
            states[subject] = states[subject, own]
        return states

    def _settle(self, settled: Timeline, due: Timeline) -> Timeline:
        if not len(due.keys):
            return settled
        total = settled.plus(due)
        is_full = len(total.keys) > (1 + SPARE_KEYS) * self.spec.max_keys
        return total.strongest(self.spec.max_keys) if is_full else total


def _timelines(spec: HistorySpec, events: pa.RecordBatch) -> list[Timeline]:
    return [
        Timeline.of_events(
            keys,
            times=times_of(events),
            clicks=events[CLICKS].to_numpy(),
            rows=events[ROWS].to_numpy(),
            half_lives=np.array(spec.half_lives),
        )
        for keys in spec.subject_keys(events)
    ]
