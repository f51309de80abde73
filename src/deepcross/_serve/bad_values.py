"""Find all the bad values of a request's column, where a conversion stops at the first."""

import calendar
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.values import times
from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell, quote
from deepcross._data.values.numbers import without_stray_words
from deepcross._data.values.objects import from_objects
from deepcross._graph_inputs import cause_of
from deepcross._runtime import Input
from deepcross._serve.columns import INSTANT, convert

# A value may be bad only beside another, as "1,5" is beside 2.5, so one search may not find all.
MAX_SEARCHES = 16


def find_bad_values(entry: Input, values: Mapping[int, Any]) -> dict[int, str]:
    """The cause for each bad value, by its key in `values`."""
    causes: dict[int, str] = {}
    for _ in range(MAX_SEARCHES):
        rest = {key: value for key, value in values.items() if key not in causes}
        if not _first_fault(entry, list(rest.values())):
            break
        causes |= _unreadable_texts(entry, rest) or _search(entry, rest)
    return causes


def _first_fault(entry: Input, values: list[Any]) -> tuple[int, str] | None:
    try:
        convert(entry, values)
    except BadCell as error:
        return error.row, cause_of(error)
    return None


def _search(entry: Input, values: Mapping[int, Any]) -> dict[int, str]:
    """Take out the value that a conversion refuses, and try each half of the others.

    So a bad value costs two conversions, and a good one takes part in at most log n.
    """
    causes, parts = {}, [list(values)]
    while parts:
        keys = parts.pop()
        if keys and (fault := _first_fault(entry, [values[key] for key in keys])):
            row, cause = fault
            causes[keys.pop(row)] = cause
            parts += keys[: len(keys) // 2], keys[len(keys) // 2 :]
    return causes


def _unreadable_texts(entry: Input, values: Mapping[int, Any]) -> dict[int, str]:
    """Find the usual faults of numbers and times in one pass, since refusing each is slow."""
    if entry.role not in ("numeric", "time", INSTANT):
        return {}
    keys = [key for key, value in values.items() if not isinstance(value, list | dict)]
    texts = from_objects([values[key] for key in keys])
    try:
        if entry.role == "numeric":
            rows, cause = without_stray_words(texts)[1], "is not a number."
            if not len(rows) and _first_fault(entry, texts.to_pylist()):
                rows = np.flatnonzero(["," in str(values[key]) for key in keys])
                cause = "has a comma, whose meaning is unclear. Send a JSON number."
        else:
            texts = to_categories(texts).fill_null("")
            forms = dict.fromkeys([entry.form, *times.ISO_FORMS])
            is_time = np.any([_are_times(texts, form) for form in forms], axis=0)
            rows = np.flatnonzero(times.is_present(texts) & ~is_time)
            cause = f"is no valid time in the form {entry.form}."
    except BadCell:
        return {}
    return {keys[row]: f"{quote(values[keys[row]])} {cause}" for row in rows}


def _are_times(texts: pa.StringArray, form: str) -> np.ndarray:
    """Which texts are in the form, and on a day that their month has."""
    dates = pc.extract_regex(texts, f"^{times.pattern(form)}$").to_pylist()
    return np.array([date is not None and _is_in_calendar(date) for date in dates], bool)


def _is_in_calendar(date: dict[str, str]) -> bool:
    if "D" not in date:  # The form is a plain number.
        return True
    return int(date["D"]) <= calendar.monthrange(int(date["Y"]), int(date["M"]))[1]
