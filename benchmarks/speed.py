"""Speed against peers in the same run, on the same rows and cores.

    python benchmarks/speed.py DATA [--parts steps files best-loss defaults crosses] [--repeats 3]

DATA is as for accuracy.py. Each figure is the median of its repeats, but what takes more than 20
seconds runs once. deepcross is timed as a whole command, imports included.
"""

import argparse
import functools
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import criteo_shaped
import peer_results
import splits
import steps
from harness import HERE, cpu_name, run, run_deepcross, run_peer, table

from deepcross._settings import Settings

ROWS, VALID_ROWS = 2_000_000, 100_000
LONG = 20  # Seconds past which a run is not repeated.
LARGE_SETS = ["movielens-1m", "census", "covertype", "movielens-by-time"]  # 200,000 rows or more.
CROSS_SETS = ["frappe", "criteo"]  # A narrow one and a wide one.
PEERS = ["catboost", "lightgbm"]
PARTS = ["steps", "files", "best-loss", "defaults", "crosses"]

Lines = Iterator[list[str]]


def repeated(seconds: Callable[[], float], repeats: int) -> float:
    first = seconds()
    return first if first > LONG else median([first, *(seconds() for _ in range(repeats - 1))])


def own_seconds(repeats: int, *args: object) -> float:
    return repeated(lambda: run_deepcross(*args)[1], repeats)


def line(work: str, own: float, name: str, peer: float) -> list[str]:
    return [work, f"{own:.1f} s", name, f"{peer:.1f} s", f"{peer / own:.2f}×"]


@functools.cache
def synthetic_files(scratch: Path) -> list[Path]:
    sizes = enumerate([ROWS, VALID_ROWS])
    return [criteo_shaped.write(scratch / f"{seed}.csv", rows, seed) for seed, rows in sizes]


def files(scratch: Path, repeats: int) -> Lines:
    train, valid = synthetic_files(scratch)
    same = {"categorical": criteo_shaped.COUNTS, "min_count": 1, "statistics": 0, "epochs": 1}
    config, model = scratch / "same.toml", scratch / "model"
    config.write_text(Settings().updated(steps.RANK_64 | same).to_toml())
    flags = "--label", "label", "--valid", valid, "--config", config, "--out", model
    trained = own_seconds(repeats, "train", train, *flags)
    scored = own_seconds(repeats, "predict", model, train, "--out", scratch / "scores.csv")
    peer = run_peer("fuxictr", "fuxi_speed.py", train, valid)
    yield line("CSV to a model, same network", trained, "FuxiCTR", peer["train"])
    yield line("CSV to scores, same network", scored, "FuxiCTR", peer["predict"])


def best_loss(scratch: Path) -> Lines:
    train, valid = synthetic_files(scratch)
    peer = run_peer("fuxictr", "fuxi_best_loss.py", train, valid, *criteo_shaped.COUNTS)["curve"]
    own = json.loads(run([sys.executable, HERE / "learning_curve.py", train, valid])[0])
    print("Seconds and losses:", {"FuxiCTR": peer, "deepcross": own["curve"]}, file=sys.stderr)
    seconds, loss = min(peer, key=lambda point: point[1])
    reached = next((at for at, own_loss in own["curve"] if own_loss <= loss), float("nan"))
    yield line(f"No flags, until FuxiCTR's best loss of {loss:.4f}", reached, "FuxiCTR", seconds)
    best = min(own_loss for _, own_loss in own["curve"])
    work = f"No flags, until each stops ({best:.4f} against {loss:.4f})"
    yield line(work, own["seconds"], "FuxiCTR", peer[-1][0])


def train_on(folder: Path, model: Path, repeats: int, *flags: str) -> tuple[float, float]:
    """The seconds of `train`, and the test log loss."""
    train, valid = folder / "train.parquet", folder / "valid.parquet"
    time = splits.SPLITS[folder.name].time  # With one, it holds out the latest rows itself.
    rows = [train, valid, "--time", time] if time else [train, "--valid", valid]
    seconds = own_seconds(repeats, "train", *rows, "--label", "label", "--out", model, *flags)
    figures, _ = run_deepcross("evaluate", model, folder / "test.parquet", "--json")
    return seconds, json.loads(figures)["log_loss"]


def peer_on(folder: Path, peer: str, repeats: int) -> tuple[float, float]:
    """As `train_on`."""
    losses = []

    def seconds() -> float:
        figures = peer_results.measure(peer, folder)
        losses.append(figures["log_loss"])
        return figures["seconds"] + figures["start_up"]

    return repeated(seconds, repeats), losses[0]


def defaults(folders: list[Path], peers: list[str], scratch: Path, repeats: int) -> Lines:
    for folder in folders:
        own, own_loss = train_on(folder, scratch / folder.name, repeats)
        for peer in peers:
            if peer == "lightgbm" and folder.name not in LARGE_SETS:
                continue
            seconds, loss = peer_on(folder, peer, repeats)
            work = f"No flags, {folder.name} ({own_loss:.4f} against {loss:.4f})"
            yield line(work, own, peer_results.PEERS[peer], seconds)


def crosses(folders: list[Path], scratch: Path, repeats: int) -> Lines:
    for folder in folders:
        default, default_loss = train_on(folder, scratch / folder.name, repeats)
        for cross in ("v1", "mix"):
            seconds, loss = train_on(folder, scratch / folder.name, repeats, "--cross", cross)
            work = f"`--cross {cross}`, {folder.name} ({loss:.4f} against {default_loss:.4f})"
            yield line(work, seconds, "No flags", default)


def warm_up(scratch: Path) -> None:
    """The kernels are compiled once for an install, which is not timed."""
    log, model = criteo_shaped.write(scratch / "small.csv", 5000), scratch / "small"
    run_deepcross("train", log, "--label", "label", "--out", model, "--epochs", 1)
    run_deepcross("predict", model, log, "--out", scratch / "scores.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--sets", nargs="+", default=list(splits.SPLITS), choices=splits.SPLITS)
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS, help="of defaults")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(
        cpu_name(), table(["Work", "deepcross", "Against", "Its figure", "Ratio"], []), sep="\n\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        warm_up(scratch)
        parts = {
            "steps": steps.compare(scratch, args.repeats),
            "files": files(scratch, args.repeats),
            "best-loss": best_loss(scratch),
            "defaults": defaults(
                [splits.folder(args.data, name) for name in args.sets],
                args.peers,
                scratch,
                args.repeats,
            ),
            "crosses": crosses([args.data / name for name in CROSS_SETS], scratch, args.repeats),
        }
        for part in args.parts:
            for cells in parts[part]:
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
