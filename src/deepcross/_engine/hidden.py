"""A layer of the deep network, forward and backward."""

from typing import Any, NamedTuple

import numpy as np

from deepcross._engine import kernels
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.linear import Activation, Linear, array_of

# Drawing a number for every unit is slow, so a row's dropout mask is a slice of one random array.
# The array is this much longer than a mask.
MASK_OFFSETS = 8192


class Training(NamedTuple):
    """Puts a `FusedNetwork` in training mode. Without it, the network runs in evaluation mode."""

    rng: np.random.Generator  # For dropout.
    # Whether to update batch norm's running statistics. Of threads that share them, only one may.
    updates_running_stats: bool = True


class FusedHidden:
    """A `HiddenLayer`: linear, optional batch norm, ReLU and dropout.

    Batch norm, or else the bias, is applied as a scale and a shift for each column.
    """

    def __init__(
        self, layer: Any, x: Activation, weights: FlatParameters, training: Training | None
    ) -> None:
        self._norm = layer.norm
        self._training = training
        self._linear = Linear(layer.linear.weight, x, weights)
        self.linears = [self._linear]
        rows, width = self._linear.out.array.shape
        self.out = Activation.zeros(rows, width, x.value.tensor.dtype)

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
            self._shift = array_of(self._bias_parameter)
            return
        norm = self._norm
        self._norm_state = tuple(
            map(array_of, (norm.weight, norm.bias, norm.running_mean, norm.running_var))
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
        self._linear.backward(d, add=False)
