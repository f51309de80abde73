"""Lay out a line chart: the pixel positions at which the report's template draws it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

WIDTH, HEIGHT = 400, 220


def plot(
    xs: Sequence[float], ys: Sequence[float], *, from_zero: bool = True, square: bool = False
) -> dict[str, Any]:
    """Return a chart's points and ticks, in pixels from the top left.

    The x axis starts at 0, and so does the y axis if `from_zero`. `square` gives both axes the y
    axis's start and the same range, and adds the diagonal.
    """
    covered = [*xs, *ys] if square else ys
    y_ticks = _ticks(min(0, *covered) if from_zero else min(covered), max(covered))
    x_ticks = y_ticks if square else _ticks(0, max(xs))

    def x_pixel(x: float) -> float:
        return round(WIDTH * (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y_pixel(y: float) -> float:
        return round(HEIGHT * (y_ticks[-1] - y) / (y_ticks[-1] - y_ticks[0]), 1)

    return {
        "width": WIDTH,
        "height": HEIGHT,
        "points": [(x_pixel(x), y_pixel(y), x, y) for x, y in zip(xs, ys, strict=True)],
        "x_ticks": [(x_pixel(x), f"{x:g}") for x in x_ticks],
        "y_ticks": [(y_pixel(y), f"{y:g}") for y in y_ticks],
        "diagonal": square,
    }


def _ticks(low: float, high: float) -> list[float]:
    """Return evenly spaced round numbers that cover the range.

    >>> _ticks(0.38, 0.47)
    [0.38, 0.4, 0.42, 0.44, 0.46, 0.48]
    """
    min_step = max(high - low, 1e-6) / 5
    unit = 10.0 ** math.floor(math.log10(min_step))
    step = unit * next(factor for factor in (1, 2, 5, 10) if unit * factor >= min_step)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step), first + 1)
    return [round(float(tick), 12) for tick in np.arange(first, last + 1) * step]
