"""Python values of mixed types to an Arrow array of text."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def from_objects(values: Sequence[object] | np.ndarray[Any, Any]) -> pa.Array:
    """Each value as a file would spell it. If any value is a list, all become lists.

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
    if isinstance(value, set | frozenset):  # Its order changes from one process to the next.
        return sorted(map(_text, value), key=str)
    return [_text(item) for item in (value if isinstance(value, _LISTS) else [value])]


def _text(value: object) -> str | None:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | np.floating):
        number = float(str(value))  # By way of its digits, so that a float32 0.1 stays 0.1.
        return None if math.isnan(number) else str(number)
    if isinstance(value, dict):
        return json.dumps(value, default=str, skipkeys=True)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()  # Half an emoji is not UTF-8.
