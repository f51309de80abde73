"""The forward and backward passes of `DeepCross`, without autograd and in preallocated buffers.

They use the module's parameters, and the tests compare their results with the module's.
"""

from collections.abc import Callable

import numpy as np

from deepcross._engine import kernels
from deepcross._engine.cross import FUSED_CROSSES, FusedMatrixCross, FusedVectorCross
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.hidden import FusedHidden, Training
from deepcross._engine.linear import Activation, array_of
from deepcross.nn import DeepCross

OnReady = Callable[[int, int], None]


def can_fuse(network: DeepCross) -> bool:
    """Whether `FusedNetwork` supports this network's kind of cross layer."""
    return all(type(layer) in FUSED_CROSSES for layer in network.cross)


class FusedNetwork:
    """Runs a `DeepCross` on a fixed number of rows, from `x0.value` to logits to `x0.gradient`.

    The weight matrices are read from `weights`, whose dtype is that of `x0`, and the other
    parameters from `network`.
    """

    def __init__(
        self,
        network: DeepCross,
        x0: Activation,
        weights: FlatParameters,
        training: Training | None = None,
    ) -> None:
        shape, dtype = x0.value.array.shape, x0.value.tensor.dtype
        self.x0 = x = x0
        self._head = network.head
        self._bias = array_of(network.head.bias)
        self._weight = array_of(network.head.weight)

        self._layers: list[FusedVectorCross | FusedMatrixCross | FusedHidden] = []
        self._matrices = [weights.matrices(layer) for layer in (*network.cross, *network.deep)]
        d_residual = Buffer.zeros(*shape, dtype=dtype)
        for layer in network.cross:
            out = Activation(Buffer.zeros(*shape, dtype=dtype), d_residual)
            self._layers.append(FUSED_CROSSES[type(layer)](layer, x0, x, out, weights))
            x = out
        # Cross layers add to x0's gradient. Only a parallel deep network overwrites it first.
        self._must_zero_d_x0 = bool(self._layers) and network.structure != "parallel"
        self._head_inputs = []  # Each input of the head, with its slice of the head's weight.
        if network.structure == "parallel":
            self._head_inputs.append((x, slice(0, shape[1])))
            x = self.x0
        for layer in network.deep:
            self._layers.append(hidden := FusedHidden(layer, x, weights, training))
            x = hidden.out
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
        """Backpropagate through the last `forward`, and overwrite `x0.gradient`.

        `gradients` is complete only after `weight_gradients`. That part of the work comes last, so
        that workers can exchange the table's gradients meanwhile.
        """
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

    def weight_gradients(self, gradients: FlatParameters, on_ready: OnReady | None = None) -> None:
        """After each layer, `on_ready` gets the range of `gradients.flat` with its matrices."""
        for layer, matrices in zip(self._layers, self._matrices, strict=True):
            for linear in layer.linears:
                linear.weight_gradient(gradients)
            if on_ready:
                on_ready(*matrices)
