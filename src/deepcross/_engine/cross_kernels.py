"""Fused element-wise kernels for the cross layers, with the conventions of `kernels`.

`is_first` marks the first layer. There `x` is `x0`, so the skip connection adds to `d_x0` too.
"""

import numpy as np

from deepcross._engine.floats import load, rounded
from deepcross._engine.kernels import ZERO, Array, store
from deepcross._jit import kernel

ONE = np.float32(1)


@kernel
def cross(x0: Array, x: Array, z: Array, bias: Array, out: Array) -> None:
    """`out = x0 * (z + bias) + x`"""
    for i in range(len(x0)):
        for j in range(len(bias)):
            out[i, j] = rounded(load(x0[i, j]) * (load(z[i, j]) + bias[j]) + load(x[i, j]), out)


@kernel
def cross_backward(
    x0: Array, z: Array, bias: Array, d_out: Array, is_first: bool, d_x0: Array, d_bias: Array
) -> None:
    """Backward of `cross`: add to `d_x0`, set `d_bias`, and overwrite `z` with its gradient."""
    total = np.zeros_like(bias)
    skip = np.float32(is_first)
    for i in range(len(x0)):
        for j in range(d_x0.shape[1]):
            share = load(d_out[i, j]) * (load(z[i, j]) + bias[j] + skip)
            d_x0[i, j] = rounded(load(d_x0[i, j]) + share, d_x0)
        for j in range(len(bias)):
            d = load(d_out[i, j]) * load(x0[i, j])
            z[i, j] = rounded(d, z)
            total[j] += d
    store(total, d_bias)


@kernel
def vector_cross(
    x0: Array, x: Array, weight: Array, bias: Array, products: Array, out: Array
) -> None:
    """`products = x @ weight`, and `out = x0 * products + bias + x`."""
    for i in range(len(x0)):
        product = ZERO
        for j in range(len(weight)):
            product += load(x[i, j]) * weight[j]
        products[i] = product
        for j in range(len(weight)):
            out[i, j] = rounded(load(x0[i, j]) * product + bias[j] + load(x[i, j]), out)


@kernel
def vector_cross_backward(
    x0: Array,
    x: Array,
    weight: Array,
    products: Array,
    d_out: Array,
    is_first: bool,
    d_x0: Array,
    d_x: Array,
    d_weight: Array,
    d_bias: Array,
) -> None:
    """Backward of `vector_cross`: add to `d_x0` and `d_x`, and set `d_weight` and `d_bias`."""
    weight_total, bias_total = np.zeros_like(weight), np.zeros_like(weight)
    for i in range(len(x0)):
        d_product, factor = ZERO, products[i] + np.float32(is_first)
        for j in range(len(weight)):
            d_product += load(d_out[i, j]) * load(x0[i, j])
            bias_total[j] += load(d_out[i, j])
        for j in range(len(weight)):
            weight_total[j] += d_product * load(x[i, j])
        for j in range(d_x0.shape[1]):
            d_x0[i, j] = rounded(load(d_x0[i, j]) + load(d_out[i, j]) * factor, d_x0)
        for j in range(d_x.shape[1]):
            d_x[i, j] = rounded(load(d_x[i, j]) + d_product * weight[j], d_x)
    store(weight_total, d_weight)
    store(bias_total, d_bias)


@kernel
def gate(scores: Array, codes: Array, gates: Array, out: Array) -> None:
    """`gates = softmax(scores)`, and `out` is each expert's columns of `codes` times its gate."""
    experts = gates.shape[1]
    rank = codes.shape[1] // experts
    for i in range(len(codes)):
        highest, total = load(scores[i, 0]), ZERO
        for e in range(experts):
            highest = max(highest, load(scores[i, e]))
        for e in range(experts):
            gates[i, e] = np.exp(load(scores[i, e]) - highest)
            total += gates[i, e]
        for e in range(experts):
            gates[i, e] = share = gates[i, e] / total
            for j in range(np.uint64(e * rank), np.uint64((e + 1) * rank)):
                out[i, j] = rounded(share * load(codes[i, j]), out)


@kernel
def gate_backward(codes: Array, gates: Array, d: Array, d_scores: Array) -> None:
    """Overwrite `d`, the gradient of `gate`'s output, with that of `codes`, and set `d_scores`."""
    experts = gates.shape[1]
    rank = codes.shape[1] // experts
    d_gates = np.empty(experts, np.float32)
    for i in range(len(codes)):
        mean = ZERO
        for e in range(experts):
            total, share = ZERO, gates[i, e]
            for j in range(np.uint64(e * rank), np.uint64((e + 1) * rank)):
                total += load(d[i, j]) * load(codes[i, j])
                d[i, j] = rounded(share * load(d[i, j]), d)
            d_gates[e] = total
            mean += share * total
        for e in range(experts):
            d_scores[i, e] = rounded(gates[i, e] * (d_gates[e] - mean), d_scores)


@kernel
def tanh(z: Array) -> None:
    """Overwrite `z` with its tanh, to within 3e-7. On AMD CPUs, torch's is several times slower.

    `p / q` is Lambert's continued fraction for `t = tanh(z / 2)`, and `tanh(z) = 2t / (1 + t²)`.
    """
    f = np.float32
    for i in range(len(z)):
        for j in range(z.shape[1]):
            y = min(max(load(z[i, j]), f(-9)), f(9)) * f(0.5)  # Further out, it rounds to ±1.
            s = y * y
            p = y * (f(135135) + s * (f(17325) + s * (f(378) + s)))
            q = f(135135) + s * (f(62370) + s * (f(3150) + s * f(28)))
            z[i, j] = rounded(f(2) * p * q / (p * p + q * q), z)


@kernel
def tanh_backward(out: Array, d: Array) -> None:
    """Overwrite `d`, the gradient of `out = tanh(z)`, with that of `z`."""
    for i in range(len(out)):
        for j in range(out.shape[1]):
            d[i, j] = rounded(load(d[i, j]) * (ONE - load(out[i, j]) * load(out[i, j])), d)
