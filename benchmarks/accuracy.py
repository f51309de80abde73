"""Test log loss of deepcross and its peers on fixed splits, and what each default adds.

    python benchmarks/accuracy.py DATA [--sets bank ...] [--part peers|crosses|ablations]
                                       [--seeds 1] [--run catboost ...]

DATA holds the sets that splits.py names. The peers' figures are those in results/peers.jsonl.
--run first measures those peers on the sets where they have none.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import peer_results
import splits
from harness import cpu_name, table, train_and_test
from intervals import lead
from peer_results import PEERS, Figures

ABLATIONS: dict[str, dict[str, object]] = {
    "Piecewise numbers": {"numbers": "log"},
    "L2 on the embeddings": {"embedding_l2": 0},
    "Several members": {"members": 1},
    "Weight averaging": {"averaging": False},
    "Batch norm and dropout": {"batch_norm": False, "dropout": 0},
    "Deep layers": {"structure": "cross-only"},
}


def own_figures(folder: Path, seeds: int, **settings: object) -> Figures:
    """The mean figures of some seeds."""
    time = splits.SPLITS[folder.name].time
    runs = [train_and_test(folder, seed, time=time, **settings) for seed in range(seeds)]
    return {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}


def against_peers(folder: Path, seeds: int) -> Iterator[str]:
    own = own_figures(folder, seeds)
    peers = {name: peer_results.kept(peer, folder.name) for peer, name in PEERS.items()}
    yield f"{own['log_loss']:.4f}"
    yield from (f"{found['log_loss']:.4f}" if found else "" for found in peers.values())
    measured = {name: found for name, found in peers.items() if found}
    best = min(measured, key=lambda name: measured[name]["log_loss"])
    yield f"{lead(own, measured[best])}, {best}"


def crosses(folder: Path, seeds: int) -> Iterator[str]:
    """One network's lead over the same without cross layers, with statistics and without.

    A set that the large recipe leads on gets a large network, which never has statistics.
    """
    recipe = splits.SPLITS[folder.name].recipe
    for statistics in ("auto", 0):
        if recipe == "large" and statistics:
            yield ""
            continue
        common = {"recipe": recipe, "members": 1, "statistics": statistics}
        crossed = own_figures(folder, seeds, **common)
        uncrossed = own_figures(folder, seeds, **common, structure="deep-only")
        yield f"{crossed['log_loss']:.4f}, {lead(crossed, uncrossed)}"


def ablations(folder: Path, seeds: int) -> Iterator[str]:
    whole = own_figures(folder, seeds, recipe="small")["log_loss"]
    for settings in ABLATIONS.values():
        loss = own_figures(folder, seeds, recipe="small", **settings)["log_loss"]
        yield f"{loss / whole - 1:+.1%}"


PARTS = {
    "peers": (against_peers, ["deepcross", *PEERS.values(), "Lead over the best peer"]),
    "crosses": (crosses, ["With statistics", "Without"]),
    "ablations": (ablations, list(ABLATIONS)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(splits.SPLITS), choices=splits.SPLITS)
    parser.add_argument("--part", default="peers", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--run", nargs="+", default=[], choices=PEERS)
    args = parser.parse_args()
    cells, header = PARTS[args.part]
    print(cpu_name(), table(["Set", *header], []), sep="\n\n")
    for name in args.sets:
        folder = splits.folder(args.data, name)
        for peer in args.run:
            if not peer_results.kept(peer, name):
                peer_results.keep(peer, name, peer_results.measure(peer, folder))
        print("|", " | ".join([f"`{name}`", *cells(folder, args.seeds)]), "|", flush=True)


if __name__ == "__main__":
    main()
