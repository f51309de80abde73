"""The rules that tell a column of times, and its form."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.schema.hints import words_of
from deepcross._data.values import times

_TIME_WORDS = {
    *("time", "timestamp", "ts", "stamp", "date", "datetime", "dt", "ds", "day", "hour"),
    *("epoch", "unix", "unixtime", "at", "created"),
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*"
_LIKE_DATE = (
    rf"(?i)^(?:\w+,? )?(?:\d\d?[-/ ]{_MONTH}|{_MONTH} \d\d?),?[-/ ]\d\d|^\d{{8}}T\d\d"
    r"|^(?:(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d"
    r"|\d\d?[-/]\d\d?[-/]\d\d)(?:$|[ T,_:])"
)
_YEAR_LAST = r"^(?:\d\d?(?:0[1-9]|[12]\d|3[01])(?:19|20)|\d\d(?:0[1-9]|[12]\d|3[01]))\d\d$"


def find_forms(name: str, text: pa.StringArray, *, is_known: bool = False) -> list[str]:
    """The forms that fit a column's distinct values: none, one, or two if the dates are ambiguous.

    Digits need a name like a time's, unless the column `is_known` to hold times. One stray value
    in a hundred is let through, so that reading the column can report its row.

    >>> find_forms("hour", pa.array(["14102100"])), find_forms("ad", pa.array(["14102100"]))
    (['YYMMDDHH'], [])
    """
    text = text[:: max(1, len(text) // 2000)]
    text = text.filter(times.is_present(text))
    if (is_date := _fit_any(text, times.DELIMITED_FORMS)).sum() >= _enough(text):
        dates = text.filter(is_date)
        others = dates.filter(~times.matches(dates, times.ISO))
        return times.matching_delimited_forms(others) if len(others) else [times.ISO]
    if not is_known and not is_named_like_time(name):
        return []
    words = set(words_of(name))
    # 20100112 is also noon on 1 October 2020, and only the name can tell.
    for form in sorted(times.DIGITS, key=lambda form: "hour" in words and "H" not in form):
        is_named = len(form) > 6 or not words.isdisjoint({"date", "day", "dt", "ds"})
        if (is_known or is_named) and (fits := times.matches(text, form)).sum() >= _enough(text):
            is_doubtful = form == "YYMMDD" and not times.may_start_with_year(text.filter(fits))
            return [] if is_doubtful else [form]
    if times.matches(text, times.EPOCH).sum() >= _enough(text):
        return [times.EPOCH]
    is_count = times.matches(text, times.COUNT).sum() >= _enough(text)
    # As numbers, dates such as 15032024 are out of order.
    return [times.COUNT] if is_known and is_count and not _all_match(text, _YEAR_LAST) else []


def is_named_like_time(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words := words_of(name)) and "id" not in words


def look_like_dates(text: pa.StringArray) -> bool:
    text = text[:100]
    return _all_match(text.filter(times.is_present(text)), _LIKE_DATE)


def _all_match(text: pa.StringArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def _fit_any(text: pa.StringArray, forms: tuple[str, ...]) -> np.ndarray:
    return np.asarray(np.any([times.matches(text, form) for form in forms], axis=0))


def _enough(text: pa.StringArray) -> int:
    return max(1, len(text) - max(len(text) // 100, len(text) > 5))
