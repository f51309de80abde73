"""AdamW in a few torch operations on one flat tensor.

On a GPU, `torch.optim` takes longer over a small network, and importing it takes seconds.
"""

import numpy as np
import torch
from torch import Tensor, nn

from deepcross._training.optimizers import BETAS, EPSILON


class TorchAdamW:
    """The network's parameters become views of `weights`. Only the matrices decay."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        parameters = list(network.parameters())
        self.weights = torch.cat([p.detach().flatten() for p in parameters])
        self.moments = self.weights.new_zeros(2, len(self.weights))
        pieces = self.weights.split([p.numel() for p in parameters])
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.data = piece.view_as(parameter)
        self._decays = torch.cat(
            [p.new_full([p.numel()], weight_decay if p.dim() >= 2 else 0) for p in parameters]
        )

    @staticmethod
    def factors(step: int, learning_rate: float) -> np.ndarray:
        """What `update` needs to know of a step. As a tensor, it is an input of a CUDA graph."""
        first, second = (1 - beta**step for beta in BETAS)
        return np.array([learning_rate, learning_rate / first, 1 / second], np.float32)

    def update(self, gradients: Tensor, factors: Tensor) -> None:
        learning_rate, step_size, debias = factors
        mean, mean_square = self.moments
        mean.lerp_(gradients, 1 - BETAS[0])
        mean_square.lerp_(gradients.square(), 1 - BETAS[1])
        self.weights.addcmul_(self.weights * self._decays, learning_rate, value=-1)
        steps = mean / (mean_square * debias).sqrt_().add_(EPSILON)
        self.weights.addcmul_(steps, step_size, value=-1)
