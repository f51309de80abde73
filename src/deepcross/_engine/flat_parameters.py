"""A network's parameters as one flat array, so that one kernel call can update them all."""

from typing import Self

import torch
from torch import nn

from deepcross._engine.floats import Buffer


class FlatParameters:
    """A flat array with a view for each parameter, such as `gradients[layer.weight]`.

    The matrices come first and fill `matrix_size` items, so that weight decay can skip the vectors.
    """

    def __init__(self, network: nn.Module, flat: torch.Tensor) -> None:
        parameters = sorted(network.parameters(), key=lambda parameter: parameter.dim() < 2)
        pieces = flat.split([parameter.numel() for parameter in parameters])
        self.flat = Buffer.of(flat)
        self.matrix_size = sum(p.numel() for p in parameters if p.dim() >= 2)
        self._views: dict[torch.Tensor, Buffer] = {
            p: Buffer.of(piece.view(p.shape)) for p, piece in zip(parameters, pieces, strict=True)
        }

    @classmethod
    def copy_of(cls, network: nn.Module, dtype: torch.dtype) -> Self:
        """Copy the network's current parameters into a new flat array of `dtype`."""
        size = sum(parameter.numel() for parameter in network.parameters())
        packed = cls(network, torch.empty(size, dtype=dtype))
        for parameter in network.parameters():
            packed[parameter].tensor.copy_(parameter.detach())
        return packed

    def __getitem__(self, parameter: torch.Tensor) -> Buffer:
        return self._views[parameter]

    def matrices(self, layer: nn.Module) -> tuple[int, int]:
        """Where a layer's matrices start and stop in the flat array. They are neighbours."""
        views = [self[p].tensor for p in layer.parameters() if p.dim() >= 2]
        start = views[0].storage_offset() - self.flat.tensor.storage_offset() if views else 0
        return int(start), int(start) + sum(view.numel() for view in views)
