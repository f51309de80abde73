"""Convert a request's values to the ONNX graph's inputs, by the rules for a file's cells."""

import re
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np

from deepcross._data.limits import MAX_CELL_BYTES, MAX_LIST_LENGTH
from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell
from deepcross._data.values.objects import from_objects
from deepcross._data.values.times import Times, iso_texts, to_times
from deepcross._graph_inputs import cause_of, to_tensor
from deepcross._runtime import Input
from deepcross._serve.body import RequestError

INSTANT, KEY = "instant", "key"  # The roles in which history reads a time, and a user or an item.
FEW_NUMBERS = 64  # Python reads so many in less time than a call to Arrow takes.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
_JSON_TYPES = {
    "numeric": ["number", "null"],
    "multi": ["array", "string", "null"],
    "vector": ["array", "string", "null"],
}


def to_input(entry: Input, values: list[Any], place: str = "row {}") -> np.ndarray:
    """Convert one column. An error names the bad value by `place`, with its row for any `{}`."""
    try:
        return convert(entry, values)
    except BadCell as error:
        where = f'column "{entry.column}", {place.format(error.row)}'
        raise RequestError(f"{where}: {cause_of(error)}") from None


def json_types(entry: Input) -> list[str]:
    """The types of JSON Schema that a value of the column may have."""
    return _JSON_TYPES.get(entry.role, ["string", "number", "boolean", "null"])


def convert(entry: Input, values: list[Any]) -> np.ndarray:
    """Convert one column, or raise `BadCell` for one of its bad values."""
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        _check_nesting(values, takes_lists="array" in json_types(entry))
    if entry.role == INSTANT:
        return _to_times(entry.form, *values).instant
    if entry.role == KEY:
        from deepcross._features.keys import text_keys  # Only history needs Numba.

        return text_keys(to_categories(from_objects(values)))
    if entry.role == "time":
        return iso_texts(_to_times(entry.form, *values))
    # Two fast paths skip Arrow: a few plain numbers, and text that the graph normalises by itself.
    if (
        entry.role == "numeric"
        and len(values) <= FEW_NUMBERS
        and all(map(_is_plain_number, values))
    ):
        return np.array([np.nan if value is None else float(value) for value in values])
    if entry.role not in ("numeric", "vector", "text") and kinds <= {str, int, NoneType}:
        strings = values if kinds <= {str} else ["" if v is None else str(v) for v in values]
        if _is_short_ascii(strings, entry.separator if entry.role == "multi" else None):
            return np.fromiter(strings, object, len(strings))
    return to_tensor(entry, from_objects(values))


@lru_cache(maxsize=1, typed=True)  # History reads the same times as the graph, right after it.
def _to_times(form: str, *values: Any) -> Times:
    # Parse strictly: guessing the time format would make a row's score depend on other rows.
    return to_times(from_objects(list(values)), form, is_strict=True)


def _is_plain_number(value: object) -> bool:
    """Whether it is null, or digits that Python and a file's reader take for the same number."""
    return value is None or (isinstance(value, str) and bool(_PLAIN_NUMBER.fullmatch(value)))


def _is_short_ascii(texts: list[str], separator: str | None) -> bool:
    """Whether the texts are ASCII and within the limits, so that they need no further check.

    A `separator` says that they are lists.
    """
    joined = "".join(texts)
    has_long_text = len(joined) > MAX_CELL_BYTES and max(map(len, texts)) > MAX_CELL_BYTES
    if has_long_text or not joined.isascii():
        return False
    return not separator or all(text.count(separator) < MAX_LIST_LENGTH for text in texts)


def _check_nesting(values: list[Any], *, takes_lists: bool) -> None:
    """Refuse JSON objects, lists within lists, and any list unless the column `takes_lists`."""
    for row, value in enumerate(values):
        items = value if takes_lists and isinstance(value, list) else [value]
        if {list, dict} & set(map(type, items)):
            wanted = "a flat list or text" if takes_lists else "a single value"
            raise BadCell(row, f"expected {wanted}, and this is nested.")
