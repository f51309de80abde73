"""Times to hours, weekdays and instants, in the graph. It repeats `_data.values.times`."""

import re
from collections.abc import Callable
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
        hours = _read_any_form(text, form, _hours)
        is_filled = text.op("Equal", "").op("Not")
        return cls(hours, hours.op("IsNaN").op("And", is_filled))

    def part(self, name: str) -> Value:
        if name == "hour":
            return _remainder(self.hours, 24.0)
        return _remainder(_floor(self.hours / 24.0) + 3.0, 7.0)  # 1970 began on a Thursday.


def instant(text: Value, form: str) -> Value:
    """Seconds since 1970 in UTC, of texts as `Clock.read` takes them. It is NaN where that is."""
    return _read_any_form(text, form, _seconds)


def _read_any_form(text: Value, form: str, read: Callable[[Value, str], Value]) -> Value:
    result = text.graph.constant(np.nan)
    for candidate in dict.fromkeys([*times.ISO_FORMS, form]):
        fits = _matches(text, times.pattern(candidate))
        # A cast of any other text would fail, so that is replaced by one that fits.
        stand_in = "1" if candidate == times.EPOCH else re.sub("[YMDHms]", "1", candidate)
        result = fits.where(read(fits.where(text, stand_in), candidate), result)
    return result


class _Parts(NamedTuple):
    numbers: dict[str, Value]  # The year, month, day and any hour, by their letters.
    clock: Value | None = None  # The text from the hour on, unless the form is all digits.


def _hours(text: Value, form: str) -> Value:
    if form == times.EPOCH:
        return _floor(_epoch_seconds(text) / float(times.HOUR))
    return _whole_hours(_parts(text, form).numbers)


def _seconds(text: Value, form: str) -> Value:
    if form == times.EPOCH:
        return _epoch_seconds(text)
    numbers, clock = _parts(text, form)
    seconds = _whole_hours(numbers) * float(times.HOUR)
    if clock:
        return seconds + _seconds_past_hour(clock, form) - _offset(clock)
    for letter, unit in (("m", 60), ("s", 1)):
        if letter in numbers:
            seconds = seconds + (numbers[letter] * unit).cast(np.float64)
    return seconds


def _epoch_seconds(text: Value) -> Value:
    number, unit = text.cast(np.float64), text.graph.constant(1.0)
    for power, step in enumerate(times.EPOCH_STEPS, 1):
        unit = number.op("GreaterOrEqual", step).where(1000.0**power, unit)
    return number / unit


def _whole_hours(parts: dict[str, Value]) -> Value:
    year = parts["Y"] + parts["Y"].op("Less", 100).where(2000, 0)
    year = year - parts["M"].op("Less", 3).where(1, 0)  # Starting in March puts the leap day last.
    days = year * 365 + year / 4 - year / 100 + year / 400 + ((parts["M"] + 9) % 12 * 153 + 2) / 5
    hours = (days + parts["D"] - 719_469) * 24
    return (hours + parts["H"] if "H" in parts else hours).cast(np.float64)


def _seconds_past_hour(clock: Value, form: str) -> Value:
    """Of a text such as 2:30:15.5 PM, or in `BASIC_ISO` such as 143015Z."""
    clock = _before(clock, "+- ZUAP")
    if form == times.BASIC_ISO:
        number = _without_colons(clock).cast(np.float64)
        number = _matches(clock, r"\d\d").where(0.0, number)
        number = _matches(clock, r"\d\d:?\d\d").where(number * 100.0, number)
        minute, second = _remainder(_floor(number / 100.0), 100.0), _remainder(number, 100.0)
    else:
        pieces = clock.op("StringConcat", "::").split(":", maxsplit=3)
        minute, second = (_to_number(pieces.columns(i)) for i in (1, 2))
    return minute * 60.0 + second.op("Min", 59.999)  # A leap second stays in its minute.


def _to_number(digits: Value) -> Value:
    """An empty text is 0."""
    return digits.graph.op("StringConcat", "0", digits).cast(np.float64)


def _offset(clock: Value) -> Value:
    """The seconds by which a clock that ends like +05, -0530 or +05:30 is ahead of UTC."""
    offset = clock.graph.constant(0.0)
    for sign in "+-":
        zone = _without_colons(clock.op("StringConcat", sign).split(sign, maxsplit=2).columns(1))
        number = _to_number(zone)
        number = _matches(zone, r"\d\d").where(number * 100.0, number)
        minutes = _floor(number / 100.0) * 60.0 + _remainder(number, 100.0)
        offset = offset + minutes * float(f"{sign}60")
    return offset


def _parts(text: Value, form: str) -> _Parts:
    if form == times.BASIC_ISO:
        return _from_basic_iso(text)
    return _Parts(_from_digits(text, form)) if form in times.DIGITS else _from_spelling(text, form)


def _from_digits(text: Value, form: str) -> dict[str, Value]:
    """The parts of a form such as YYMMDDHH, by their letters."""
    number = text.cast(np.int64)
    runs = re.finditer("Y+|M+|D+|H+|m+|s+", form)
    return {run[0][0]: number / 10 ** (len(form) - run.end()) % 10 ** len(run[0]) for run in runs}


def _from_basic_iso(text: Value) -> _Parts:
    """The parts of a time such as 20240315T143000Z."""
    pieces = text.split("T", maxsplit=1)
    clock = pieces.columns(1)
    digits = _before(clock, "Z+-.:")
    # Two, four or six digits are left. The hour is the first two.
    hour = digits.cast(np.int64)
    for count in (4, 6):
        hour = _matches(digits, rf"\d{{{count},}}").where(hour / 100, hour)
    return _Parts(_from_digits(pieces.columns(0), "YYYYMMDD") | {"H": hour}, clock)


def _from_spelling(text: Value, form: str) -> _Parts:
    """The parts of a form such as DD/MM/YYYY, with or without a clock."""
    [separator] = set(form) - set("YMD")
    has_clock = _matches(text, ".*[ T].*")
    pieces = text.op("StringConcat", has_clock.where(":", " 0:")).split(separator, maxsplit=2)
    rest = pieces.columns(2)
    has_t = _matches(rest, r"\d+T.*")
    by_t = has_t.where(rest, "1T0:").split("T", maxsplit=1)
    by_space = has_t.where("1 0:", rest).split(" ", maxsplit=1)
    third, clock = (has_t.where(by_t.columns(i), by_space.columns(i)) for i in (0, 1))
    hour = _before(clock, ":").cast(np.int64)
    for half, start in (("AM", 0), ("PM", 12)):
        hour = _matches(text, f".*{half}.*").where(hour % 12 + start, hour)
    date = (piece.cast(np.int64) for piece in (pieces.columns(0), pieces.columns(1), third))
    numbers = dict(zip((run[0] for run in form.split(separator)), date, strict=True))
    return _Parts(numbers | {"H": hour}, clock)


def _before(text: Value, endings: str) -> Value:
    """Each text up to the first of these characters."""
    for ending in endings:
        text = text.split(ending, maxsplit=1).columns(0)
    return text


def _without_colons(text: Value) -> Value:
    """Each text, which has at most two colons, without them."""
    pieces = text.op("StringConcat", ":::").split(":", maxsplit=3)
    first, second, third = map(pieces.columns, range(3))
    return first.op("StringConcat", second).op("StringConcat", third)


def _matches(text: Value, pattern: str) -> Value:
    return text.op("RegexFullMatch", pattern=pattern)


def _remainder(count: Value, length: float) -> Value:
    return count - _floor(count / length) * length


def _floor(value: Value) -> Value:
    return value.op("Floor")
