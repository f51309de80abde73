"""One embedding table and one network."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.fused import FusedNetwork, can_fuse
from deepcross._engine.gather import gather
from deepcross._engine.matmul import torch_threads
from deepcross._features.encoder import Encoder, Inputs
from deepcross._settings import Settings
from deepcross._threads import Threads, even_slices
from deepcross.nn import DeepCross

# Rows are always scored this many at a time, so a score's last digits do not depend on its batch.
SCORING_ROWS = 512
THREAD_ROWS = 4096  # Each thread sets up its own networks, which fewer rows would not repay.


class Member(nn.Module):
    table: torch.Tensor
    squares: torch.Tensor  # Each table row's squared gradients so far, which shorten its steps.

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__()
        self.starts, self.width = encoder.starts, encoder.width
        self.register_buffer("table", torch.zeros(encoder.table_shape, dtype=torch.float32))
        self.register_buffer("squares", torch.zeros(len(self.table), dtype=torch.float32))
        self.network = DeepCross(
            encoder.width,
            cross=settings.cross,
            structure=settings.structure,
            cross_layers=settings.cross_layers,
            rank=settings.rank,
            experts=settings.experts,
            hidden=settings.hidden,
            dropout=settings.dropout,
            batch_norm=settings.batch_norm,
        )
        self.eval()

    def logits(self, inputs: Inputs, part: slice, dtype: torch.dtype) -> np.ndarray:
        if can_fuse(self.network):
            weights = FlatParameters.copy_of(self.network, dtype)
            fused = FusedNetwork(self.network, (SCORING_ROWS, self.width), weights)
            x0, forward = fused.x0.value.array, fused.forward
        else:
            x0 = np.empty((SCORING_ROWS, self.width), np.float32)
            forward = partial(self._plain_forward, x0)
        table, chunks = self.table.numpy(), [np.empty(0, np.float32)]
        for start in range(part.start, part.stop, SCORING_ROWS):
            picks = np.arange(start, start + SCORING_ROWS).clip(max=part.stop - 1)
            gather(table, self.starts, inputs, picks, x0)
            chunks.append(forward())
        return np.concatenate(chunks)[: part.stop - part.start]

    def _plain_forward(self, x0: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return np.asarray(self.network(torch.from_numpy(x0)))


def mean_logits(
    members: Sequence[Member], inputs: Inputs, threads: Threads, dtype: torch.dtype = torch.float32
) -> np.ndarray:
    def score(part: slice) -> np.ndarray:
        with torch_threads(1):
            logits = [member.logits(inputs, part, dtype) for member in members]
        return np.asarray(np.mean(logits, 0, np.float64))

    rows = len(inputs.dense)
    with torch_threads(1):
        parts = even_slices(rows, min(threads.count, 1 + rows // THREAD_ROWS))
        return np.concatenate(threads.map(score, parts))
