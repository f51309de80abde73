"""Platt scaling: a straight line from a model's logits to calibrated logits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .rows import Floats, checked_rows, require

# The precisions of the Gaussian priors on the level (the calibrated logit at the median logit) and
# on the slope. One row carries at most 1/4 of Fisher information, so the first is worth two rows.
# The second is stronger, so that a few clicks cannot flatten a model that has learned something.
_PRIOR_PRECISIONS = np.array([0.5, 4.0])
_UPDATE_PRECISIONS = np.array([0.5, 200.0])  # A slope moves by about 0.07 from day to day.
# Far past any real logit; it keeps infinities out of the arithmetic.
_MAX_LOGIT = 1e6
# Only a broken model has a median logit beyond this, so the prior's mean is clipped to it.
_MAX_PRIOR_LOGIT = 10.0


@dataclass(frozen=True)
class Calibration:
    """The map ``sigmoid(slope * logit + intercept)``. The default is the plain sigmoid.

    >>> Calibration(slope=2.0, intercept=-1.0).probabilities([0.5, 1e9]).tolist()
    [0.5, 1.0]
    """

    slope: float = 1.0
    intercept: float = 0.0

    def probabilities(self, logits: ArrayLike) -> Floats:
        """Return float64 probabilities, in the shape of ``logits``."""
        return _sigmoid(self.slope * _clipped(logits) + self.intercept)

    @classmethod
    def fit(
        cls,
        logits: ArrayLike,
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        earlier: Self | None = None,
    ) -> Self:
        """Find the line of least log loss, under a weak prior toward changing nothing.

        The prior keeps the line finite on few rows, separable rows, one class or constant logits.
        The slope is never negative: logits that rank no better than chance all map to about the
        click rate. Only the weights' ratios matter. With the `earlier` calibration of the same
        model, a stronger prior keeps the slope near that one's.

        >>> line = Calibration.fit([-2, -2, 2, 2] * 500, [0, 1, 0, 1] * 500)
        >>> line.probabilities([-2, 2]).round(2).tolist()
        [0.5, 0.5]
        """
        y, z, w = checked_rows(labels, _clipped(logits), weights)
        require(~np.isnan(z), z, "logits must be numbers")
        if not w.any():
            return cls()
        # Centring on a median logit keeps the prior on the slope from biasing the level.
        center = float(np.median(z[:: max(1, len(z) // 1024)]))
        offsets, rates, sizes = _binned(z - center, y, w / w.mean())
        design = np.stack([np.ones_like(offsets), offsets], axis=1)
        prior = np.array([np.clip(center, -_MAX_PRIOR_LOGIT, _MAX_PRIOR_LOGIT), 1.0])
        precisions = _PRIOR_PRECISIONS
        if earlier and 0.5 < earlier.slope < 2:  # Any other was a poor model's, and may change.
            prior[1], precisions = earlier.slope, _UPDATE_PRECISIONS
        level, slope = _logistic_regression(design, rates, sizes, prior, precisions)
        if slope < 0:
            # The loss is convex, so the best slope that is not negative is then 0.
            slope = 0.0
            [level] = _logistic_regression(design[:, :1], rates, sizes, prior[:1], precisions[:1])
        return cls(slope=float(slope), intercept=float(level - slope * center))

    def with_refitted_intercept(
        self, logits: ArrayLike, labels: ArrayLike, weights: ArrayLike
    ) -> Self:
        """Keep the slope, and refit the intercept so that predicted clicks match observed ones."""
        y, z, w = checked_rows(labels, _clipped(logits), weights)
        w = w / max(w.mean(), 1e-300)
        intercept = self.intercept
        precision = _PRIOR_PRECISIONS[0]
        for _ in range(30):  # Newton steps, clipped so that they cannot overshoot far.
            p = _sigmoid(self.slope * z + intercept)
            gradient = w @ (y - p) - precision * (intercept - self.intercept)
            curvature = w @ (p * (1 - p)) + precision
            intercept += np.clip(gradient / curvature, -1, 1)
        return type(self)(slope=self.slope, intercept=float(intercept))


def _binned(offsets: Floats, labels: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Bin rows whose offsets agree within 1%. Return each bin's mean offset, click rate and weight.

    Newton's steps then read a few thousand bins, however many rows there are.
    """
    # The top 16 bits of a float32 are its sign, its exponent and 7 bits of its mantissa.
    bins = (offsets.astype(np.float32).view(np.uint32) >> 16).astype(np.intp)
    sizes = np.bincount(bins, weights).astype(np.float64, copy=False)
    used = np.flatnonzero(sizes > 0)
    means = np.bincount(bins, weights * offsets)[used] / sizes[used]
    rates = np.bincount(bins, weights * labels)[used] / sizes[used]
    return means, rates, sizes[used]


def _logistic_regression(
    design: Floats, rates: Floats, sizes: Floats, prior: Floats, precisions: Floats
) -> Floats:
    """Minimise log loss plus a Gaussian prior, by Newton steps that are halved until they help."""

    def loss(line: Floats) -> float:
        logits = design @ line
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        penalty = precisions @ np.square(line - prior) / 2
        return float(sizes @ (softplus - rates * logits) + penalty)

    # Start at zero, where no row's sigmoid is saturated, whatever the scale of the logits.
    line = np.zeros_like(prior)
    current_loss = loss(line)
    for _ in range(100):
        p = _sigmoid(design @ line)
        gradient = (sizes * (p - rates)) @ design + precisions * (line - prior)
        hessian = (design.T * (sizes * p * (1 - p))) @ design + np.diag(precisions)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-12 * (1 + current_loss):
            break
        while (new_loss := loss(line - step)) > current_loss:
            step /= 2
        line = line - step
        current_loss = new_loss
    return line


def _clipped(logits: ArrayLike) -> Floats:
    return np.asarray(logits, dtype=np.float64).clip(-_MAX_LOGIT, _MAX_LOGIT)


def _sigmoid(logits: Floats) -> Floats:
    # exp of a value that is never positive cannot overflow.
    small = np.exp(-np.abs(logits))
    probabilities: Floats = np.where(logits >= 0, 1.0, small) / (1 + small)
    return probabilities
