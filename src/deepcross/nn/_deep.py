"""The deep network: fully connected hidden layers."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ._checks import check_count


class HiddenLayer(nn.Module):
    """One hidden layer: ``dropout(relu(norm(linear(x))))``, where ``norm`` is optional.

    Shape: ``(..., inputs)`` in, ``(..., outputs)`` out.
    """

    def __init__(self, inputs: int, outputs: int, *, dropout: float, batch_norm: bool) -> None:
        check_count("a hidden layer's size", outputs)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout!r}")
        super().__init__()
        # The norm subtracts the mean, which would cancel a bias.
        self.linear = nn.Linear(inputs, outputs, bias=not batch_norm)
        self.norm = nn.BatchNorm1d(outputs) if batch_norm else None
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(x)
        if self.norm is not None:
            x = _normalize(self.norm, x.reshape(-1, x.shape[-1])).view_as(x)
        output: Tensor = self.dropout(x.relu())
        return output


def deep_network(
    width: int, hidden: Sequence[int], *, dropout: float, batch_norm: bool = False
) -> nn.Sequential:
    """Stack one hidden layer for each size in ``hidden``. With none, the input passes through."""
    layers = (
        HiddenLayer(inputs, outputs, dropout=dropout, batch_norm=batch_norm)
        for inputs, outputs in pairwise([width, *hidden])
    )
    return nn.Sequential(*layers)


def _normalize(norm: nn.BatchNorm1d, rows: Tensor) -> Tensor:
    if norm.training and rows.shape[0] < 2:
        # One row has no variance, so use the running statistics and leave them as they are.
        return functional.batch_norm(
            rows, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
        )
    normalized: Tensor = norm(rows)
    return normalized
