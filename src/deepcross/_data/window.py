"""The window of time that --since and --until choose."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from deepcross._data.readers.partitions import Partition, Period, period_of
from deepcross._errors import DeepcrossError


@dataclass(frozen=True)
class Window:
    """From `since` to before `until`. A bound with no offset is in UTC, as such a cell is."""

    since: datetime | None
    until: datetime | None
    time: str = ""  # The column of the rows' times, if there is one.
    form: str = ""  # How that column is written, if a model knows.

    @classmethod
    def parse(cls, since: str, until: str, *, time: str = "", form: str = "") -> Self | None:
        """The window that the settings give, or None if they give no bound."""
        start, end = _parse_bound(since, "since"), _parse_bound(until, "until")
        if start and end and _instant(start) >= _instant(end):
            raise DeepcrossError(
                f"no time is both from {since} and before {until}.\n"
                "Give --until a later time than --since: for one day, the day after it."
            )
        return cls(start, end, time, form) if start or end else None

    def __str__(self) -> str:
        bounds = {"from": self.since, "before": self.until}
        words = (f"{word} {bound}" for word, bound in bounds.items() if bound)
        return " and ".join(text.removesuffix(" 00:00:00") for text in words)

    def contains(self, instants: np.ndarray) -> np.ndarray:
        """Which of these times, in seconds since 1970, are in the window. NaN is not."""
        start, end = self._instants()
        return np.asarray((instants >= start) & (instants < end))

    def may_reach(self, partition: Partition) -> bool:
        """Whether a folder may hold rows of the window."""
        if not (period := period_of(partition, self.time)):
            return True
        (first, last), (start, end) = self.span_of(period), self._instants()
        return first < end and start < last

    def span_of(self, period: Period) -> tuple[float, float]:
        """The instants that a folder may stand for: its name is in UTC, or in a bound's zone."""
        zones = {UTC, *(bound.tzinfo for bound in (self.since, self.until) if bound)}
        return (
            min(_instant(period.start.replace(tzinfo=zone)) for zone in zones),
            max(_instant(period.end.replace(tzinfo=zone)) for zone in zones),
        )

    def overlaps(self, period: Period) -> bool:
        """For rows with no time but their folder's. This and `covers` compare clocks as written."""
        start, end = self._clocks()
        return period.start < end and start < period.end

    def covers(self, period: Period) -> bool:
        start, end = self._clocks()
        return start <= period.start and period.end <= end

    def _instants(self) -> tuple[float, float]:
        start = _instant(self.since) if self.since else -np.inf
        return start, _instant(self.until) if self.until else np.inf

    def _clocks(self) -> tuple[datetime, datetime]:
        start, end = self.since or datetime.min, self.until or datetime.max
        return start.replace(tzinfo=None), end.replace(tzinfo=None)


def _instant(time: datetime) -> float:
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _parse_bound(text: str, setting: str) -> datetime | None:
    if not text:
        return None
    error = DeepcrossError(
        f'"{text}" is not a date or a time.\n'
        f"Give --{setting} one such as 2024-03-15, 2024-03-15T14:30 or 2024-03-15T14:30+01:00"
    )
    if not re.fullmatch(r"\d{4}-?\d\d-?\d\d([T ].+)?", text):  # Python takes any digit for the T.
        raise error
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise error from None
