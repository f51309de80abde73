"""The forward and backward passes of `DeepCross`, without autograd and in preallocated buffers.

They use the module's parameters, and the tests compare their results with the module's.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import torch

from deepcross._engine import kernels
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.matmul import multiply
from deepcross.nn import DeepCross, LowRankCross, MatrixCross

# Drawing a number for every unit is slow, so a row's dropout mask is a slice of one random array.
# The array is this much longer than a mask.
MASK_OFFSETS = 8192


def can_fuse(network: DeepCross) -> bool:
    """Whether `FusedNetwork` supports this network's kind of cross layer."""
    return all(isinstance(layer, MatrixCross | LowRankCross) for layer in network.cross)


class Activation(NamedTuple):
    """The buffers between two layers: the forward pass's values, and their gradient."""

    value: Buffer
    gradient: Buffer

    @classmethod
    def empty(cls, rows: int, width: int, dtype: torch.dtype) -> Self:
        return cls(
            value=Buffer.of(torch.empty(rows, width, dtype=dtype)),
            gradient=Buffer.of(torch.empty(rows, width, dtype=dtype)),
        )


class Training(NamedTuple):
    """Puts a `FusedNetwork` in training mode. Without it, the network runs in evaluation mode."""

    rng: np.random.Generator  # For dropout.
    # Whether to update batch norm's running statistics. Of threads that share them, only one may.
    updates_running_stats: bool = True


class FusedNetwork:
    """Runs a `DeepCross` on a fixed number of rows, from `x0.value` to logits to `x0.gradient`.

    `shape` is that of `x0`. The weight matrices are read from `weights`, whose dtype sets the
    precision, and the other parameters from `network`.
    """

    def __init__(
        self,
        network: DeepCross,
        shape: tuple[int, int],
        weights: FlatParameters,
        training: Training | None = None,
    ) -> None:
        dtype = weights.flat.tensor.dtype
        self.x0 = x = Activation.empty(*shape, dtype)
        self._head = network.head
        self._bias = _array(network.head.bias)
        self._weight = _array(network.head.weight)

        self._layers: list[_Cross | _Hidden] = []
        # The skip connections pass the gradient straight on, so the cross layers share one buffer.
        d_residual = Buffer.of(torch.empty(shape, dtype=dtype))
        for layer in network.cross:
            self._layers.append(_Cross(layer, self.x0, x, d_residual, weights))
            x = self._layers[-1].out
        # Cross layers add to x0's gradient. Only a parallel deep network overwrites it first.
        self._must_zero_d_x0 = bool(self._layers) and network.structure != "parallel"
        self._head_inputs = []  # Each input of the head, with its slice of the head's weight.
        if network.structure == "parallel":
            self._head_inputs.append((x, slice(0, shape[1])))
            x = self.x0
        for layer in network.deep:
            self._layers.append(_Hidden(layer, x, weights, training))
            x = self._layers[-1].out
        self._head_inputs.append((x, slice(-x.value.array.shape[1], None)))

    def forward(self) -> np.ndarray:
        """Return the logits of the rows in `x0.value`, with a column for each output."""
        for layer in self._layers:
            layer.forward()
        logits = self._bias[:, None].repeat(len(self.x0.value.array), axis=1)
        for x, part in self._head_inputs:
            for weight, own in zip(self._weight, logits, strict=True):
                kernels.head(x.value.array, weight[part], own)
        return logits.T

    def backward(self, d_logits: np.ndarray, gradients: FlatParameters) -> None:
        """Backpropagate through the last `forward`, and overwrite `gradients` and `x0.gradient`."""
        by_output = np.ascontiguousarray(d_logits.T, np.float32)
        kernels.store(by_output.sum(axis=1), gradients[self._head.bias].array)
        d_weights = gradients[self._head.weight].array
        for (value, gradient), part in self._head_inputs:
            for k, own in enumerate(by_output):
                weight, d_weight = self._weight[k, part], d_weights[k, part]
                kernels.head_backward(value.array, weight, own, k > 0, gradient.array, d_weight)
        if self._must_zero_d_x0:
            self.x0.gradient.array.fill(0)
        for layer in reversed(self._layers):
            layer.backward(gradients)


class _Linear:
    """A linear layer without its bias: `out = x Wᵀ`."""

    def __init__(self, weight: torch.Tensor, x: Buffer, weights: FlatParameters) -> None:
        self.out = Buffer.of(torch.empty(len(x.array), len(weight), dtype=x.tensor.dtype))
        self._parameter = weight
        self._x = x.tensor
        self._weight = weights[weight].tensor
        self._transposed = self._weight.T

    def forward(self) -> None:
        multiply(self._x, self._transposed, self.out.tensor)

    def backward(self, d_out: Buffer, d_x: Buffer, gradients: FlatParameters, *, add: bool) -> None:
        """Set the weight's gradient, and set `d_x` or add to it."""
        multiply(d_out.tensor.T, self._x, gradients[self._parameter].tensor)
        multiply(d_out.tensor, self._weight, d_x.tensor, add=add)


class _Cross:
    """A `MatrixCross` or `LowRankCross` layer. A full matrix is `_up`, with no `_down`."""

    def __init__(
        self, layer: Any, x0: Activation, x: Activation, d_residual: Buffer, weights: FlatParameters
    ) -> None:
        self.out = Activation(
            value=Buffer.of(torch.empty_like(x.value.tensor)), gradient=d_residual
        )
        self._x0, self._x = x0, x
        if isinstance(layer, MatrixCross):
            self._down = None
            self._up = _Linear(layer.linear.weight, x.value, weights)
            self._bias_parameter = layer.linear.bias
        else:
            self._down = _Linear(layer.down.weight, x.value, weights)
            self._up = _Linear(layer.up.weight, self._down.out, weights)
            self._bias_parameter = layer.up.bias
        self._bias = _array(self._bias_parameter)

    def forward(self) -> None:
        if self._down:
            self._down.forward()
        self._up.forward()
        z = self._up.out.array
        kernels.cross(
            self._x0.value.array, self._x.value.array, z, self._bias, self.out.value.array
        )

    def backward(self, gradients: FlatParameters) -> None:
        x0, d_x0 = self._x0
        z = self._up.out
        d_out = self.out.gradient.array
        d_bias = gradients[self._bias_parameter].array
        is_first = self._x is self._x0
        kernels.cross_backward(x0.array, z.array, self._bias, d_out, is_first, d_x0.array, d_bias)
        # Each product's output is no longer needed, so its gradient takes its place.
        if self._down:
            self._up.backward(z, self._down.out, gradients, add=False)
            self._down.backward(self._down.out, self._x.gradient, gradients, add=True)
        else:
            self._up.backward(z, self._x.gradient, gradients, add=True)


class _Hidden:
    """A `HiddenLayer`: linear, optional batch norm, ReLU and dropout.

    Batch norm, or else the bias, is applied as a scale and a shift for each column.
    """

    def __init__(
        self, layer: Any, x: Activation, weights: FlatParameters, training: Training | None
    ) -> None:
        self._x = x
        self._norm = layer.norm
        self._training = training
        self._linear = _Linear(layer.linear.weight, x.value, weights)
        rows, width = self._linear.out.array.shape
        self.out = Activation.empty(rows, width, x.value.tensor.dtype)

        self._dropout_scale = 1 / (1 - layer.dropout.p)
        self._masks = np.ones(width, np.float32)
        if training:
            kept = training.rng.random(width + MASK_OFFSETS) >= layer.dropout.p
            self._masks = (self._dropout_scale * kept).astype(np.float32)

        self._batch_stats = np.ones((4, width), np.float32)  # See `kernels.batch_norm`.
        self._scale, self._shift = self._batch_stats[:2]
        self._d_shift = np.empty(width, np.float32)
        self._bias_parameter = (self._norm or layer.linear).bias
        if not self._norm:
            self._shift = _array(self._bias_parameter)
            return
        norm = self._norm
        self._norm_state = tuple(
            map(_array, (norm.weight, norm.bias, norm.running_mean, norm.running_var))
        )
        # Evaluation uses the running statistics. Training overwrites these for every batch.
        weight, bias, mean, variance = self._norm_state
        self._scale[:] = weight / np.sqrt(variance + norm.eps)
        self._shift[:] = bias - mean * self._scale

    def forward(self) -> None:
        self._linear.forward()
        z = self._linear.out.array
        training = self._training
        if training and self._norm:
            momentum = self._norm.momentum if training.updates_running_stats else 0.0
            kernels.batch_norm(z, self._norm_state, momentum, self._norm.eps, self._batch_stats)
        # The shift makes the seed fit a signed 64-bit integer.
        seed = int(training.rng.bit_generator.random_raw()) >> 1 if training else 0
        kernels.activate(z, self._scale, self._shift, self._masks, seed, self.out.value.array)

    def backward(self, gradients: FlatParameters) -> None:
        out, d = self.out
        kernels.activate_backward(out.array, self._dropout_scale, d.array, self._d_shift)
        kernels.store(self._d_shift, gradients[self._bias_parameter].array)
        if self._norm:
            z = self._linear.out.array
            d_weight = gradients[self._norm.weight].array
            kernels.batch_norm_backward(z, self._batch_stats, d.array, self._d_shift, d_weight)
        self._linear.backward(d, self._x.gradient, gradients, add=False)


def _array(tensor: torch.Tensor) -> np.ndarray:
    """View a tensor as a NumPy array, which follows later updates in place."""
    return tensor.detach().numpy()
