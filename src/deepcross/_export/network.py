"""A member's network in the graph. Each formula repeats its layer's `forward` in `deepcross.nn`."""

from collections.abc import Iterable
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
    weight, bias = _array(network.head.weight), _array(network.head.bias)
    if network.heads.positions:
        bias = bias + _array(network.position_terms[COMMON])
    if network.structure == "cross-only":
        return _cross_logits(network.cross, x0, weight, bias)
    deep = x0 if network.structure == "parallel" else _crossed(network.cross, x0)
    for layer in network.deep:
        deep = _hidden(layer, deep)
    if network.structure != "parallel":
        return _affine(deep, weight, bias)
    of_cross, of_deep = np.hsplit(weight, [network.layout.width])
    return _cross_logits(network.cross, x0, of_cross, bias) + _affine(deep, of_deep)


def _cross_logits(
    layers: Iterable[Any], x0: Value | SplitMatrix, weight: np.ndarray, bias: np.ndarray
) -> Value:
    """A linear head on the output of the cross layers."""
    *earlier, last = layers
    if len(weight) > 1 or not isinstance(last, LowRankCross):
        return _affine(_crossed(layers, x0), weight, bias)
    # With one output, the last layer's wide result need not be formed, since the head `h` gives
    #     h·(x0 * (U Vᵀx + b) + x) + c  =  [Vᵀx, 1, h·x + c] · [(h * Uᵀ) x0, (h * b)·x0, 1]
    down, up, up_bias = map(_array, (last.down.weight, last.up.weight, last.up.bias))
    zeros, no_bias = np.zeros_like(weight), np.zeros(len(down), np.float32)
    of_x = _affine(
        _crossed(earlier, x0),
        np.vstack([down, zeros, weight]),
        np.hstack([no_bias, 1, bias], dtype=np.float32),
    )
    of_x0 = _affine(
        x0,
        np.vstack([weight * up.T, weight * up_bias, zeros]),
        np.hstack([no_bias, 0, 1], dtype=np.float32),
    )
    return (of_x * of_x0).op("ReduceSum", [1])


def _crossed(layers: Iterable[Any], x0: Any) -> Value | SplitMatrix:
    x = x0
    for layer in layers:
        if not isinstance(layer, LowRankCross):
            x = _cross(layer, x0, x) + x
            continue
        codes, weight, bias = _linear(layer.down, x), _array(layer.up.weight), _array(layer.up.bias)
        if x is x0:  # A bias of 1 adds it, with no further pass over the rows.
            x = _times_affine(x0, codes, weight, bias + 1)
        else:
            x = _times_affine(x0, codes, weight, bias) + x
    result: Value | SplitMatrix = x
    return result


def _times_affine(
    x0: Value | SplitMatrix, codes: Value, weight: np.ndarray, bias: np.ndarray
) -> Any:
    """`x0 * (codes Wᵀ + b)`, in the form that `x0` has."""
    if isinstance(x0, Value):
        return x0 * _affine(codes, weight, bias)
    return x0.times_affine(codes, weight, bias)


def _cross(layer: Any, x0: Value, x: Value) -> Value:
    """What a cross layer of another kind than low-rank adds to `x`."""
    match layer:
        case VectorCross():
            return x0 * (x @ _array(layer.weight)[:, None]) + _array(layer.bias)
        case MatrixCross():
            return x0 * _linear(layer.linear, x)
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
