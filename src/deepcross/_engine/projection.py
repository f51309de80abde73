"""A member's network: learnt projections of the wide dense slots, and then a `DeepCross`.

It is written twice, as a torch module and as a fused pass, and the tests compare the two.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.fused import FusedNetwork, OnReady
from deepcross._engine.hidden import Training
from deepcross._engine.linear import Activation
from deepcross._engine.matmul import multiply
from deepcross._features.layout import Layout
from deepcross.nn import DeepCross

# A position's term must move as fast as the embeddings, or they would learn its effect first.
POSITION_SCALE = 20.0


class Projection(NamedTuple):
    weight: torch.Tensor
    source: slice  # Its columns of the gathered input.
    destination: slice  # Its columns of the first layer's input.


class Heads(NamedTuple):
    """How many outputs a network has, and for how many positions it learns a term of each."""

    outputs: int = 1
    positions: int = 0


class ProjectedDeepCross(DeepCross):
    """Shape: `(n, layout.gathered_width)` in, `(n, outputs)` out, without the positions' terms.

    `options` are those of `DeepCross`.
    """

    def __init__(self, layout: Layout, heads: Heads, **options: Any) -> None:
        super().__init__(layout.width, **options)
        self.layout, self.heads = layout, heads
        if heads.outputs > 1:
            self.head = nn.Linear(self.head.in_features, heads.outputs)
        if heads.positions:  # A vector, which weight decay leaves alone.
            self.position_weights = nn.Parameter(torch.zeros(heads.positions * heads.outputs))
        self.projectors = nn.ModuleList(
            nn.Linear(slot.size, slot.projected_size or 0, bias=False) for slot in layout.projected
        )

    @property
    def position_terms(self) -> torch.Tensor:
        """What each position adds to each output, with a row for each position."""
        return POSITION_SCALE * self.position_weights.view(self.heads.positions, -1)

    @property
    def projections(self) -> list[Projection]:
        linears: Any = self.projectors
        return [
            Projection(linear.weight, self.layout.gathered(slot), self.layout.inputs(slot))
            for linear, slot in zip(linears, self.layout.projected, strict=True)
        ]

    def forward(self, gathered: torch.Tensor) -> torch.Tensor:
        x0 = gathered
        if projections := self.projections:
            unchanged = gathered[:, : projections[0].source.start]
            projected = [nn.functional.linear(gathered[:, p.source], p.weight) for p in projections]
            x0 = torch.cat([unchanged, *projected], dim=1)
        return super().forward(x0).view(len(x0), self.heads.outputs)


class FusedProjectedNetwork(FusedNetwork):
    """Runs a `ProjectedDeepCross` on the `rows` that have been written to `gathered`."""

    def __init__(
        self,
        network: ProjectedDeepCross,
        rows: int,
        weights: FlatParameters,
        training: Training | None = None,
    ) -> None:
        layout, dtype = network.layout, weights.flat.tensor.dtype
        # Only embeddings and projections learn from the input's gradient. Projections come last.
        learnt_width = layout.width if layout.projected else max(layout.starts[-1], 1)
        x0 = Activation(
            value=Buffer.zeros(rows, layout.width, dtype=dtype),
            gradient=Buffer.zeros(rows, learnt_width, dtype=dtype),
        )
        super().__init__(network, x0, weights, training)
        self._weights = weights
        self._projections = network.projections
        self.gathered = self.x0.value  # With nothing to project, nothing is copied.
        if self._projections:
            self.gathered = Buffer.zeros(rows, layout.gathered_width, dtype=dtype)

    def forward(self) -> np.ndarray:
        if self._projections:
            unchanged = slice(self._projections[0].source.start)
            self.x0.value.array[:, unchanged] = self.gathered.array[:, unchanged]
        for weight, source, destination in self._projections:
            multiply(
                self.gathered.columns(source),
                self._weights[weight].T,
                out=self.x0.value.columns(destination),
            )
        return super().forward()

    def weight_gradients(self, gradients: FlatParameters, on_ready: OnReady | None = None) -> None:
        super().weight_gradients(gradients, on_ready)
        for weight, source, destination in self._projections:
            multiply(
                self.x0.gradient.columns(destination).T,
                self.gathered.columns(source),
                out=gradients[weight],
            )
