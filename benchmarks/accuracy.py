"""Test AUC, log loss and time of deepcross and its peers on fixed splits.

    python benchmarks/accuracy.py DATA [--sets bank ...] [--ablations]

DATA holds one folder to a set, each with train.parquet, valid.parquet and test.parquet. The peers'
figures are kept in results/peers.json, and a peer runs only where its figure is missing.
"""

import argparse
import json
from pathlib import Path
from statistics import mean
from typing import Any

from harness import HERE, NUMERIC, SETS, cell, cpu_name, run_peer, table, train_and_test

PEERS = {
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "logistic": "Logistic regression",
    "fuxictr": "FuxiCTR DCNv2",
}
KEPT = HERE / "results" / "peers.json"
FUXICTR_L2 = (0.001, 0.01, 0.1)
SEEDS = 3
ABLATIONS: dict[str, dict[str, object]] = {
    "Statistics": {"statistics": 0},
    "Piecewise numbers": {"numbers": "log"},
    "L2 on the embeddings": {"embedding_l2": 0},
    "Several members": {"members": 1},
    "Weight averaging": {"averaging": False},
    "Batch norm and dropout": {"batch_norm": False, "dropout": 0},
    "Cross layers": {"structure": "deep-only"},
    "Deep layers": {"structure": "cross-only"},
}
LARGE = "movielens-1m"  # A run on it is slow, so it gets one seed to an ablation.


def measure_peer(peer: str, folder: Path) -> dict[str, Any]:
    numeric = ["--numeric", *NUMERIC[folder.name]]
    if peer != "fuxictr":
        return run_peer("classic", "classic.py", peer, folder, *numeric)
    grid = FUXICTR_L2[1:2] if folder.name == LARGE else FUXICTR_L2
    runs = [run_peer(peer, "fuxi_accuracy.py", folder, "--l2", l2, *numeric) for l2 in grid]
    return min(runs, key=lambda run: run["valid_log_loss"])


def peer_figures(peer: str, folder: Path, *, again: bool = False) -> dict[str, Any]:
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    if peer not in kept.setdefault(folder.name, {}) or again:
        kept[folder.name][peer] = measure_peer(peer, folder) | {"cpu": cpu_name()}
        KEPT.parent.mkdir(exist_ok=True)
        KEPT.write_text(json.dumps(kept, indent=1) + "\n")
    return kept[folder.name][peer]


def own_figures(folder: Path, seeds: int, **settings: object) -> dict[str, float]:
    runs = [train_and_test(folder, seed, **settings) for seed in range(seeds)]
    return {key: mean(run[key] for run in runs) for key in runs[0]}


def comparison(folders: list[Path]) -> str:
    rows = {"deepcross": [own_figures(folder, SEEDS) for folder in folders]}
    rows |= {name: [peer_figures(peer, f) for f in folders] for peer, name in PEERS.items()}
    header = ["Log loss / AUC / time", *(folder.name for folder in folders)]
    return table(header, ([name, *map(cell, figures)] for name, figures in rows.items()))


def ablations(folders: list[Path]) -> str:
    def losses(**settings: object) -> list[float]:
        seeds = (1 if folder.name == LARGE else SEEDS for folder in folders)
        pairs = zip(folders, seeds, strict=True)
        return [own_figures(*pair, **settings)["log_loss"] for pair in pairs]

    base, rows = losses(), []
    for name, settings in ABLATIONS.items():
        pairs = zip(losses(**settings), base, strict=True)
        rows.append([name, *(f"{loss / whole - 1:+.1%}" for loss, whole in pairs)])
    return table(["Taken away", *(folder.name for folder in folders)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--ablations", action="store_true", help="take each default away in turn")
    args = parser.parse_args()
    folders = [args.data / name for name in args.sets]
    print(cpu_name(), (ablations if args.ablations else comparison)(folders), sep="\n\n")


if __name__ == "__main__":
    main()
