"""Times to hours and weekdays, in the graph. It repeats `_data.values.times`."""

import re
from typing import NamedTuple

import numpy as np

from deepcross._data.values import times
from deepcross._export.graph import Value


class Clock(NamedTuple):
    """`hours` counts from 1970, as a double, and is NaN for a text that is not a time."""

    hours: Value
    is_unreadable: Value

    @classmethod
    def read(cls, text: Value, form: str) -> "Clock":
        """Read a vector of canonical texts, each in an ISO form or in the column's `form`."""
        hours = text.graph.constant(np.nan)
        for candidate in dict.fromkeys([*times.ISO_FORMS, form]):
            fits = text.op("RegexFullMatch", pattern=times.pattern(candidate))
            # A cast of any other text would fail, so that is replaced by one that fits.
            stand_in = "1" if candidate == times.EPOCH else re.sub("[YMDHms]", "1", candidate)
            hours = fits.where(_hours(fits.where(text, stand_in), candidate), hours)
        is_filled = text.op("Equal", "").op("Not")
        return cls(hours, hours.op("IsNaN").op("And", is_filled))

    def part(self, name: str) -> Value:
        if name == "hour":
            return _remainder(self.hours, 24.0)
        return _remainder(_floor(self.hours / 24.0) + 3.0, 7.0)  # 1970 began on a Thursday.


def _hours(text: Value, form: str) -> Value:
    if form == times.EPOCH:
        number, unit = text.cast(np.float64), text.graph.constant(1.0)
        for power, step in enumerate(times.EPOCH_STEPS, 1):
            unit = number.op("GreaterOrEqual", step).where(1000.0**power, unit)
        return _floor(number / unit / float(times.HOUR))
    if form == times.BASIC_ISO:
        parts = _from_basic_iso(text)
    elif form in times.DIGITS:
        parts = _from_digits(text, form)
    else:
        parts = _from_spelling(text, form)
    year = parts["Y"] + parts["Y"].op("Less", 100).where(2000, 0)
    year = year - parts["M"].op("Less", 3).where(1, 0)  # Starting in March puts the leap day last.
    days = year * 365 + year / 4 - year / 100 + year / 400 + ((parts["M"] + 9) % 12 * 153 + 2) / 5
    hours = (days + parts["D"] - 719_469) * 24
    return (hours + parts["H"] if "H" in parts else hours).cast(np.float64)


def _from_digits(text: Value, form: str) -> dict[str, Value]:
    """The year, month, day and any hour of a form such as YYMMDDHH, by their letters."""
    number = text.cast(np.int64)
    runs = re.finditer("Y+|M+|D+|H+", form)
    return {run[0][0]: number / 10 ** (len(form) - run.end()) % 10 ** len(run[0]) for run in runs}


def _from_basic_iso(text: Value) -> dict[str, Value]:
    """The year, month, day and hour of a time such as 20240315T143000Z."""
    pieces = text.split("T", maxsplit=1)
    clock = pieces.columns(1)
    for ending in "Z+-.:":
        clock = clock.split(ending, maxsplit=1).columns(0)
    # Two, four or six digits are left. The hour is the first two.
    hour = clock.cast(np.int64)
    for digits in (4, 6):
        hour = clock.op("RegexFullMatch", pattern=rf"\d{{{digits},}}").where(hour / 100, hour)
    return _from_digits(pieces.columns(0), "YYYYMMDD") | {"H": hour}


def _from_spelling(text: Value, form: str) -> dict[str, Value]:
    """The year, month, day and hour of a form such as DD/MM/YYYY, with or without a clock."""
    [separator] = set(form) - set("YMD")
    has_clock = text.op("RegexFullMatch", pattern=".*[ T].*")
    pieces = text.op("StringConcat", has_clock.where(":", " 0:")).split(separator, maxsplit=2)
    rest = pieces.columns(2)
    has_t = rest.op("RegexFullMatch", pattern=r"\d+T.*")
    by_t = has_t.where(rest, "1T0:").split("T", maxsplit=1)
    by_space = has_t.where("1 0:", rest).split(" ", maxsplit=1)
    third, clock = (has_t.where(by_t.columns(i), by_space.columns(i)) for i in (0, 1))
    hour = clock.split(":", maxsplit=1).columns(0).cast(np.int64)
    for half, start in (("AM", 0), ("PM", 12)):
        hour = text.op("RegexFullMatch", pattern=f".*{half}.*").where(hour % 12 + start, hour)
    date = (piece.cast(np.int64) for piece in (pieces.columns(0), pieces.columns(1), third))
    return dict(zip((run[0] for run in form.split(separator)), date, strict=True)) | {"H": hour}


def _remainder(count: Value, length: float) -> Value:
    return count - _floor(count / length) * length


def _floor(value: Value) -> Value:
    return value.op("Floor")
