"""95% confidence intervals."""

import math

Z = 1.959964  # The 97.5th percentile of the standard normal distribution.


def rate_interval(rate: float, rows: float) -> tuple[float, float]:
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
