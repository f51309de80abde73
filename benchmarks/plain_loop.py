"""One `DeepCross` network in an ordinary loop, for trials of what is not in the product.

It reads a log's ids and the product's counters.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import history
import numpy as np
import pyarrow as pa
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from deepcross.nn import DeepCross

WIDTH, BATCH, EPOCHS = 8, 1024, 4


class Rows(NamedTuple):
    # The item's comes first. 0 is a value that is rare in training, or new.
    ids: torch.Tensor
    numbers: torch.Tensor
    labels: torch.Tensor
    extra: torch.Tensor  # What the trial needs of each row besides.

    def take(self, rows: torch.Tensor | slice) -> "Rows":
        return Rows(*(tensor[rows] for tensor in self))


class Network(nn.Module):
    """A subclass may give the body more inputs, as wide as `more_embeddings` embeddings."""

    def __init__(self, rows: Rows, *, more_embeddings: int = 0) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(int(ids.max()) + 1, WIDTH) for ids in rows.ids.T)
        for embedding in self.tables:
            nn.init.normal_(embedding.weight, std=0.01)
        width = WIDTH * (len(self.tables) + more_embeddings) + rows.numbers.shape[1]
        self.body = DeepCross(width, cross="low-rank", rank=32, hidden=(64, 32), dropout=0.2)

    def embeddings(self, rows: Rows) -> list[torch.Tensor]:
        return [embedding(ids) for embedding, ids in zip(self.tables, rows.ids.T, strict=True)]

    def forward(self, rows: Rows) -> torch.Tensor:
        return self.body(torch.cat([*self.embeddings(rows), rows.numbers], dim=1))


def read_parts(
    folder: Path, extra: Callable[[pa.Table, np.ndarray, np.ndarray], np.ndarray]
) -> list[Rows]:
    """The training, validation and test rows. `extra` gets the log, its times and its item ids."""
    task = history.TASKS[folder.name]
    earlier, later = (history.read(folder, task, part) for part in ("train", "test"))
    log, split = pa.concat_tables([earlier, later]), len(earlier) * 9 // 10

    def coded(name: str) -> np.ndarray:
        values = log[name].to_pandas()
        counts = values[:split].value_counts()
        return 1 + counts.index[counts > 1].get_indexer(values)

    model, _ = history.fit(task, log[:5000], 0, history=True)  # Only to say what is counted.
    times, numbers = history.counted(task, model, log)
    sizes = [np.log1p(log[name].to_numpy().astype(float)) for name in task.numeric]
    numbers = np.nan_to_num(np.column_stack([numbers, *sizes]))
    known = numbers[:split]
    numbers = numbers.clip(known.min(axis=0), known.max(axis=0))
    numbers = (numbers - known.mean(axis=0)) / np.maximum(known.std(axis=0), 0.1)
    names = [task.item, "user_id", *(name for name in task.context if name not in task.numeric)]
    ids = np.column_stack(list(map(coded, names)))
    rows = Rows(
        ids=torch.tensor(ids),
        numbers=torch.tensor(numbers, dtype=torch.float32),
        labels=torch.tensor(log[task.label].to_numpy(), dtype=torch.float32),
        extra=torch.tensor(extra(log, times, ids[:, 0])),
    )
    return [rows.take(slice(*r)) for r in ((split,), (split, len(earlier)), (len(earlier), None))]


def checkpoints(
    network: Network,
    shuffled: Callable[[], Sequence[Rows]],
    loss: Callable[[torch.Tensor, Rows], torch.Tensor],
) -> Iterator[nn.Module]:
    """Train, and yield the averaged network after each half epoch.

    `shuffled` gives an epoch's batches, and `loss` gets a batch's logits and the batch.
    """
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.97)).eval()
    average.requires_grad_(False)
    groups = [
        {"params": network.tables.parameters(), "weight_decay": 1e-4},
        {"params": [p for name, p in network.named_parameters() if "tables" not in name]},
    ]
    optimizer = torch.optim.Adam(groups, lr=0.002)
    for _ in range(EPOCHS):
        batches = shuffled()
        for half in (batches[: len(batches) // 2], batches[len(batches) // 2 :]):
            for batch in half:
                optimizer.zero_grad()
                loss(network(batch), batch).backward()
                optimizer.step()
                average.update_parameters(network)
            yield average
