"""A member's network in the graph. Each formula repeats its layer's `forward` in `deepcross.nn`."""

from typing import Any

import numpy as np
import torch

from deepcross._engine.projection import ProjectedDeepCross
from deepcross._export.graph import Value
from deepcross._export.split import SplitMatrix
from deepcross._features.positions import COMMON
from deepcross.nn import GatedCross, LowRankCross, MatrixCross, MixtureCross, VectorCross


def can_split(network: ProjectedDeepCross) -> bool:
    """Whether `logits` takes a `SplitMatrix`."""
    return all(isinstance(layer, LowRankCross) for layer in network.cross)


def logits(network: ProjectedDeepCross, x0: Value | SplitMatrix) -> Value:
    """From `(n, width)`, after the projections, to `(n, outputs)`, at the common position."""
    crossed = x0
    for layer in network.cross:
        crossed = _next(layer, x0, crossed)
    is_parallel = network.structure == "parallel"
    deep = x0 if is_parallel else crossed
    for layer in network.deep:
        deep = _hidden(layer, deep)
    weight, bias = _array(network.head.weight), _array(network.head.bias)
    if network.heads.positions:
        bias = bias + _array(network.position_terms[COMMON])
    if not is_parallel:
        return _affine(deep, weight, bias)
    width = network.layout.width
    return _affine(crossed, weight[:, :width], bias) + _affine(deep, weight[:, width:])


def _next(layer: Any, x0: Any, x: Value | SplitMatrix) -> Value | SplitMatrix:
    if isinstance(x, Value):
        return _cross(layer, x0, x) + x
    return x.crossed(x0, _linear(layer.down, x), _array(layer.up.weight), _array(layer.up.bias))


def _cross(layer: Any, x0: Value, x: Value) -> Value:
    """What a cross layer adds to `x`."""
    match layer:
        case VectorCross():
            return x0 * (x @ _array(layer.weight)[:, None]) + _array(layer.bias)
        case MatrixCross():
            return x0 * _linear(layer.linear, x)
        case LowRankCross():
            return x0 * _linear(layer.up, _linear(layer.down, x))
        case GatedCross():
            return x0 * _linear(layer.linear, x) * _linear(layer.gate, x).op("Sigmoid")
        case MixtureCross():
            gates = _linear(layer.router, x).op("Softmax")
            cores = _array(torch.block_diag(*layer.core)).T
            codes = (_linear(layer.down, x).op("Tanh") @ cores).op("Tanh")
            gated = codes * gates.columns(np.repeat(np.arange(layer.experts), layer.rank))
            return x0 * (_linear(layer.up, gated) + _array(layer.bias))  # The gates sum to one.
    raise TypeError(f"no export is written for the cross layer {type(layer).__name__}")


def _hidden(layer: Any, x: Value | SplitMatrix) -> Value:
    """A deep layer, with its batch norm folded into its weights."""
    if (norm := layer.norm) is None:
        return _linear(layer.linear, x).op("Relu")
    scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    weight, bias = layer.linear.weight * scale[:, None], norm.bias - norm.running_mean * scale
    return _affine(x, _array(weight), _array(bias)).op("Relu")


def _linear(linear: Any, x: Value | SplitMatrix) -> Value:
    biases = [] if linear.bias is None else [_array(linear.bias)]
    return _affine(x, _array(linear.weight), *biases)


def _affine(x: Value | SplitMatrix, weight: np.ndarray, *bias: np.ndarray) -> Value:
    """`x Wᵀ`, plus any bias."""
    return x.op("Gemm", weight.T, *bias) if isinstance(x, Value) else x.affine(weight, *bias)


def _array(tensor: Any) -> np.ndarray:
    return np.asarray(tensor.detach().numpy())
