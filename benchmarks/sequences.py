"""Whether attention over a user's last clicked items (DIN) adds anything to the counters.

    python benchmarks/sequences.py DATA [--seeds 3]

DIN is from Zhou et al., 2018 (arXiv 1706.06978). It is not in the product. Here one `DeepCross`
network is trained in an ordinary loop, on the ids and the product's counters, with it and without.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import history
import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from harness import cpu_name, table
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from deepcross.nn import DeepCross

LENGTH, WIDTH, BATCH, EPOCHS = 20, 8, 1024, 4
DELAY_MS = 5 * 60_000
PADDING = -1


class Rows(NamedTuple):
    ids: torch.Tensor  # The item's comes first. 0 is a value that is rare in training, or new.
    numbers: torch.Tensor
    clicked: torch.Tensor  # The ids of the user's last clicked items, or PADDING.
    labels: torch.Tensor

    def take(self, rows: torch.Tensor | slice) -> "Rows":
        return Rows(*(tensor[rows] for tensor in self))


class Network(nn.Module):
    def __init__(self, rows: Rows, *, attends: bool) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(int(ids.max()) + 1, WIDTH) for ids in rows.ids.T)
        for embedding in self.tables:
            nn.init.normal_(embedding.weight, std=0.01)
        attention = nn.Sequential(nn.Linear(4 * WIDTH, 16), nn.PReLU(), nn.Linear(16, 1))
        self.attention = attention if attends else None
        width = WIDTH * (len(self.tables) + 2 * attends) + rows.numbers.shape[1]
        self.body = DeepCross(width, cross="low-rank", rank=32, hidden=(64, 32), dropout=0.2)

    def forward(self, rows: Rows) -> torch.Tensor:
        parts = [embedding(ids) for embedding, ids in zip(self.tables, rows.ids.T, strict=True)]
        if self.attention:
            keys = self.tables[0](rows.clicked.clamp(min=0))
            query = parts[0][:, None].expand_as(keys)
            weights = self.attention(torch.cat([query, keys, query - keys, query * keys], dim=-1))
            interest = (weights * keys * (rows.clicked != PADDING)[..., None]).sum(dim=1)
            parts += [interest, interest * parts[0]]
        return self.body(torch.cat([*parts, rows.numbers], dim=1))


def last_clicked(frame: pd.DataFrame) -> np.ndarray:
    """For each row, the items of its user's last clicks before its time less the delay."""
    clicked = np.full((len(frame), LENGTH), PADDING)
    for _, own in frame.groupby("user"):
        clicks = own[own.label == 1].sort_values("time")
        items = np.concatenate([np.full(LENGTH, PADDING), clicks["item"]])
        counts = np.searchsorted(clicks.time, own.time - DELAY_MS)
        clicked[own.index] = items[counts[:, None] + np.arange(LENGTH)]
    return clicked


def encoded(task: history.Task, log: pa.Table, training_rows: int) -> Rows:
    def coded(name: str) -> np.ndarray:
        values = log[name].to_pandas()
        counts = values[:training_rows].value_counts()
        return 1 + counts.index[counts > 1].get_indexer(values)

    model, _ = history.fit(task, log[:5000], 0, history=True)  # Only to say what is counted.
    times, numbers = history.counted(task, model, log)
    sizes = [np.log1p(log[name].to_numpy().astype(float)) for name in task.numeric]
    numbers = np.nan_to_num(np.column_stack([numbers, *sizes]))
    known = numbers[:training_rows]
    numbers = numbers.clip(known.min(axis=0), known.max(axis=0))
    numbers = (numbers - known.mean(axis=0)) / np.maximum(known.std(axis=0), 0.1)
    names = [task.item, "user_id", *(name for name in task.context if name not in task.numeric)]
    ids, labels = np.column_stack(list(map(coded, names))), log[task.label].to_numpy()
    events = {"user": log["user_id"], "item": ids[:, 0], "time": times, "label": labels}
    return Rows(
        ids=torch.tensor(ids),
        numbers=torch.tensor(numbers, dtype=torch.float32),
        clicked=torch.tensor(last_clicked(pd.DataFrame(events))),
        labels=torch.tensor(labels, dtype=torch.float32),
    )


def best_losses(train: Rows, valid: Rows, test: Rows, *, attends: bool) -> tuple[float, ...]:
    """The validation and test log losses of the half epoch that is best on the validation rows."""
    network = Network(train, attends=attends)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.97)).eval()
    groups = [
        {"params": network.tables.parameters(), "weight_decay": 1e-4},
        {"params": [p for name, p in network.named_parameters() if "tables" not in name]},
    ]
    optimizer = torch.optim.Adam(groups, lr=0.002)
    losses = []
    for _ in range(EPOCHS):
        for half in torch.randperm(len(train.labels)).chunk(2):
            for batch in map(train.take, half.split(BATCH)):
                optimizer.zero_grad()
                log_loss(network(batch), batch.labels).backward()
                optimizer.step()
                average.update_parameters(network)
            with torch.no_grad():
                losses.append(tuple(float(log_loss(average(r), r.labels)) for r in (valid, test)))
    return min(losses)


def line(folder: Path, seeds: int) -> list[str]:
    task = history.TASKS[folder.name]
    earlier, later = (history.read(folder, task, part) for part in ("train", "test"))
    split = len(earlier) * 9 // 10
    rows = encoded(task, pa.concat_tables([earlier, later]), split)
    parts = [rows.take(slice(*r)) for r in ((split,), (split, len(earlier)), (len(earlier), None))]
    runs: dict[bool, list[tuple[float, ...]]] = {False: [], True: []}
    for seed in range(seeds):
        for attends, own in runs.items():
            torch.manual_seed(seed)
            own.append(best_losses(*parts, attends=attends))
    pairs = zip(*(np.mean(own, axis=0) for own in runs.values()), strict=True)
    return [f"`{folder.name}`", *(f"{a:.4f} to {b:.4f} ({b / a - 1:+.2%})" for a, b in pairs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    lines = [line(args.data / "logs" / name, args.seeds) for name in history.TASKS]
    print(cpu_name(), table(["Log loss, as DIN is added", "Validation", "Test"], lines), sep="\n\n")


if __name__ == "__main__":
    main()
