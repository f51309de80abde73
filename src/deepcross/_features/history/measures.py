"""From counters to the numbers that the network reads. Stored models depend on their order."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from deepcross._features.history.spec import ALL_ROWS, DAY, MINUTE, HistorySpec, Subject
from deepcross._features.history.timeline import COUNTS, FIRST, LAST

PRIOR_ROWS = 10.0  # A rate is smoothed with this many rows at the rate of all rows.
MAX_DURATION = 365 * DAY  # A key that was never seen was last seen this long ago.


class Kind(Enum):
    rate = auto()  # The log of the odds of a click, over those of all rows. One for each half-life.
    rows = auto()  # log(1 + rows), for each half-life.
    last_seen = auto()  # This and the next are log(1 + minutes).
    age = auto()
    lag = auto()  # How far the newest event is behind the delay, likewise. Then a constant 1.


class Measure(NamedTuple):
    kind: Kind
    subject: Subject
    columns: slice  # Of the result of `measure`.

    @property
    def size(self) -> int:
        return int(self.columns.stop - self.columns.start)

    @property
    def name(self) -> str:
        subject = " with ".join(self.subject) or "all rows"
        return {
            Kind.rate: f"recent click rate of {subject}",
            Kind.rows: f"recent views of {subject}",
            Kind.last_seen: f"time since {subject} was last seen",
            Kind.age: f"age of {subject}",
            Kind.lag: "lag of the events",
        }[self.kind]


def measures_of(spec: HistorySpec) -> list[Measure]:
    """What is measured of each subject. The lag comes first."""
    scales = len(spec.half_lives)
    sizes = {Kind.rate: scales, Kind.rows: scales, Kind.last_seen: 1, Kind.age: 1, Kind.lag: 2}
    measures: list[Measure] = []
    for subject in spec.subjects:
        kinds = [Kind.rate, Kind.rows, Kind.last_seen]
        if subject == ALL_ROWS:
            kinds = [Kind.lag, Kind.rate]
        elif len(subject) == 1 and subject[0] in spec.items:
            kinds.append(Kind.age)
        for kind in kinds:
            start = measures[-1].columns.stop if measures else 0
            measures.append(Measure(kind, subject, slice(start, start + sizes[kind])))
    return measures


def width_of(spec: HistorySpec) -> int:
    return sum(measure.size for measure in measures_of(spec))


def measure(spec: HistorySpec, states: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The measures of some rows, side by side, from the result of `CounterStore.look_up`.

    `times` are the rows' own, less the delay. Rates fade up to those. Views and the time since a
    key was seen run only to the newest event, or a stopped feed would make all seem forgotten.
    """
    scales = len(spec.half_lives)
    idle = np.minimum(times - states[..., LAST], MAX_DURATION)
    unseen = np.where(idle < MAX_DURATION, idle - idle[0], MAX_DURATION)
    counts, decay = states[..., COUNTS:].astype(np.float32), _decay(spec, idle)
    clicks, rows = counts[..., :scales] * decay, counts[..., scales:] * decay

    long_rate = (counts[0, :, scales - 1 : scales] + 0.5) / (counts[0, :, -1:] + 1)
    long_rate = long_rate.clip(1e-6, 1 - 1e-6)
    base_rate = (clicks[0] + PRIOR_ROWS * long_rate) / (rows[0] + PRIOR_ROWS)
    base_rate = base_rate.clip(1e-6, 1 - 1e-6)
    log_odds = _log_odds_ratio(clicks, rows, base_rate)
    log_odds[0] = _log_odds_ratio(clicks[0], rows[0], long_rate)
    by_kind = {
        Kind.rate: log_odds,
        Kind.rows: np.log1p(counts[..., scales:] * _decay(spec, unseen)),
        Kind.last_seen: _log_minutes(unseen),
        Kind.age: _log_minutes(np.clip(times - states[..., FIRST], 0, MAX_DURATION)),
        Kind.lag: [np.column_stack([_log_minutes(idle[0]), np.ones(len(times), np.float32)])],
    }
    subjects = spec.subjects
    return np.column_stack([by_kind[m.kind][subjects.index(m.subject)] for m in measures_of(spec)])


def to_duration(log_minutes: np.ndarray) -> np.ndarray:
    """The milliseconds that a measure of time stands for."""
    return np.asarray(np.expm1(log_minutes.astype(np.float64)) * MINUTE)


def _decay(spec: HistorySpec, duration: np.ndarray) -> np.ndarray:
    """What is left of a count after each duration, at each half-life."""
    return np.asarray(
        np.exp2((duration[..., None] / -np.array(spec.half_lives)).astype(np.float32))
    )


def _log_minutes(duration: np.ndarray) -> np.ndarray:
    return np.asarray(np.log1p(duration / MINUTE), np.float32)


def _log_odds_ratio(clicks: np.ndarray, rows: np.ndarray, base_rate: np.ndarray) -> np.ndarray:
    others = np.maximum(rows - clicks, 0)
    odds = (clicks / base_rate + PRIOR_ROWS) / (others / (1 - base_rate) + PRIOR_ROWS)
    return np.asarray(np.log(odds))
