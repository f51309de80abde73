"""A member of the ensemble: one embedding table and one network."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import aligned_zeros
from deepcross._engine.fused import can_fuse
from deepcross._engine.gather import gather
from deepcross._engine.matmul import torch_threads
from deepcross._engine.projection import FusedProjectedNetwork, Heads, ProjectedDeepCross
from deepcross._engine.torch_state import SeededFloat32, torch_defaults
from deepcross._features.encoder import Encoder
from deepcross._features.layout import Inputs, Layout
from deepcross._features.positions import COMMON
from deepcross._features.rows import positions_of
from deepcross._settings import Recipe, Settings
from deepcross._threads import Threads, even_slices

# Rows are always scored this many at a time, so a score's last digits do not depend on its batch.
SCORING_ROWS = 512
MIN_THREAD_ROWS = 4096  # Each thread sets up its own networks, which fewer rows would not repay.


class Member(nn.Module):
    table: torch.Tensor
    adagrad_sum: torch.Tensor  # Of each table row's squared gradients. An update needs it.

    def __init__(
        self,
        layout: Layout,
        settings: Settings,
        recipe: Recipe,
        heads: Heads,
        generator: torch.Generator | None = None,
    ) -> None:
        """Without a `generator`, the network's weights are only there to be overwritten."""
        super().__init__()
        self.layout = layout  # That of `Encoder.for_recipe`.
        self.recipe = recipe
        self.weight = 1.0  # Multiplies its output in the ensemble's mean.
        self.register_buffer("table", aligned_zeros(*layout.table_shape, dtype=torch.float32))
        self.register_buffer("adagrad_sum", torch.zeros(len(self.table), dtype=torch.float32))
        with SeededFloat32(generator or torch.Generator()):
            self.network = ProjectedDeepCross(
                layout,
                heads,
                cross=settings.cross,
                structure=settings.structure,
                cross_layers=settings.cross_layers,
                rank=settings.rank,
                experts=settings.experts,
                hidden=settings.of_recipe(recipe).hidden,
                dropout=settings.of_recipe(recipe).dropout,
                batch_norm=settings.batch_norm,
            )
        self.eval()

    def outputs(
        self, inputs: Inputs, rows: slice, dtype: torch.dtype, positions: np.ndarray | None
    ) -> np.ndarray:
        """A column of each output for those rows, at their positions or else at the common one."""
        if can_fuse(self.network):
            weights = FlatParameters.copy_of(self.network, dtype)
            fused = FusedProjectedNetwork(self.network, SCORING_ROWS, weights)
            gathered, forward = fused.gathered.array, fused.forward
        else:
            gathered = np.empty((SCORING_ROWS, self.layout.gathered_width), np.float32)
            forward = partial(self._torch_forward, gathered)
        table = self.table.numpy()
        chunks = [np.empty((0, self.network.heads.outputs), np.float32)]
        for start in range(rows.start, rows.stop, SCORING_ROWS):
            # The last chunk is filled up with repeats of the last row.
            indices = np.arange(start, start + SCORING_ROWS).clip(max=rows.stop - 1)
            gather(table, self.layout.starts, inputs, indices, gathered)
            chunks.append(forward())
        outputs = np.concatenate(chunks)[: rows.stop - rows.start]
        if self.network.heads.positions:
            terms = self.network.position_terms.detach().numpy()
            outputs += terms[COMMON if positions is None else positions[rows]]
        return outputs

    def _torch_forward(self, gathered: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return np.asarray(self.network(torch.from_numpy(gathered)))


def by_recipe(members: Sequence[Member]) -> dict[Recipe, list[Member]]:
    recipes = dict.fromkeys(member.recipe for member in members)
    return {recipe: [m for m in members if m.recipe is recipe] for recipe in recipes}


def joined(*parts: tuple[Sequence[Member], float]) -> list[Member]:
    """One ensemble, whose output is the sum of these ensembles' outputs times their factors.

    It changes the members' weights.
    """
    count = sum(len(members) for members, _ in parts)
    for members, factor in parts:
        for member in members:
            member.weight *= factor * count / len(members)
    return [member for members, _ in parts for member in members]


def mean_outputs(
    members: Sequence[Member],
    encoder: Encoder,
    rows: pa.RecordBatch,
    threads: Threads,
    dtype: torch.dtype = torch.float32,
) -> np.ndarray:
    """The ensemble's outputs for a block of encoded rows, at any positions that those have."""
    positions = positions_of(rows)
    inputs = {
        recipe: encoder.for_recipe(recipe).inputs(rows, threads) for recipe in by_recipe(members)
    }

    def score(part: slice) -> np.ndarray:
        with torch_defaults():
            outputs = [
                m.weight * m.outputs(inputs[m.recipe], part, dtype, positions) for m in members
            ]
        return np.asarray(np.mean(outputs, axis=0, dtype=np.float64))

    count = len(rows)
    with torch_threads(1):
        parts = even_slices(count, min(threads.count, 1 + count // MIN_THREAD_ROWS))
        return np.concatenate(threads.map(score, parts))
