"""Confidence intervals that need no resampling."""

import math
from statistics import NormalDist

import numpy as np

from .rows import Floats

Interval = tuple[float, float]

Z = 1.959964  # The 97.5th percentile of the standard normal distribution.
MIN_UNITS = 5  # Fewer may agree by chance, and so show no spread at all.


def rate_interval(rate: float, rows: float) -> Interval:
    """Return the 95% Wilson score interval of a rate that was observed on `rows` rows.

    >>> [round(end, 3) for end in rate_interval(0.2, 50)]
    [0.112, 0.33]
    """
    shrinkage = Z * Z / rows
    center = rate + shrinkage / 2
    margin = math.sqrt(shrinkage * (rate * (1 - rate) + shrinkage / 4))
    low = (center - margin) / (1 + shrinkage)
    high = (center + margin) / (1 + shrinkage)
    return max(low, 0), high


def mean_interval(
    sums: Floats, weights: Floats, *, confidence: float, min_error: float = 0.0
) -> Interval | None:
    """Return the jackknife interval of ``sums.sum() / weights.sum()``, or None for too few units.

    Each element is an independent unit, such as a group of rows: its weighted sum and its weight.
    Unlike a bootstrap's percentiles, this reaches any `confidence`. The standard error is taken to
    be at least `min_error`.

    >>> interval = mean_interval(np.arange(9.0), np.ones(9), confidence=0.95)
    >>> [round(end, 1) for end in interval]
    [1.9, 6.1]
    """
    sums, weights = sums[weights > 0], weights[weights > 0]
    other_weights = weights.sum() - weights
    if len(weights) < MIN_UNITS or not other_weights.all():
        return None
    means_without_one = (sums.sum() - sums) / other_weights
    error = max(math.sqrt((len(weights) - 1) * means_without_one.var()), min_error)
    effective_units = float(weights.sum() ** 2 / np.square(weights).sum())
    margin = error * student_quantile((1 + confidence) / 2, max(effective_units - 1, 1))
    mean = float(sums.sum() / weights.sum())
    return mean - margin, mean + margin


def widened_for_skew(
    ends: Interval, sums: Floats, weights: Floats, *, confidence: float
) -> Interval:
    """Return a `mean_interval` that reaches further on the side of the units' long tail.

    A sample that missed the tail's rare values has both a wrong mean and too small a spread. The
    allowance is the first term of the Cornish-Fisher expansion of Student's statistic.

    >>> sums = np.array([0.0] * 99 + [100.0])
    >>> [round(end, 1) for end in widened_for_skew((-1, 3), sums, np.ones(100), confidence=0.95)]
    [-1.0, 4.5]
    """
    residuals = sums - weights * sums.sum() / weights.sum()
    if not residuals.any():
        return ends
    residuals /= np.abs(residuals).max()  # Their cubes could overflow.
    skewness = float((residuals**3).sum() / (residuals @ residuals) ** 1.5)
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    low, high = ends
    shift = (high - low) / 2 * skewness * (2 * z * z + 1) / (6 * z)
    return low + min(shift, 0.0), high + max(shift, 0.0)


def student_quantile(probability: float, degrees_of_freedom: float) -> float:
    """Return an upper quantile of Student's t distribution, by Wallace's approximation.

    With very few degrees of freedom it is too large, which only widens an interval.

    >>> round(student_quantile(0.975, 10), 2)
    2.23
    """
    n = degrees_of_freedom
    z = NormalDist().inv_cdf(probability) * (8 * n + 3) / (8 * n + 1)
    return math.sqrt(n * math.expm1(z * z / n))
