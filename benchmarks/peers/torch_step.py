"""A training step on a GPU as one would write it in plain PyTorch, in several forms.

The rows are on the GPU before the clock starts, and the network runs in bfloat16.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

FORMS = ["eager, sparse", "eager, dense", "CUDA graph", "compiled, CUDA graph"]


class Model(nn.Module):
    def __init__(self, rows: int, fields: int, spec: dict[str, Any], sparse: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(rows, 16, sparse=sparse)
        nn.init.normal_(self.table.weight, std=0.01)
        width, rank = 16 * fields, spec.get("rank")
        self.cross = nn.ModuleList(
            nn.Sequential(nn.Linear(width, rank, bias=False), nn.Linear(rank, width))
            if rank
            else nn.Linear(width, width)
            for _ in range(spec["cross_layers"])
        )
        pairs = itertools.pairwise([width, *spec["hidden"]])
        self.deep = nn.Sequential(*(m for a, b in pairs for m in (nn.Linear(a, b), nn.ReLU())))
        self.head = nn.Linear(width + spec["hidden"][-1], 1)

    def forward(self, rows: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            x = x0 = self.table(rows).flatten(1).bfloat16()
            for layer in self.cross:
                x = torch.addcmul(x, x0, layer(x))
            logits = self.head(torch.cat([x, self.deep(x0)], dim=1))[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits.float(), labels)


def trainer(
    rows: np.ndarray, labels: np.ndarray, spec: dict[str, Any], form: str
) -> Callable[[], None]:
    """A function that takes one pass over the rows."""
    is_sparse, size = "sparse" in form, spec["batch_size"]
    model = Model(int(rows.max()) + 1, rows.shape[1], spec, is_sparse).cuda()
    table, *network = model.parameters()
    dense = network if is_sparse else [table, *network]
    optimizers = [torch.optim.AdamW(dense, fused=True, capturable=True)]
    optimizers += [torch.optim.Adagrad([table])] if is_sparse else []
    loss = torch.compile(model, dynamic=False) if "compiled" in form else model
    batches = list(zip(*(torch.tensor(a).cuda().split(size) for a in (rows, labels)), strict=True))

    def step(*batch: Tensor) -> None:
        model.zero_grad()
        loss(*batch).backward()
        for optimizer in optimizers:
            optimizer.step()

    take = _recorded(step, batches[0]) if "graph" in form else step

    def train() -> None:
        for batch in batches:
            take(*batch)

    return train


def _recorded(step: Callable[..., None], example: tuple[Tensor, ...]) -> Callable[..., None]:
    inputs, graph = [tensor.clone() for tensor in example], torch.cuda.CUDAGraph()
    for _ in range(3):
        step(*inputs)
    with torch.cuda.graph(graph):
        step(*inputs)

    def replay(*batch: Tensor) -> None:
        for place, tensor in zip(inputs, batch, strict=True):
            place.copy_(tensor)
        graph.replay()

    replay.step = step  # The graph does not keep the model's memory alive.
    return replay
