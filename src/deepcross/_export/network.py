"""A member's network in the graph. Each formula repeats its layer's `forward` in `deepcross.nn`."""

from typing import Any

import numpy as np
import torch

from deepcross._engine.projection import ProjectedDeepCross
from deepcross._export.graph import Value
from deepcross._features.positions import COMMON
from deepcross.nn import GatedCross, LowRankCross, MatrixCross, MixtureCross, VectorCross


def logits(network: ProjectedDeepCross, gathered: Value) -> Value:
    """From `(n, gathered width)` to `(n, outputs)`, at the common position."""
    crossed = x0 = _projected(network, gathered)
    for layer in network.cross:
        crossed = _cross(layer, x0, crossed) + crossed
    is_parallel = network.structure == "parallel"
    deep = x0 if is_parallel else crossed
    for layer in network.deep:
        deep = _hidden(layer, deep)
    outputs = _linear(network.head, x0.graph.join([crossed, deep]) if is_parallel else deep)
    return outputs + _array(network.position_terms[COMMON]) if network.heads.positions else outputs


def _projected(network: ProjectedDeepCross, gathered: Value) -> Value:
    def columns(part: slice) -> Value:
        return gathered.op("Slice", [part.start], [part.stop], [1])

    if not (projections := network.projections):
        return gathered
    unchanged = columns(slice(0, projections[0].source.start))
    projected = [columns(p.source) @ _array(p.weight).T for p in projections]
    return gathered.graph.join([unchanged, *projected])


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


def _hidden(layer: Any, x: Value) -> Value:
    """A deep layer, with its batch norm folded into its weights."""
    if (norm := layer.norm) is None:
        return _linear(layer.linear, x).op("Relu")
    scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    weight, bias = layer.linear.weight * scale[:, None], norm.bias - norm.running_mean * scale
    return (x @ _array(weight).T + _array(bias)).op("Relu")


def _linear(linear: Any, x: Value) -> Value:
    product = x @ _array(linear.weight).T
    return product if linear.bias is None else product + _array(linear.bias)


def _array(tensor: Any) -> np.ndarray:
    return np.asarray(tensor.detach().numpy())
