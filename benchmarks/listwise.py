"""Whether a listwise term in the loss ranks an impression's items better than log loss alone.

    python benchmarks/listwise.py DATA [--seeds 3]

The term is the cross-entropy of a softmax over each impression's items. It is not in the product.
Here one `DeepCross` network is trained in an ordinary loop on ebnerd's ids and the product's
counters, in batches of whole impressions. Scores are not calibrated afterwards.
"""

import argparse
import copy
from pathlib import Path
from typing import NamedTuple

import history
import numpy as np
import pyarrow as pa
import torch
from harness import cpu_name, table
from plain_loop import BATCH, Network, Rows, checkpoints, read_parts
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

WEIGHTS = 0.0, 0.25, 1.0, 4.0  # Of the listwise term. The first is log loss alone.


class Figures(NamedTuple):
    group_auc: float
    log_loss: float
    calibration: float


def impression_numbers(log: pa.Table, times: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each row's impression, numbered from 0. They become the rows' `extra`."""
    return np.unique(log[history.TASKS["ebnerd"].group].to_numpy(), return_inverse=True)[1]


def whole_impressions(rows: Rows) -> list[Rows]:
    """Shuffled batches of about `BATCH` rows, which split no impression."""
    ranks = torch.randperm(int(rows.extra.max()) + 1)[rows.extra]
    sizes = torch.bincount(ranks)
    batch_of_rank = (sizes.cumsum(dim=0) - sizes) // BATCH
    batch_sizes = torch.bincount(batch_of_rank[ranks]).tolist()
    return list(map(rows.take, ranks.argsort(stable=True).split(batch_sizes)))


def softmax_loss(logits: torch.Tensor, batch: Rows) -> torch.Tensor:
    """The clicks' cross-entropy within their impressions, over the rows, as log loss is."""
    impressions, own = batch.extra.unique(return_inverse=True)
    sums = torch.zeros(len(impressions), dtype=torch.float64).index_add(
        0, own, logits.double().exp()
    )
    return (batch.labels * (sums.log()[own].float() - logits)).mean()


def measured(network: nn.Module, rows: Rows) -> Figures:
    logits = network(rows)
    return Figures(
        group_auc=history.group_auc(rows.extra.numpy(), rows.labels.numpy(), logits.numpy()),
        log_loss=float(log_loss(logits, rows.labels)),
        calibration=float(logits.sigmoid().mean() / rows.labels.mean()),
    )


def trial(train: Rows, valid: Rows, test: Rows, *, weight: float, seed: int) -> list[Figures]:
    """The validation and test figures of the half epoch with the least validation log loss."""

    def loss(logits: torch.Tensor, batch: Rows) -> torch.Tensor:
        # The weights sum to 1, so that the embeddings' decay is as strong in every trial.
        total = log_loss(logits, batch.labels) + weight * softmax_loss(logits, batch)
        return total / (1 + weight)

    torch.manual_seed(seed)
    networks = map(
        copy.deepcopy, checkpoints(Network(train), lambda: whole_impressions(train), loss)
    )
    best = min(networks, key=lambda network: float(log_loss(network(valid), valid.labels)))
    return [measured(best, valid), measured(best, test)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    parts = read_parts(args.data / "logs" / "ebnerd", impression_numbers)
    # The axes are weight, seed, validation or test, and figure.
    runs = np.array(
        [[trial(*parts, weight=w, seed=seed) for seed in range(args.seeds)] for w in WEIGHTS]
    )
    means = runs.mean(axis=1)
    header = ["Weight", "Validation group AUC", "Log loss", "Calibration"]
    header += ["Test group AUC", "Log loss", "Calibration"]
    lines = [
        [f"{weight:g}", *(f"{figure:.4f}" for figure in own.ravel())]
        for weight, own in zip(WEIGHTS, means, strict=True)
    ]
    chosen = 1 + int(means[1:, 0, 0].argmax())
    gains = runs[chosen, :, 1, 0] - runs[0, :, 1, 0]
    verdict = (
        f"Validation group AUC chooses the weight {WEIGHTS[chosen]:g}. On the test rows it gains "
        f"{gains.mean():+.4f} of group AUC ({gains.min():+.4f} to {gains.max():+.4f} by seed)."
    )
    print(cpu_name(), table(header, lines), verdict, sep="\n\n")


if __name__ == "__main__":
    main()
