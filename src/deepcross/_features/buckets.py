"""A column's rows in a few named groups, by which a report can describe its values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MAX_BUCKETS = 24


class Buckets(NamedTuple):
    numbers: np.ndarray  # The bucket of each row.
    names: list[str | None]  # What each bucket holds, such as "= JP". None if it has no short name.


def most_common(keys: np.ndarray, name_of_row: Callable[[int], str | None]) -> Buckets:
    """A bucket for each of the most common keys, and a last one, with no name, for the rest.

    >>> most_common(np.array([7, 9, 9]), lambda row: f"as in row {row}")
    Buckets(numbers=array([1, 0, 0]), names=['as in row 1', 'as in row 0', None])
    """
    _, first_rows, groups, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    common = np.argsort(-counts, kind="stable")[:MAX_BUCKETS]
    numbers = np.full(len(counts), len(common))
    numbers[common] = np.arange(len(common))
    return Buckets(numbers[groups], [*map(name_of_row, first_rows[common]), None])
