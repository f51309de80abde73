"""Convert Python values of mixed types to an Arrow array of text."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def from_objects(values: Sequence[object] | np.ndarray[Any, Any]) -> pa.Array:
    """Convert each value to the text that a file would hold. If any is a list, all become lists.

    Arrow's own inference would refuse the mixture, or turn its integers into floats.

    >>> from_objects([2**53 + 1, 0.5, "a", True, float("nan")]).to_pylist()
    ['9007199254740993', '0.5', 'a', 'True', None]
    """
    try:
        return pa.array(values, pa.string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        pass
    if any(isinstance(value, _LISTS) for value in values):
        return pa.array([_items(value) for value in values], pa.list_(pa.string()))
    return pa.array([_text(value) for value in values], pa.string())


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
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()  # Escape lone surrogates.
