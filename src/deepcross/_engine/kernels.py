"""Fused element-wise kernels for the deep network and the head.

Matrices are float32 or bfloat16 (see `floats`); parameter vectors are float32. `z` is the result
of a matrix product, and `d_x` is the gradient of the summed loss with respect to `x`.
"""

import numpy as np

from deepcross._engine.floats import load, rounded
from deepcross._jit import kernel

Array = np.ndarray
ZERO = np.float32(0)


@kernel
def store(values: Array, out: Array) -> None:
    """Copy a float32 vector into `out`, rounding it if `out` is bfloat16."""
    for j in range(len(values)):
        out[j] = rounded(values[j], out)


@kernel
def moments(z: Array, mean: Array, variance: Array) -> None:
    """Write the mean and the biased variance of each column of `z`."""
    mean[:] = variance[:] = 0
    for i in range(len(z)):
        for j in range(len(mean)):
            # Subtracting the first row avoids cancellation in the sum of squares.
            offset = load(z[i, j]) - load(z[0, j])
            mean[j] += offset
            variance[j] += offset * offset
    for j in range(len(mean)):
        variance[j] = max(variance[j] / len(z) - (mean[j] / len(z)) ** 2, 0)
        mean[j] = mean[j] / len(z) + load(z[0, j])


@kernel
def batch_norm(
    z: Array, state: tuple[Array, ...], momentum: float, eps: float, stats: Array
) -> None:
    """Compute batch norm as a scale and a shift for each column, which `activate` then applies.

    `state` is the weight, bias, running mean and running variance; the last two are updated by
    `momentum`. The rows of `stats` receive the scale, shift, mean and 1 / standard deviation.
    """
    weight, bias, running_mean, running_variance = state
    scale, shift, mean, inv_std = stats[0], stats[1], stats[2], stats[3]
    moments(z, mean, inv_std)  # `inv_std` holds the variance until the loop inverts it.
    for j in range(len(mean)):
        if momentum:
            unbiased = inv_std[j] * len(z) / max(len(z) - 1, 1)
            running_mean[j] += momentum * (mean[j] - running_mean[j])
            running_variance[j] += momentum * (unbiased - running_variance[j])
        inv_std[j] = 1 / np.sqrt(inv_std[j] + eps)
        scale[j] = weight[j] * inv_std[j]
        shift[j] = bias[j] - mean[j] * scale[j]


@kernel
def batch_norm_backward(z: Array, stats: Array, d: Array, d_shift: Array, d_weight: Array) -> None:
    """Overwrite `d`, the gradient of batch norm's output, with that of `z`, and set `d_weight`.

    `stats` comes from `batch_norm`, and `d_shift` from `activate_backward`.
    """
    scale, mean, inv_std = stats[0], stats[2], stats[3]
    total = np.zeros_like(mean)
    slope = np.empty_like(mean)
    offset = np.empty_like(mean)
    for i in range(len(z)):
        for j in range(len(mean)):
            total[j] += load(d[i, j]) * (load(z[i, j]) - mean[j]) * inv_std[j]
    for j in range(len(mean)):
        slope[j] = total[j] * inv_std[j] / len(z)
        offset[j] = d_shift[j] / len(z) - mean[j] * slope[j]
    for i in range(len(z)):
        for j in range(len(mean)):
            d[i, j] = rounded(scale[j] * (load(d[i, j]) - offset[j] - load(z[i, j]) * slope[j]), d)
    store(total, d_weight)


@kernel
def activate(z: Array, scale: Array, shift: Array, masks: Array, seed: int, out: Array) -> None:
    """`out = relu(z * scale + shift) * mask`. A row's dropout mask is a random slice of `masks`."""
    for i in range(len(z)):
        # A linear congruential generator with Knuth's constants. Its high bits are the most random.
        seed = seed * 6364136223846793005 + 1442695040888963407
        mask = masks[(seed >> 33 & 0x7FFFFFFF) % (len(masks) - len(scale) + 1) :]
        for j in range(len(scale)):
            out[i, j] = rounded(max(load(z[i, j]) * scale[j] + shift[j], ZERO) * mask[j], out)


@kernel
def activate_backward(out: Array, dropout_scale: float, d: Array, d_shift: Array) -> None:
    """Backward of ReLU and dropout: update `d` in place, and write its column sums to `d_shift`.

    `dropout_scale` is the factor by which dropout multiplied the units that it kept.
    """
    d_shift[:] = 0
    factor = np.float32(dropout_scale)
    for i in range(len(out)):
        for j in range(len(d_shift)):
            passed = load(d[i, j]) * (factor if load(out[i, j]) > ZERO else ZERO)
            d[i, j] = rounded(passed, d)
            d_shift[j] += passed


@kernel
def head(x: Array, weight: Array, logits: Array) -> None:
    """`logits += x @ weight`"""
    for i in range(len(x)):
        total = ZERO
        for j in range(len(weight)):
            total += load(x[i, j]) * weight[j]
        logits[i] += total


@kernel
def head_backward(
    x: Array, weight: Array, d_logits: Array, add: bool, d_x: Array, d_weight: Array
) -> None:
    """Backward of `head`: set `d_weight`, and set `d_x` or add to it."""
    total = np.zeros_like(weight)
    for i in range(len(x)):
        d = d_logits[i]
        for j in range(len(weight)):
            total[j] += d * load(x[i, j])
        for j in range(d_x.shape[1]):
            d_x[i, j] = rounded(d * weight[j] + (load(d_x[i, j]) if add else ZERO), d_x)
    store(total, d_weight)
