"""Parse dates and timestamps.

A column's *form* is its format: a template such as ``YYMMDDHH`` or ``DD/MM/YYYY``, or `EPOCH`, or
`COUNT`. ISO 8601 values are accepted whatever the column's form.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell, quote
from deepcross._data.values.numbers import normalize

ISO = "YYYY-MM-DD"
BASIC_ISO = "YYYYMMDDTHHmmss"  # ISO 8601 without separators, such as 20240315T143000Z.
ISO_FORMS = (ISO, BASIC_ISO)
EPOCH = "epoch"  # Unix time, in seconds or in milli-, micro- or nanoseconds.
COUNT = "count"  # Numbers that only give an order, such as day 1, 2, 3.
# Dates with separators, which a time of day may follow.
DELIMITED_FORMS = (
    ISO,
    "YYYY/MM/DD",
    "YYYY.MM.DD",
    "DD.MM.YYYY",
    "DD/MM/YYYY",
    "MM/DD/YYYY",
    "DD-MM-YYYY",
    "MM-DD-YYYY",
)
# Fixed-width forms with no separators, in the order in which they are tried.
DIGITS = ("YYYYMMDD", "YYMMDDHH", "YYYYMMDDHH", "YYYYMMDDHHmm", "YYYYMMDDHHmmss", "YYMMDD")
EPOCH_STEPS = (1e11, 1e14, 1e17)  # Unix times from these up are in milli-, micro- and nanoseconds.
HOUR = 3_600
DAY = 86_400

# Unix times must lie in 1995 to 2096, so that numbers such as 20240315 are not mistaken for one.
_NUMBER_PATTERNS = {EPOCH: r"(?:[89]|[1-3]\d)\d{8}(?:\d{3}){0,3}", COUNT: r"\d{1,19}"}
_DIGIT_PARTS = {
    "YYYY": r"(?:19|20)\d\d",
    "YY": r"\d\d",
    "MM": "0[1-9]|1[0-2]",
    "DD": r"0[1-9]|[12]\d|3[01]",
    "HH": r"[01]\d|2[0-3]",
    "mm": r"[0-5]\d",
    "ss": r"[0-5]\d",
}
_DELIMITED_PARTS = {"YYYY": r"\d{4}", "MM": "0?[1-9]|1[0-2]", "DD": r"0?[1-9]|[12]\d|3[01]"}
_SECOND = r"(?P<s>(?:[0-5]\d|60)(?:\.\d+)?)"
_OFFSET = r"(?P<zone>[-+]\d\d)(?::?(?P<minutes>\d\d))?"
_TIME_OF_DAY = (
    rf"(?:[ T](?P<H>[01]?\d|2[0-3])(?::(?P<m>[0-5]\d)(?::{_SECOND})?"
    rf"(?: ?(?P<half>[AP]M))?(?: ?(?:Z|UTC|{_OFFSET}))?)?)?"
)
_BASIC_TIME_OF_DAY = rf"T(?P<H>[01]\d|2[0-3])(?::?(?P<m>[0-5]\d)(?::?{_SECOND})?)?(?:Z|{_OFFSET})?"


class Times(NamedTuple):
    """A parsed column of times, in seconds since 1970, with NaN for missing."""

    clock: np.ndarray  # The local time as written, ignoring any UTC offset.
    instant: np.ndarray  # The time in UTC, by which rows are ordered.

    def part(self, name: str) -> np.ndarray:
        """Return each time's "hour", from 0 to 23, or its "weekday", from 0 for Monday.

        >>> times = to_times(pa.array(["2024-03-15T23:30:00-05:00", None]), ISO)
        >>> times.part("hour").tolist(), times.part("weekday").tolist()
        ([23.0, nan], [4.0, nan])
        """
        hours = np.floor(self.clock / HOUR)
        if name == "hour":
            return np.asarray(hours % 24)
        return np.asarray((np.floor(hours / 24) + 3) % 7)  # 1 January 1970 was a Thursday.


def pattern(form: str) -> str:
    """The regular expression for a form, in the RE2 syntax that Arrow and ONNX Runtime use."""
    if form in _NUMBER_PATTERNS:
        return rf"(?P<n>{_NUMBER_PATTERNS[form]}(?:\.\d+)?)"
    if form == BASIC_ISO:
        return pattern("YYYYMMDD") + _BASIC_TIME_OF_DAY
    parts = _DIGIT_PARTS if form in DIGITS else _DELIMITED_PARTS
    if form.endswith("YYYY"):
        parts = parts | {"YYYY": r"\d{4}|\d\d"}

    def to_group(match: re.Match[str]) -> str:
        placeholder = match[0]  # Its first letter names the group: "MM" becomes (?P<M>...).
        return f"(?P<{placeholder[0]}>{parts[placeholder]})"

    date = re.sub("|".join(parts), to_group, form.replace(".", r"\."))
    return date if form in DIGITS else date + _TIME_OF_DAY


def matches(text: pa.StringArray, form: str) -> np.ndarray:
    """A mask of the cells that are written in the form."""
    found = pc.match_substring_regex(text, f"^{pattern(form)}$")
    return np.asarray(found.to_numpy(zero_copy_only=False))


def matching_delimited_forms(text: pa.StringArray) -> list[str]:
    """The delimited forms that fit all of the dates. More than one means that they are ambiguous.

    >>> matching_delimited_forms(pa.array(["24-03-01", "24-03-15"]))
    ['DD-MM-YYYY', 'YYYY-MM-DD']
    """
    forms = [form for form in DELIMITED_FORMS if matches(text, form).all()]
    if len(forms) == 1 and forms[0].startswith("DD") and may_start_with_year(text):
        return [*forms, ISO]
    return forms


def may_start_with_year(text: pa.StringArray) -> bool:
    """Whether dates of three two-digit parts, such as 24-03-15, could have the year first.

    They could if the last part is a valid day, and the first has no more distinct values than it.
    """
    pairs = pc.extract_regex(text, r"^(?P<first>\d\d)\D?\d\d\D?(?P<last>[0-2]\d|3[01])(?:$|\D)")
    return not pairs.null_count and len(pairs.field(0).unique()) <= len(pairs.field(1).unique())


def is_present(text: pa.StringArray) -> np.ndarray:
    """A mask of the cells that are neither null nor a word for missing, such as "NA" or "NaT"."""
    return np.asarray(pc.not_equal(normalize(text), "nat").fill_null(False))


def to_times(array: pa.Array, form: str, *, is_strict: bool = False) -> Times:
    """Parse a column of times, each written in `form` or in ISO 8601.

    Unless `is_strict`, the cells may instead all be in one other, unambiguous delimited form.
    """
    encoded = to_categories(array).dictionary_encode()
    distinct = encoded.dictionary
    indices = encoded.indices.fill_null(-1).to_numpy()
    # The clock and the instant of each distinct value. Missing cells index the extra NaN, at -1.
    seconds = np.full((2, len(distinct) + 1), np.nan)
    is_iso, is_basic_iso = matches(distinct, ISO), matches(distinct, BASIC_ISO)
    is_other = ~is_iso & ~is_basic_iso & is_present(distinct)
    for mask, expected_form in ((is_iso, ISO), (is_basic_iso, BASIC_ISO), (is_other, form)):
        if len(positions := np.flatnonzero(mask)):
            try:
                text = distinct.take(positions)
                seconds[:, positions] = _seconds(text, _choose_form(text, expected_form, is_strict))
            except BadCell as error:
                row = int(np.argmax(indices == positions[error.row]))
                raise BadCell(row, str(error)) from None
    clock, instant = seconds[:, indices]
    return Times(clock, instant)


def _seconds(text: pa.StringArray, form: str) -> tuple[np.ndarray, np.ndarray]:
    """Parse text that matches `form`, and return the `clock` and `instant` of `Times`."""
    found = pc.extract_regex(text, f"^{pattern(form)}$")

    def captured(group: str) -> pa.StringArray:
        return found.field(group) if group in found.type.names else pa.array([""] * len(text))

    def number(group: str) -> np.ndarray:
        digits = pc.if_else(pc.equal(captured(group), ""), "0", captured(group))
        return np.asarray(pc.utf8_ltrim(digits, "+").cast(pa.float64()))

    if form in _NUMBER_PATTERNS:
        n = number("n")
        seconds = n * DAY if form == COUNT else n / 1000.0 ** np.digitize(n, EPOCH_STEPS)
        return seconds, seconds
    year = number("Y")
    year = np.where(year < 100, year + 2000, year)
    months = (12 * (year - 1970) + number("M") - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (number("D") - 1).astype(int)
    if (is_past_month_end := days.astype("datetime64[M]") != months).any():
        row = int(is_past_month_end.argmax())
        raise BadCell(
            row, f"{quote(text[row])} is not in the calendar.\nCorrect or empty the cell."
        )
    hour = number("H")
    am_pm = captured("half").to_numpy(zero_copy_only=False)
    hour = np.where(am_pm == "", hour, hour % 12 + np.where(am_pm == "PM", 12, 0))
    second = np.minimum(number("s"), 59.999)  # A leap second stays in its minute.
    clock = days.astype(int) * DAY + hour * HOUR + number("m") * 60 + second
    offset = number("zone") * HOUR + np.copysign(number("minutes") * 60, number("zone"))
    return clock, clock - offset


def _choose_form(text: pa.StringArray, form: str, is_strict: bool) -> str:
    """Return `form` if every cell fits it, or else the only delimited form that they all fit.

    The fallback is for files whose dates a spreadsheet has reformatted.
    """
    if (fits := matches(text, form)).all():
        return form
    others = [] if fits.any() or is_strict else matching_delimited_forms(text)
    if len(others) == 1:
        return others[0]
    if others:
        raise BadCell(
            0,
            f"{quote(text[0])} could be read as two different days.\nWrite the dates as {ISO}.",
        )
    fits_no_form = ~np.any([matches(text, other) for other in (form, *DELIMITED_FORMS)], axis=0)
    row = int(fits_no_form.argmax() if fits_no_form.any() else fits.argmin())
    raise BadCell(
        row,
        f"{quote(text[row])} is not a time in this column's form, {form}.\n"
        "Correct or empty the cell. Times such as 2024-03-15 14:30:00 are always read.",
    )


def iso_texts(times: Times) -> np.ndarray:
    """Times as ISO 8601 with any UTC offset, to the millisecond. A missing one is "".

    >>> iso_texts(to_times(pa.array(["2024-03-15 2:30 PM -0530", None]), ISO)).tolist()
    ['2024-03-15T14:30:00.000-05:30', '']
    """
    is_missing = np.isnan(times.clock)
    clock = np.nan_to_num(times.clock)
    # Rounding up must not change the hour, which is a feature.
    milliseconds = np.minimum(
        np.round(clock * 1000), (np.floor(clock / HOUR) + 1) * HOUR * 1000 - 1
    )
    texts = milliseconds.astype("datetime64[ms]").astype(str).astype(object)
    minutes = np.nan_to_num(np.round((times.clock - times.instant) / 60)).astype(int)
    for offset in np.unique(minutes[minutes != 0]).tolist():
        texts[minutes == offset] += "{}{:02}:{:02}".format(
            "+-"[offset < 0], *divmod(abs(offset), 60)
        )
    texts[is_missing] = ""
    return np.asarray(texts)
