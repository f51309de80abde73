"""What the fused layers are built from: the buffers between them, and a linear map."""

from typing import NamedTuple, Self

import numpy as np
import torch

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.matmul import multiply


class Activation(NamedTuple):
    """The buffers between two layers: the forward pass's values, and their gradient.

    The gradient may be narrower. It is then computed for the first columns alone.
    """

    value: Buffer
    gradient: Buffer

    @classmethod
    def zeros(cls, rows: int, width: int, dtype: torch.dtype) -> Self:
        return cls(Buffer.zeros(rows, width, dtype=dtype), Buffer.zeros(rows, width, dtype=dtype))


class Linear:
    """A linear layer without its bias: `out = x Wᵀ`."""

    def __init__(self, weight: torch.Tensor, x: Activation, weights: FlatParameters) -> None:
        self.out = Buffer.zeros(len(x.value.array), len(weight), dtype=x.value.tensor.dtype)
        self._parameter = weight
        self._x = x
        self._d_out = self.out  # Until `backward` names the buffer.
        self._transposed = weights[weight].T
        self._backward_weight = weights[weight].columns(slice(x.gradient.array.shape[1]))

    def forward(self) -> None:
        multiply(self._x.value, self._transposed, self.out)

    def backward(self, d_out: Buffer, *, add: bool) -> None:
        """Set the input's gradient, or add to it. `d_out` must last until `weight_gradient`."""
        self._d_out = d_out
        multiply(d_out, self._backward_weight, self._x.gradient, add=add)

    def weight_gradient(self, gradients: FlatParameters) -> None:
        multiply(self._d_out.T, self._x.value, gradients[self._parameter])


def array_of(tensor: torch.Tensor) -> np.ndarray:
    """View a tensor as a NumPy array, which follows later updates in place."""
    return tensor.detach().numpy()
