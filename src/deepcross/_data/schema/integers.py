"""Tell codes from quantities by their shape. `numbers` are sorted, with their `counts`."""

import numpy as np
from numpy.typing import NDArray

WINDOWS = 20  # Equal parts of the range, over which rounding evens out.


def is_dense_range(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether the values fill a range that starts abruptly, far from zero.

    A measurement thins out towards its least value. Sequentially assigned codes do not.
    """
    span = numbers[-1] - numbers[0] + 1
    is_dense = 1 < span <= 4 * len(numbers) and counts.sum() >= 2 * len(numbers)
    rows_near_start = counts[numbers <= numbers[0] + span / 20].sum()
    starts_abruptly = span <= 50 or rows_near_start >= counts.sum() / 40
    return bool(numbers[0] >= 500 and is_dense and starts_abruptly)


def is_jagged(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether many values are far more common than the integer before them.

    A count of 41 is about as common as one of 40, but ad 41 has nothing to do with ad 40.
    """
    if len(numbers) < 3:
        return False
    gaps = np.diff(numbers)
    before = np.concatenate([[0], np.where(gaps == gaps.min(), counts[:-1], 0)])
    # How far each frequency exceeds the one before, beyond two standard deviations of noise.
    rises = np.sort(np.maximum(counts - before - 2 * np.sqrt(counts + before), 0))
    # Leave out the two largest rises: a real count may peak at 0 and at a placeholder like 999.
    others = counts.sum() - rises[-2:].sum()
    return bool(rises[:-2].sum() > max(others / 10, counts.sum() / 100))


def is_rounded_measurement(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether jagged values, such as prices or distances on a grid, make one smooth hill.

    Ids in order of first appearance make one too, but their least values are evenly spaced.
    """
    if len(numbers) < 2 * WINDOWS:
        return False
    if numbers[WINDOWS] - numbers[0] < 3 * WINDOWS * np.diff(numbers).min():
        return False
    # A placeholder such as 99999 would stretch the range, and any shape would then thin out.
    ends = np.quantile(numbers, [0, 0.99], method="inverted_cdf")
    shares = np.histogram(numbers, WINDOWS, tuple(ends), weights=counts)[0] / counts.sum()
    climb = np.maximum(np.diff(shares, prepend=0), 0).sum()  # On one hill, it is the peak's height.
    thins_out = shares[-WINDOWS // 4 :].max() < shares.max() / 4
    return bool(shares.max() < 1 / 3 and climb < 1.25 * shares.max() and thins_out)
