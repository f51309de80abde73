"""A member's network: learnt projections of the wide dense slots, and then a `DeepCross`.

It is written twice, as a torch module and as a fused pass, and the tests compare the two.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.fused import FusedNetwork, Training
from deepcross._engine.matmul import multiply
from deepcross._features.layout import Layout
from deepcross.nn import DeepCross


class Projection(NamedTuple):
    weight: torch.Tensor
    source: slice  # Its columns of the gathered input.
    destination: slice  # Its columns of the first layer's input.


class ProjectedDeepCross(DeepCross):
    """Shape: `(n, layout.gathered_width)` in, `(n,)` out. `options` are those of `DeepCross`."""

    def __init__(self, layout: Layout, **options: Any) -> None:
        super().__init__(layout.width, **options)
        self.layout = layout
        self.projectors = nn.ModuleList(
            nn.Linear(slot.size, slot.projected_size or 0, bias=False) for slot in layout.projected
        )

    @property
    def projections(self) -> list[Projection]:
        linears: Any = self.projectors
        return [
            Projection(linear.weight, self.layout.gathered(slot), self.layout.inputs(slot))
            for linear, slot in zip(linears, self.layout.projected, strict=True)
        ]

    def forward(self, gathered: torch.Tensor) -> torch.Tensor:
        if not (projections := self.projections):
            return super().forward(gathered)
        unchanged = gathered[:, : projections[0].source.start]
        projected = [nn.functional.linear(gathered[:, p.source], p.weight) for p in projections]
        return super().forward(torch.cat([unchanged, *projected], dim=1))


class FusedProjectedNetwork(FusedNetwork):
    """Runs a `ProjectedDeepCross` on the `rows` that have been written to `gathered`."""

    def __init__(
        self,
        network: ProjectedDeepCross,
        rows: int,
        weights: FlatParameters,
        training: Training | None = None,
    ) -> None:
        super().__init__(network, (rows, network.layout.width), weights, training)
        self._weights = weights
        self._projections = network.projections
        self.gathered = self.x0.value  # With nothing to project, nothing is copied.
        if self._projections:
            dtype = self.x0.value.tensor.dtype
            self.gathered = Buffer.zeros(rows, network.layout.gathered_width, dtype=dtype)

    def forward(self) -> np.ndarray:
        if self._projections:
            unchanged = slice(self._projections[0].source.start)
            self.x0.value.array[:, unchanged] = self.gathered.array[:, unchanged]
        for weight, source, destination in self._projections:
            multiply(
                self.gathered.tensor[:, source],
                self._weights[weight].tensor.T,
                out=self.x0.value.tensor[:, destination],
            )
        return super().forward()

    def backward(self, d_logits: np.ndarray, gradients: FlatParameters) -> None:
        super().backward(d_logits, gradients)
        for weight, source, destination in self._projections:
            multiply(
                self.x0.gradient.tensor[:, destination].T,
                self.gathered.tensor[:, source],
                out=gradients[weight].tensor,
            )
