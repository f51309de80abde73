"""Convert a request's values to the ONNX graph's inputs, by the rules for a file's cells."""

import re
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np

from deepcross._data.limits import MAX_CELL_BYTES, MAX_LIST_LENGTH
from deepcross._data.values.categories import join_lists, to_categories, to_lists
from deepcross._data.values.cells import BadCell
from deepcross._data.values.numbers import to_numbers
from deepcross._data.values.objects import from_objects
from deepcross._data.values.times import Times, iso_texts, to_times
from deepcross._data.values.vectors import to_vectors
from deepcross._data.values.words import to_words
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


def cause_of(error: BadCell) -> str:
    """Its first line. The second suggests command-line flags, which a client cannot use."""
    return str(error).partition("\n")[0]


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
    if entry.role == "numeric":
        if len(values) <= FEW_NUMBERS and all(map(_is_plain_number, values)):
            return np.array([np.nan if value is None else float(value) for value in values])
        return to_numbers(from_objects(values))
    if entry.role == "vector":
        return to_vectors(from_objects(values), length=entry.row_shape[0])
    if entry.role == "time":
        return iso_texts(_to_times(entry.form, *values))
    if entry.role == "text":
        # The graph finds the same words in the raw text, but at a greater and less even cost.
        spaced = join_lists(to_words(from_objects(values)), " ")
        return np.asarray(spaced.to_numpy(zero_copy_only=False))
    separator = entry.separator if entry.role == "multi" else None
    if kinds <= {str, int, NoneType}:
        # The fast path skips Arrow, since the graph normalises text by itself.
        strings = values if kinds <= {str} else ["" if v is None else str(v) for v in values]
        if _is_short_ascii(strings, separator):
            return np.fromiter(strings, object, len(strings))
    # Respelling depends on the column's vocabulary, which only the graph has.
    cells = from_objects(values)
    if separator:
        text = join_lists(to_lists(cells, separator=separator, respellings={}), separator)
    else:
        text = to_categories(cells, respellings={})
    return np.asarray(text.fill_null("").to_numpy(zero_copy_only=False))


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
