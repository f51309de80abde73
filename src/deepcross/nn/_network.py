"""A cross network and a deep network, joined in one of four structures."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ._checks import check_choice, check_count
from ._cross import GatedCross, LowRankCross, MatrixCross, MixtureCross, VectorCross
from ._deep import deep_network

STRUCTURES = ("parallel", "stacked", "cross-only", "deep-only")


class CrossStack(nn.ModuleList):
    """Cross layers in sequence, each crossing the last one's output with the stack's input.

    Shape: ``(..., width)`` in and out.
    """

    def forward(self, x0: Tensor) -> Tensor:
        x = x0
        for layer in self:
            x = layer(x0, x)
        return x


class DeepCross(nn.Module):
    """A Deep & Cross Network, from the concatenated features to logits.

    ``cross`` is ``"v1"``, ``"v2"``, ``"low-rank"``, ``"mix"`` or ``"gated"``. ``rank`` applies to
    ``"low-rank"`` and ``"mix"``, and ``experts`` and ``gate`` to ``"mix"``. ``hidden``, ``dropout``
    and ``batch_norm`` describe the deep network. ``structure`` says what the linear ``head`` sees:

    - ``"parallel"``: ``cross(x0)``, then ``deep(x0)``, side by side
    - ``"stacked"``: ``deep(cross(x0))``
    - ``"cross-only"``: ``cross(x0)``
    - ``"deep-only"``: ``deep(x0)``

    A network with no layers passes its input through.

    Shape: ``(..., width)`` in, ``(...)`` out.

    >>> DeepCross(8, cross="low-rank", rank=2, hidden=(16,))(torch.ones(3, 8)).shape
    torch.Size([3])
    """

    def __init__(
        self,
        width: int,
        *,
        cross: str = "v2",
        structure: str = "parallel",
        cross_layers: int = 2,
        rank: int = 32,
        experts: int = 4,
        gate: str = "softmax",
        hidden: Sequence[int] = (256, 128),
        dropout: float = 0.0,
        batch_norm: bool = False,
    ) -> None:
        kinds: dict[str, Callable[[int], nn.Module]] = {
            "v1": VectorCross,
            "v2": MatrixCross,
            "low-rank": partial(LowRankCross, rank=rank),
            "mix": partial(MixtureCross, rank=rank, experts=experts, gate=gate),
            "gated": GatedCross,
        }
        check_count("width", width)
        check_choice("cross", cross, list(kinds))
        cross_layers, hidden = layers_in_use(structure, cross_layers, hidden)
        super().__init__()
        self.structure = structure
        self.cross = CrossStack(kinds[cross](width) for _ in range(cross_layers))
        self.deep = deep_network(width, hidden, dropout=dropout, batch_norm=batch_norm)
        self.head = nn.Linear(joined_width(structure, width, hidden), 1)

    def forward(self, x0: Tensor) -> Tensor:
        logits: Tensor = self.head(join(self.structure, self.cross, self.deep, x0))
        return logits.squeeze(-1)

    def extra_repr(self) -> str:
        return f"structure={self.structure!r}"


def layers_in_use(
    structure: str, cross_layers: int, hidden: Sequence[int]
) -> tuple[int, Sequence[int]]:
    """Return the number of cross layers and the hidden sizes that ``structure`` uses."""
    check_choice("structure", structure, STRUCTURES)
    check_count("the number of cross layers", cross_layers, least=0)
    return (
        0 if structure == "deep-only" else cross_layers,
        () if structure == "cross-only" else hidden,
    )


def join(
    structure: str,
    cross: Callable[[Tensor], Tensor],
    deep: Callable[[Tensor], Tensor],
    x0: Tensor,
) -> Tensor:
    """Run both networks, and return the input of the last linear layer."""
    if structure == "parallel":
        return torch.cat([cross(x0), deep(x0)], dim=-1)
    # The cross-only and deep-only structures are stacks in which one network is empty.
    return deep(cross(x0))


def joined_width(structure: str, width: int, hidden: Sequence[int]) -> int:
    """Return the width of what `join` returns."""
    deep_width = [width, *hidden][-1]
    return width + deep_width if structure == "parallel" else deep_width
