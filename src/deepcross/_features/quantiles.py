"""Where to cut a column of numbers. A spike, such as a placeholder, may fill most of its rows."""

import numpy as np

MAX_PIECES = 16


def piece_edges(numbers: np.ndarray) -> np.ndarray:
    """The edges of up to `MAX_PIECES` pieces, of which a spike takes only one.

    >>> piece_edges(np.array([0] * 900 + [*range(1, 151)]))[:4].tolist()
    [0, 10, 20, 30]
    """
    distinct = np.unique(numbers)
    if len(distinct) <= MAX_PIECES + 1:
        return distinct
    return np.unique(capped_quantiles(numbers, np.linspace(0, 1, MAX_PIECES + 1)))


def capped_quantiles(numbers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """No value weighs more than one piece or, among few values, more than the second commonest.

    >>> capped_quantiles(np.array([0] * 990 + [1] * 9 + [9999]), np.array([0.2, 0.8])).tolist()
    [0, 1]
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    largest = np.sort(counts)[::-1][:MAX_PIECES]
    if len(distinct) <= MAX_PIECES + 1:
        cap = largest[:2].min()
    else:
        rows_left = len(numbers) - np.cumsum(largest) + largest
        cap = (rows_left / np.arange(MAX_PIECES, 0, -1)).min()
    weights = np.minimum(counts, cap)
    return np.asarray(np.quantile(distinct, shares, method="inverted_cdf", weights=weights))


def bin_starts(ordered: np.ndarray, bins: int) -> np.ndarray:
    """The lowest number of each of up to `bins` bins, which hold about equal shares."""
    return np.unique(ordered[np.arange(bins) * len(ordered) // max(bins, 1)])
