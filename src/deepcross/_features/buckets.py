"""A column's rows in a few named groups, by which a report can describe its values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from deepcross._features.quantiles import bin_starts
from deepcross._features.vocabulary import bin_of

MAX_BUCKETS = 24
RANGES = 5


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


def ranges(numbers: np.ndarray, text: Callable[[float], str] = "{:g}".format) -> Buckets:
    """Ranges with about equal shares of the rows, or each value by itself if there are few."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    lows = np.unique(ordered)
    if len(lows) > 2 * RANGES:
        lows = bin_starts(ordered, RANGES)
    ends = np.append(np.searchsorted(ordered, lows[1:]), len(ordered))[: len(lows)]
    names: list[str | None] = [
        f"= {text(low)}" if low == high else f"{text(low)} to {text(high)}"
        for low, high in zip(lows, ordered[ends - 1], strict=True)
    ]
    bucket_of_row = np.where(np.isnan(numbers), len(lows), bin_of(numbers, lows))
    return Buckets(bucket_of_row, [*names, "missing"])
