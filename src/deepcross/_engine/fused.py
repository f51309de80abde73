"""`DeepCross`, forward and backward, without autograd and in buffers that are made once.

It reads the module's own parameters, and the tests hold it to the module's own results.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import torch

from deepcross._engine import kernels
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.matmul import multiply
from deepcross.nn import DeepCross, LowRankCross, MatrixCross

MASKS = 8192  # A dropout mask is one of this many windows on a random array.


def can_fuse(network: DeepCross) -> bool:
    return all(isinstance(layer, MatrixCross | LowRankCross) for layer in network.cross)


class Flow(NamedTuple):
    """What passes between two layers: values one way, and their gradient the other."""

    value: Buffer
    gradient: Buffer

    @classmethod
    def empty(cls, rows: int, width: int, dtype: torch.dtype) -> Self:
        return cls(*(Buffer.of(torch.empty(rows, width, dtype=dtype)) for _ in range(2)))


class Training(NamedTuple):
    """What a pass needs in order to train. Without it, a pass scores."""

    rng: np.random.Generator
    tracks_norms: bool = True  # Of several passes over one network, only one may.


class FusedNetwork:
    """A pass over a fixed number of rows, from `x0.value` to logits and back to `x0.gradient`.

    Matrices come from `weights`, whose type sets the precision.
    """

    def __init__(
        self,
        network: DeepCross,
        shape: tuple[int, int],
        weights: FlatParameters,
        training: Training | None = None,
    ) -> None:
        dtype = weights.flat.tensor.dtype
        self.x0 = x = Flow.empty(*shape, dtype)
        self._head = network.head
        self._bias, self._weight = _array(network.head.bias), _array(network.head.weight)[0]

        self._layers: list[_Cross | _Hidden] = []
        residual = Flow.empty(*shape, dtype).gradient  # Every cross layer adds to it in turn.
        for layer in network.cross:
            self._layers.append(_Cross(layer, self.x0, x, residual, weights))
            x = self._layers[-1].out
        self._must_clear = bool(self._layers) and network.structure != "parallel"
        self._ends = []
        if network.structure == "parallel":
            self._ends.append((x, slice(0, shape[1])))
            x = self.x0
        for layer in network.deep:
            self._layers.append(_Hidden(layer, x, weights, training))
            x = self._layers[-1].out
        self._ends.append((x, slice(-x.value.array.shape[1], None)))

    def forward(self) -> np.ndarray:
        for layer in self._layers:
            layer.forward()
        logits = self._bias.repeat(len(self.x0.value.array))
        for end, part in self._ends:
            kernels.head(end.value.array, self._weight[part], logits)
        return logits

    def backward(self, d_logits: np.ndarray, gradients: FlatParameters) -> None:
        kernels.store(d_logits.sum(keepdims=True), gradients[self._head.bias].array)
        d_weight = gradients[self._head.weight].array[0]
        for (value, gradient), part in self._ends:
            kernels.head_backward(
                value.array, self._weight[part], d_logits, gradient.array, d_weight[part]
            )
        if self._must_clear:  # Cross layers add to x0's gradient, and no deep layer has set it.
            self.x0.gradient.array.fill(0)
        for layer in reversed(self._layers):
            layer.backward(gradients)


class _Product:
    """`out = x Wᵀ`"""

    def __init__(self, weight: torch.Tensor, x: Buffer, weights: FlatParameters) -> None:
        self.out = Buffer.of(torch.empty(len(x.array), len(weight), dtype=x.tensor.dtype))
        self._parameter, self._x = weight, x.tensor
        self._weight = weights[weight].tensor
        self._transposed = self._weight.T

    def forward(self) -> None:
        multiply(self._x, self._transposed, self.out.tensor)

    def backward(self, d_out: Buffer, d_x: Buffer, gradients: FlatParameters, *, add: bool) -> None:
        multiply(d_out.tensor.T, self._x, gradients[self._parameter].tensor)
        multiply(d_out.tensor, self._weight, d_x.tensor, add=add)


class _Cross:
    def __init__(
        self, layer: Any, x0: Flow, x: Flow, residual: Buffer, weights: FlatParameters
    ) -> None:
        self.out = Flow(Buffer.of(torch.empty_like(x.value.tensor)), residual)
        self._x0, self._x = x0, x
        is_full = isinstance(layer, MatrixCross)
        self._last = layer.linear if is_full else layer.up
        self._down = None if is_full else _Product(layer.down.weight, x.value, weights)
        self._up = _Product(self._last.weight, self._down.out if self._down else x.value, weights)
        self._bias = _array(self._last.bias)

    def forward(self) -> None:
        if self._down:
            self._down.forward()
        self._up.forward()
        x0, x, z = self._x0.value.array, self._x.value.array, self._up.out.array
        kernels.cross(x0, x, z, self._bias, self.out.value.array)

    def backward(self, gradients: FlatParameters) -> None:
        (x0, d_x0), z, d_x = self._x0, self._up.out, self._x.gradient
        kernels.cross_backward(
            *(x0.array, z.array, self._bias, self.out.gradient.array, self._x is self._x0),
            *(d_x0.array, gradients[self._last.bias].array),
        )
        # Each product's output is no longer needed, so its gradient takes its place.
        if self._down:
            self._up.backward(z, self._down.out, gradients, add=False)
            self._down.backward(self._down.out, d_x, gradients, add=True)
        else:
            self._up.backward(z, d_x, gradients, add=True)


class _Hidden:
    def __init__(
        self, layer: Any, x: Flow, weights: FlatParameters, training: Training | None
    ) -> None:
        self._x, self._norm, self._training = x, layer.norm, training
        self._product = _Product(layer.linear.weight, x.value, weights)
        rows, width = self._product.out.array.shape
        self.out = Flow.empty(rows, width, x.value.tensor.dtype)

        self._boost = 1 / (1 - layer.dropout.p)
        self._masks = np.ones(width, np.float32)
        if training:
            kept = training.rng.random(width + MASKS) >= layer.dropout.p
            self._masks = (self._boost * kept).astype(np.float32)

        self._found, self._d_shift = np.ones((4, width), np.float32), np.empty(width, np.float32)
        self._scale, self._shift = self._found[:2]
        self._bias = (self._norm or layer.linear).bias
        if not self._norm:
            self._shift = _array(self._bias)
            return
        state = self._norm.weight, self._bias, self._norm.running_mean, self._norm.running_var
        self._state = weight, bias, mean, variance = tuple(map(_array, state))
        self._scale[:] = weight / np.sqrt(variance + self._norm.eps)
        self._shift[:] = bias - mean * self._scale

    def forward(self) -> None:
        self._product.forward()
        z, norm, training = self._product.out.array, self._norm, self._training
        if training and norm:
            momentum = norm.momentum * training.tracks_norms
            kernels.normalize(z, self._state, momentum, norm.eps, self._found)
        seed = int(training.rng.bit_generator.random_raw()) >> 1 if training else 0
        kernels.activate(z, self._scale, self._shift, self._masks, seed, self.out.value.array)

    def backward(self, gradients: FlatParameters) -> None:
        out, d = self.out
        kernels.activate_backward(out.array, self._boost, d.array, self._d_shift)
        kernels.store(self._d_shift, gradients[self._bias].array)
        if self._norm:
            z, d_weight = self._product.out.array, gradients[self._norm.weight].array
            kernels.normalize_backward(z, self._found, d.array, self._d_shift, d_weight)
        self._product.backward(d, self._x.gradient, gradients, add=False)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().numpy()
