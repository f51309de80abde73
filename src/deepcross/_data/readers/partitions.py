"""Folders that are named after a column's value, as Hive and Spark write them: ``day=3``."""

import os
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from deepcross._data import names
from deepcross._stores import Location

NULL = "__HIVE_DEFAULT_PARTITION__"
# Other names, such as signup_date, need not be the time of the rows.
DATE_KEYS = ("date", "dt", "ds", "day", "hour", "month", "event_date", "log_date")
_UNITS = ("year", "month", "day", "hour")
_YEAR = r"((?:19|20)\d\d)"
_DATE = re.compile(rf"{_YEAR}[-/]?(\d\d)[-/]?(\d\d)(?:[-T _]?(\d\d))?")
_MONTH = re.compile(rf"{_YEAR}-?(\d\d)")

Partition = Mapping[str, object]  # Each key's value: text from a folder, and None for missing.


class Period(NamedTuple):
    """From `start` to before `end`, on the clock of whoever named the folder."""

    start: datetime
    end: datetime


def partition_of(folder: Location) -> Partition:
    """The values in a folder's path, as it was given.

    >>> partition_of(Path(f"logs/site=a%2Fb/ad={NULL}"))
    {'site': 'a/b', 'ad': None}
    """
    parts = Path(os.path.normpath(folder)).parts if isinstance(folder, Path) else folder.parts
    return {
        unquote(key): None if value in ("", NULL) else unquote(value)
        for key, separator, value in (part.partition("=") for part in parts)
        if key and separator
    }


def period_of(partition: Partition, time: str = "") -> Period | None:
    """The year, month, day or hour that the values name. `time` is one more key of dates.

    >>> print(*period_of({"dt": "20240315", "hour": "7"}))
    2024-03-15 07:00:00 2024-03-15 08:00:00
    """
    values = {_fold(key): str(value) for key, value in partition.items()}
    dates = [_DATE.fullmatch(values.get(key, "")) for key in (_fold(time), *DATE_KEYS)]
    coarser = _MONTH.fullmatch(values.get("month", "")), re.fullmatch(_YEAR, values.get("year", ""))
    if not (match := next(filter(None, [*dates, *coarser]), None)):
        return None
    numbers = [int(digits) for digits in match.groups() if digits]
    for unit in _UNITS[len(numbers) :]:
        if not re.fullmatch("[0-9]{1,2}", values.get(unit, "")):
            break
        numbers.append(int(values[unit]))
    try:
        return _period(*numbers)
    except ValueError:  # It is not in the calendar.
        return None


def has_missing_date(partition: Partition, time: str = "") -> bool:
    """Whether this is the folder for the rows that have no date."""
    keys = {_fold(time), "year", *DATE_KEYS}
    return any(value is None and _fold(key) in keys for key, value in partition.items())


def _period(
    year: int, month: int | None = None, day: int | None = None, hour: int | None = None
) -> Period:
    if month is None:
        return Period(datetime(year, 1, 1), datetime(year + 1, 1, 1))
    if day is None:
        return Period(datetime(year, month, 1), datetime(year + month // 12, month % 12 + 1, 1))
    start = datetime(year, month, day, hour or 0)
    return Period(start, start + timedelta(hours=24 if hour is None else 1))


def _fold(key: str) -> str:
    return names.fold(key).strip("_")
