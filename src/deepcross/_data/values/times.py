"""Dates and timestamps: how a column writes them, and the clock and the instant that each gives.

A column's *form* is a picture such as ``YYMMDDHH`` or ``DD/MM/YYYY``, or `EPOCH`, or `COUNT`.
ISO 8601 is read in a column of any form.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell, quote
from deepcross._data.values.numbers import normalize

ISO, EPOCH = "YYYY-MM-DD", "epoch"
COUNT = "count"  # Numbers that only give an order, such as day 1, 2, 3.
SPELLINGS = (
    *(ISO, "YYYY/MM/DD", "YYYY.MM.DD", "DD.MM.YYYY"),
    *("DD/MM/YYYY", "MM/DD/YYYY", "DD-MM-YYYY", "MM-DD-YYYY"),
)
DIGITS = ("YYYYMMDD", "YYMMDDHH", "YYYYMMDDHH", "YYYYMMDDHHmm", "YYYYMMDDHHmmss", "YYMMDD")
EPOCH_STEPS = (1e11, 1e14, 1e17)  # From each of these up, the unit is a thousand times finer.
DAY, HOUR = 86_400, 3_600

# An epoch is from 1995 to 2096, so that other numbers, such as 20240315, do not pass for one.
_NUMBERS = {EPOCH: r"(?:[89]|[1-3]\d)\d{8}(?:\d{3}){0,3}", COUNT: r"\d{1,19}"}
_IN_DIGITS = {
    "YYYY": r"(?:19|20)\d\d",
    "YY": r"\d\d",
    "MM": "0[1-9]|1[0-2]",
    "DD": r"0[1-9]|[12]\d|3[01]",
    "HH": r"[01]\d|2[0-3]",
    "mm": r"[0-5]\d",
    "ss": r"[0-5]\d",
}
_SPELLED = {"YYYY": r"\d{4}", "MM": "0?[1-9]|1[0-2]", "DD": r"0?[1-9]|[12]\d|3[01]"}
_CLOCK = (
    r"(?:[ T](?P<H>[01]?\d|2[0-3])(?::(?P<m>[0-5]\d)(?::(?P<s>(?:[0-5]\d|60)(?:\.\d+)?))?"
    r"(?: ?(?P<half>[AP]M))?(?: ?(?:Z|UTC|(?P<zone>[-+]\d\d)(?::?(?P<minutes>\d\d))?))?)?)?"
)


class Times(NamedTuple):
    """Seconds since 1970, with NaN for missing."""

    clock: np.ndarray  # As written, whatever the offset from UTC.
    instant: np.ndarray

    def part(self, name: str) -> np.ndarray:
        """The "hour", from 0 to 23, or the "weekday", from 0 for Monday.

        >>> times = to_times(pa.array(["2024-03-15T23:30:00-05:00", None]), ISO)
        >>> times.part("hour").tolist(), times.part("weekday").tolist()
        ([23.0, nan], [4.0, nan])
        """
        hours = np.floor(self.clock / HOUR)
        return np.asarray(hours % 24 if name == "hour" else (np.floor(hours / 24) + 3) % 7)


def pattern(form: str) -> str:
    """A regular expression for RE2, which both Arrow and ONNX Runtime use."""
    if form in _NUMBERS:
        return rf"(?P<n>{_NUMBERS[form]}(?:\.\d+)?)"
    parts = _IN_DIGITS if form in DIGITS else _SPELLED
    if form.endswith("YYYY"):
        parts = parts | {"YYYY": r"\d{4}|\d\d"}
    date = re.sub(
        "|".join(parts), lambda m: f"(?P<{m[0][0]}>{parts[m[0]]})", form.replace(".", r"\.")
    )
    return date if form in DIGITS else date + _CLOCK


def matches(text: pa.StringArray, form: str) -> np.ndarray:
    found = pc.match_substring_regex(text, f"^{pattern(form)}$")
    return np.asarray(found.to_numpy(zero_copy_only=False))


def spellings_of(text: pa.StringArray) -> list[str]:
    """The spellings that fit all of these dates. Two mean that the parts could be swapped.

    >>> spellings_of(pa.array(["24-03-01", "24-03-15"]))
    ['DD-MM-YYYY', 'YYYY-MM-DD']
    """
    forms = [form for form in SPELLINGS if matches(text, form).all()]
    if len(forms) == 1 and forms[0].startswith("DD") and may_start_with_year(text):
        return [*forms, ISO]
    return forms


def may_start_with_year(text: pa.StringArray) -> bool:
    """Whether these are three pairs of digits, of which the first varies no more than the last."""
    pairs = pc.extract_regex(text, r"^(?P<first>\d\d)\D?\d\d\D?(?P<last>[0-2]\d|3[01])(?:$|\D)")
    return not pairs.null_count and len(pairs.field(0).unique()) <= len(pairs.field(1).unique())


def is_filled(text: pa.StringArray) -> np.ndarray:
    """Which cells are not a word for a missing time."""
    return np.asarray(pc.not_equal(normalize(text), "nat").fill_null(False))


def to_times(array: pa.Array, form: str, *, is_strict: bool = False) -> Times:
    """Unless it `is_strict`, the cells may all be in another spelling that is beyond doubt."""
    encoded = to_categories(array).dictionary_encode()
    text, rows = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
    seconds = np.full((2, len(text) + 1), np.nan)  # The last is for missing cells.
    is_iso = matches(text, ISO)
    for wanted, own in ((is_iso, ISO), (~is_iso & is_filled(text), form)):
        if len(places := np.flatnonzero(wanted)):
            try:
                some = text.take(places)
                seconds[:, places] = _seconds(some, _form_in_use(some, own, is_strict))
            except BadCell as error:
                raise BadCell(int(np.argmax(rows == places[error.row])), str(error)) from None
    return Times(*seconds[:, rows])


def _seconds(text: pa.StringArray, form: str) -> tuple[np.ndarray, np.ndarray]:
    found = pc.extract_regex(text, f"^{pattern(form)}$")

    def cells(group: str) -> pa.StringArray:
        return found.field(group) if group in found.type.names else pa.array([""] * len(text))

    def number(group: str) -> np.ndarray:
        digits = pc.if_else(pc.equal(cells(group), ""), "0", cells(group))
        return np.asarray(pc.utf8_ltrim(digits, "+").cast(pa.float64()))

    if form in _NUMBERS:
        n = number("n")
        seconds = n * DAY if form == COUNT else n / 1000.0 ** np.digitize(n, EPOCH_STEPS)
        return seconds, seconds
    year = number("Y") + 2000 * (number("Y") < 100)
    months = (12 * (year - 1970) + number("M") - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (number("D") - 1).astype(int)
    if (is_past := days.astype("datetime64[M]") != months).any():
        row = int(is_past.argmax())
        raise BadCell(
            row, f"{quote(text[row])} is not in the calendar.\nCorrect or empty the cell."
        )
    hour, half = number("H"), cells("half").to_numpy(zero_copy_only=False)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "PM"))
    clock = (
        days.astype(int) * DAY + hour * HOUR + number("m") * 60 + np.minimum(number("s"), 59.999)
    )
    offset = number("zone") * HOUR + np.copysign(number("minutes") * 60, number("zone"))
    return clock, clock - offset


def _form_in_use(text: pa.StringArray, form: str, is_strict: bool) -> str:
    """The column's own form, or else the one way to read what a spreadsheet made of it."""
    if (fits := matches(text, form)).all():
        return form
    others = [] if fits.any() or is_strict else spellings_of(text)
    if len(others) == 1:
        return others[0]
    if others:
        raise BadCell(
            0,
            f"{quote(text[0])} could be read as two different days.\nWrite the dates as {ISO}.",
        )
    strays = ~np.any([matches(text, other) for other in (form, *SPELLINGS)], axis=0)
    row = int(strays.argmax() if strays.any() else fits.argmin())
    raise BadCell(
        row,
        f"{quote(text[row])} is not a time in this column's form, {form}.\n"
        "Correct or empty the cell. Times such as 2024-03-15 14:30:00 are always read.",
    )
