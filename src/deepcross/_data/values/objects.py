"""Convert Python values of mixed types to an Arrow array of text."""

import json
import math
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross._data.values.categories import bytes_text

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_ITEM_TYPES = {
    str: pa.string(),
    float: pa.float64(),
    np.float64: pa.float64(),
    np.float32: pa.float32(),
    np.float16: pa.float16(),
}


def from_objects(values: Sequence[object] | np.ndarray[Any, Any]) -> pa.Array:
    """Convert each value to the text that a file would hold. If any is a list, all become lists.

    Lists that hold only floats keep them, and a column of raw bytes stays bytes. Arrow's own
    inference would refuse a mixture of types, or turn its integers into floats.

    >>> from_objects([2**53 + 1, 0.5, "a", True, float("nan")]).to_pylist()
    ['9007199254740993', '0.5', 'a', 'True', None]
    """
    try:
        return pa.array(values, pa.string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        pass
    types = set(map(type, values))
    if types - {NoneType} == {bytes}:
        return pa.array(values, pa.binary())
    if any(issubclass(kind, _LISTS) for kind in types):
        if (lists := _uniform_lists(values)) is not None:
            return lists
        return pa.array([_items(value) for value in values], pa.list_(pa.string()))
    return pa.array([_text(value) for value in values], pa.string())


def _uniform_lists(values: Sequence[object] | np.ndarray[Any, Any]) -> pa.Array | None:
    """Convert lists whose items all have one type, with no Python call for each item."""
    item_types: set[type] = set()
    for value in values:
        if isinstance(value, np.ndarray) and value.ndim == 1:
            item_types.add(value.dtype.type)
        elif isinstance(value, list | tuple):
            item_types.update(map(type, value))
        elif value is not None and not (isinstance(value, float) and math.isnan(value)):
            return None
    if len(item_types) != 1 or not (arrow_type := _ITEM_TYPES.get(item_types.pop())):
        return None
    try:
        return pa.array(list(values), pa.list_(arrow_type), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return None


def _items(value: object) -> list[str | None]:
    if isinstance(value, set | frozenset):  # Sorted, since a set's order varies between processes.
        return sorted(map(_text, value), key=str)
    if isinstance(value, _LISTS):
        return [_text(item) for item in value]
    return [_text(value)]


def _text(value: object) -> str | None:
    # pandas' missing values are matched by name, to avoid importing pandas.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | np.floating):
        number = float(str(value))  # Through text, so that a float32 0.1 stays 0.1.
        return None if math.isnan(number) else str(number)
    if isinstance(value, dict):
        return json.dumps(value, default=str, skipkeys=True)
    if isinstance(value, bytes):
        return bytes_text(value)
    return str(value).encode(errors="backslashreplace").decode()  # Escape lone surrogates.
