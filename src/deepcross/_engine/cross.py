"""The cross layers, forward and backward. Their formulas are in `deepcross.nn`.

A layer's skip connection passes its gradient straight on, so a stack of them shares one buffer for
it, `d_residual`. Each layer adds its own share there, and to the gradient of `x0`.
"""

from typing import Any

import numpy as np

from deepcross._engine import cross_kernels
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.linear import Activation, Linear, array_of
from deepcross._engine.matmul import multiply
from deepcross._threads import even_slices
from deepcross.nn import LowRankCross, MatrixCross, MixtureCross, VectorCross


class FusedVectorCross:
    def __init__(
        self, layer: Any, x0: Activation, x: Activation, out: Activation, _: FlatParameters
    ) -> None:
        self._layer, self._x0, self._x, self._out = layer, x0, x, out
        self._weight, self._bias = array_of(layer.weight), array_of(layer.bias)
        self.linears: list[Linear] = []
        self._products = np.empty(len(x.value.array), np.float32)

    def forward(self) -> None:
        x0, x, out = self._x0.value.array, self._x.value.array, self._out.value.array
        cross_kernels.vector_cross(x0, x, self._weight, self._bias, self._products, out)

    def backward(self, gradients: FlatParameters) -> None:
        cross_kernels.vector_cross_backward(
            x0=self._x0.value.array,
            x=self._x.value.array,
            weight=self._weight,
            products=self._products,
            d_out=self._out.gradient.array,
            is_first=self._x is self._x0,
            d_x0=self._x0.gradient.array,
            d_x=self._x.gradient.array,
            d_weight=gradients[self._layer.weight].array,
            d_bias=gradients[self._layer.bias].array,
        )


class FusedMatrixCross:
    """`x0 * (z + bias) + x`, where the kind of layer decides how `z` follows from `x`."""

    def __init__(
        self, layer: Any, x0: Activation, x: Activation, out: Activation, weights: FlatParameters
    ) -> None:
        self._x0, self._x, self._out = x0, x, out
        self._map = _MAPS[type(layer)](layer, x, weights)
        self._bias = array_of(self._map.bias)
        self.linears = self._map.linears

    def forward(self) -> None:
        self._map.forward()
        x0, x, out = self._x0.value.array, self._x.value.array, self._out.value.array
        cross_kernels.cross(x0, x, self._map.z.array, self._bias, out)

    def backward(self, gradients: FlatParameters) -> None:
        cross_kernels.cross_backward(
            self._x0.value.array,
            self._map.z.array,
            self._bias,
            self._out.gradient.array,
            self._x is self._x0,
            self._x0.gradient.array,
            gradients[self._map.bias].array,
        )
        self._map.backward(gradients)


# In these maps from `x` to `z`, a gradient overwrites each value that is no longer needed.


class _FullRank:
    def __init__(self, layer: Any, x: Activation, weights: FlatParameters) -> None:
        self._linear = Linear(layer.linear.weight, x, weights)
        self.z, self.bias = self._linear.out, layer.linear.bias
        self.linears = [self._linear]

    def forward(self) -> None:
        self._linear.forward()

    def backward(self, gradients: FlatParameters) -> None:
        self._linear.backward(self.z, add=True)


class _LowRank:
    def __init__(self, layer: Any, x: Activation, weights: FlatParameters) -> None:
        self._down = Linear(layer.down.weight, x, weights)
        self._d_down = Buffer.zeros(*self._down.out.array.shape, dtype=x.value.tensor.dtype)
        self._up = Linear(layer.up.weight, Activation(self._down.out, self._d_down), weights)
        self.z, self.bias = self._up.out, layer.up.bias
        self.linears = [self._up, self._down]

    def forward(self) -> None:
        self._down.forward()
        self._up.forward()

    def backward(self, gradients: FlatParameters) -> None:
        self._up.backward(self.z, add=False)
        self._down.backward(self._d_down, add=True)


class _Mixture:
    """With tanh and a softmax gate. The gates sum to 1, so they leave the bias as it is."""

    def __init__(self, layer: Any, x: Activation, weights: FlatParameters) -> None:
        self._router = Linear(layer.router.weight, x, weights)
        self._down = Linear(layer.down.weight, x, weights)
        shape, dtype = self._down.out.array.shape, x.value.tensor.dtype
        self._core_parameter, self._cores = layer.core, weights[layer.core].unbind()
        self._experts = even_slices(shape[1], layer.experts)  # Each one's columns.
        self._codes = Buffer.zeros(*shape, dtype=dtype)  # After the cores and their tanh.
        self._gated = Activation.zeros(shape[0], shape[1], dtype)
        self._gates = np.empty((shape[0], layer.experts), np.float32)
        self._up = Linear(layer.up.weight, self._gated, weights)
        self.z, self.bias = self._up.out, layer.bias
        self.linears = [self._up, self._down, self._router]

    def forward(self) -> None:
        self._router.forward()
        self._down.forward()
        down, codes = self._down.out, self._codes
        cross_kernels.tanh(down.array)
        for expert, core in zip(self._experts, self._cores, strict=True):
            multiply(down.columns(expert), core.T, codes.columns(expert))
        cross_kernels.tanh(codes.array)
        gated = self._gated.value
        cross_kernels.gate(self._router.out.array, codes.array, self._gates, gated.array)
        self._up.forward()

    def backward(self, gradients: FlatParameters) -> None:
        self._up.backward(self.z, add=False)
        down, codes, d, scores = self._down.out, self._codes, self._gated.gradient, self._router.out
        cross_kernels.gate_backward(codes.array, self._gates, d.array, scores.array)
        cross_kernels.tanh_backward(codes.array, d.array)
        d_cores = gradients[self._core_parameter].unbind()
        for expert, core, d_core in zip(self._experts, self._cores, d_cores, strict=True):
            multiply(d.columns(expert).T, down.columns(expert), d_core)
            multiply(d.columns(expert), core, codes.columns(expert))
        cross_kernels.tanh_backward(down.array, codes.array)
        self._down.backward(codes, add=True)
        self._router.backward(scores, add=True)


_MAPS: dict[type, type[_FullRank | _LowRank | _Mixture]] = {
    MatrixCross: _FullRank,
    LowRankCross: _LowRank,
    MixtureCross: _Mixture,
}
FUSED_CROSSES: dict[type, type[FusedVectorCross | FusedMatrixCross]] = {
    VectorCross: FusedVectorCross,
    **dict.fromkeys(_MAPS, FusedMatrixCross),
}
