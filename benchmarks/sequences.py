"""Whether attention over a user's last clicked items (DIN) adds anything to the counters.

    python benchmarks/sequences.py DATA [--seeds 3]

DIN is from Zhou et al., 2018 (arXiv 1706.06978). It is not in the product. Here one `DeepCross`
network is trained in an ordinary loop, on the ids and the product's counters, with it and without.
"""

import argparse
from functools import partial
from pathlib import Path

import history
import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from harness import cpu_name, table
from plain_loop import BATCH, WIDTH, Network, Rows, checkpoints, read_parts
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

LENGTH = 20
DELAY_MS = 5 * 60_000
PADDING = -1


class AttendingNetwork(Network):
    """The rows' `extra` holds the ids of the user's last clicked items, or PADDING."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, more_embeddings=2)
        self.attention = nn.Sequential(nn.Linear(4 * WIDTH, 16), nn.PReLU(), nn.Linear(16, 1))

    def embeddings(self, rows: Rows) -> list[torch.Tensor]:
        parts = super().embeddings(rows)
        keys = self.tables[0](rows.extra.clamp(min=0))
        query = parts[0][:, None].expand_as(keys)
        weights = self.attention(torch.cat([query, keys, query - keys, query * keys], dim=-1))
        interest = (weights * keys * (rows.extra != PADDING)[..., None]).sum(dim=1)
        return [*parts, interest, interest * parts[0]]


def last_clicked(label: str, log: pa.Table, times: np.ndarray, items: np.ndarray) -> np.ndarray:
    """For each row, the items of its user's last clicks before its time less the delay."""
    frame = pd.DataFrame(
        {"user": log["user_id"], "item": items, "time": times, "label": log[label]}
    )
    clicked = np.full((len(frame), LENGTH), PADDING)
    for _, own in frame.groupby("user"):
        clicks = own[own.label == 1].sort_values("time")
        padded = np.concatenate([np.full(LENGTH, PADDING), clicks["item"]])
        counts = np.searchsorted(clicks.time, own.time - DELAY_MS)
        clicked[own.index] = padded[counts[:, None] + np.arange(LENGTH)]
    return clicked


def best_losses(train: Rows, valid: Rows, test: Rows, *, attends: bool) -> tuple[float, ...]:
    """The validation and test log losses of the half epoch that is best on the validation rows."""
    networks = checkpoints(
        AttendingNetwork(train) if attends else Network(train),
        shuffled=lambda: list(map(train.take, torch.randperm(len(train.labels)).split(BATCH))),
        loss=lambda logits, batch: log_loss(logits, batch.labels),
    )
    return min(
        tuple(float(log_loss(network(rows), rows.labels)) for rows in (valid, test))
        for network in networks
    )


def line(folder: Path, seeds: int) -> list[str]:
    parts = read_parts(folder, partial(last_clicked, history.TASKS[folder.name].label))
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
