"""Detect whether a column holds times, and in which form."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.schema.hints import split_words
from deepcross._data.values import times
from deepcross._data.values.cells import tolerated_misfits

_TIME_WORDS = {
    "time",
    "timestamp",
    "ts",
    "stamp",
    "date",
    "datetime",
    "dt",
    "ds",
    "day",
    "hour",
    "epoch",
    "unix",
    "unixtime",
    "at",
    "created",
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*"
# Text that starts like a date, even in a form that cannot be parsed, such as "15 Mar 2024".
_LIKE_DATE = (
    rf"(?i)^(?:\w+,? )?(?:\d\d?[-/ ]{_MONTH}|{_MONTH} \d\d?),?[-/ ]\d\d|^\d{{8}}T\d\d"
    r"|^(?:(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d"
    r"|\d\d?[-/]\d\d?[-/]\d\d)(?:$|[ T,_:])"
)
# Dates in digits that end with the year, such as 15032024 or 150324.
_YEAR_LAST = r"^(?:\d\d?(?:0[1-9]|[12]\d|3[01])(?:19|20)|\d\d(?:0[1-9]|[12]\d|3[01]))\d\d$"


def detect_forms(name: str, text: pa.StringArray, *, is_known_time: bool = False) -> list[str]:
    """The forms that fit a column's distinct values: none, one, or two if the dates are ambiguous.

    Plain digits count only if the column's name suggests a time, or if `is_known_time`. One value
    in a hundred may fail to fit, so that parsing the column can report it with its row.

    >>> detect_forms("hour", pa.array(["14102100"])), detect_forms("ad", pa.array(["14102100"]))
    (['YYMMDDHH'], [])
    """
    text = text[:: max(1, len(text) // 2000)]
    text = text.filter(times.is_present(text))
    min_matches = max(1, len(text) - tolerated_misfits(len(text)))
    # A column in any form may also hold ISO times.
    is_iso = _matches_any(text, times.ISO_FORMS)
    is_other_date = _matches_any(text, times.DELIMITED_FORMS) & ~is_iso
    if (is_iso | is_other_date).sum() >= min_matches:
        if is_other_date.any():
            return times.matching_delimited_forms(text.filter(is_other_date))
        return [times.ISO if times.matches(text, times.ISO).any() else times.BASIC_ISO]
    if not is_known_time and not is_named_like_time(name):
        return []
    text, min_matches = text.filter(~is_iso), min_matches - int(is_iso.sum())
    words = set(split_words(name))
    is_named_like_date = not words.isdisjoint({"date", "day", "dt", "ds"})
    digit_forms = list(times.DIGITS)
    if "hour" in words:
        # 20100112 is a date, or noon on 1 October 2020. Try the forms with an hour first.
        digit_forms.sort(key=lambda form: "H" not in form)
    for form in digit_forms:
        if form == "YYMMDD" and not (is_known_time or is_named_like_date):
            continue  # Six digits could be many other things.
        fits = times.matches(text, form)
        if fits.sum() >= min_matches:
            is_doubtful = form == "YYMMDD" and not times.may_start_with_year(text.filter(fits))
            return [] if is_doubtful else [form]
    if times.matches(text, times.EPOCH).sum() >= min_matches:
        return [times.EPOCH]
    is_count = times.matches(text, times.COUNT).sum() >= min_matches
    # Dates such as 15032024 would sort in the wrong order if they were read as counts.
    if is_known_time and is_count and not _all_match(text, _YEAR_LAST):
        return [times.COUNT]
    return []


def is_named_like_time(name: str) -> bool:
    words = split_words(name)
    return not _TIME_WORDS.isdisjoint(words) and "id" not in words


def look_like_dates(text: pa.StringArray) -> bool:
    """Whether the first values all resemble dates, even if they cannot be parsed."""
    text = text[:100]
    return _all_match(text.filter(times.is_present(text)), _LIKE_DATE)


def _all_match(text: pa.StringArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def _matches_any(text: pa.StringArray, forms: tuple[str, ...]) -> np.ndarray:
    # Most columns fail this one test, which saves compiling the long pattern of every form.
    if not pc.any(pc.match_substring_regex(text, r"^\d+(?:[-/.]\d+[-/.]|T)\d")).as_py():
        return np.zeros(len(text), bool)
    return np.asarray(np.any([times.matches(text, form) for form in forms], axis=0))
