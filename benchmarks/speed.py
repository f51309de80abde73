"""Speed against peers in the same run, on the same rows, network, batch size and cores.

    python benchmarks/speed.py DATA [--parts steps files defaults] [--repeats 3]

DATA is as for accuracy.py. Each figure is the median of its repeats. A peer that takes minutes runs
once. deepcross is timed as a whole command, imports included.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import criteo_shaped
import peer_results
import steps
from harness import cpu_name, run_deepcross, run_peer, table
from splits import TIMED_SETS

from deepcross._settings import Settings

ROWS, VALID_ROWS = 2_000_000, 100_000
LONG = 30  # Seconds past which a peer is not repeated.


def own_seconds(repeats: int, *args: object) -> float:
    return median(run_deepcross(*args)[1] for _ in range(repeats))


def line(work: str, own: float, name: str, peer: float) -> list[str]:
    return [work, f"{own:.1f} s", name, f"{peer:.1f} s", f"{peer / own:.1f}×"]


def files(scratch: Path, repeats: int) -> Iterator[list[str]]:
    train, valid = (
        criteo_shaped.write(scratch / f"{seed}.csv", rows, seed)
        for seed, rows in enumerate([ROWS, VALID_ROWS])
    )
    same = {"categorical": criteo_shaped.COUNTS, "min_count": 1, "statistics": 0, "epochs": 1}
    config, model = scratch / "same.toml", scratch / "model"
    config.write_text(Settings().updated(steps.RANK_64 | same).to_toml())
    flags = "--label", "label", "--valid", valid, "--config", config, "--out", model
    trained = own_seconds(repeats, "train", train, *flags)
    scored = own_seconds(repeats, "predict", model, train, "--out", scratch / "scores.csv")
    peer = run_peer("fuxictr", "fuxi_speed.py", train, valid)
    yield line(f"CSV to a model, {ROWS:,} rows", trained, "FuxiCTR", peer["train"])
    yield line(f"CSV to scores, {ROWS:,} rows", scored, "FuxiCTR", peer["predict"])


def defaults(folders: list[Path], scratch: Path, repeats: int) -> Iterator[list[str]]:
    for folder in folders:
        model = scratch / folder.name
        peers = [peer_results.measure("catboost", folder)]
        if peers[0]["seconds"] < LONG:
            peers += [peer_results.measure("catboost", folder) for _ in range(repeats - 1)]
        flags = "--label", "label", "--valid", folder / "valid.parquet", "--out", model
        own = own_seconds(repeats, "train", folder / "train.parquet", *flags)
        figures, _ = run_deepcross("evaluate", model, folder / "test.parquet", "--json")
        losses = json.loads(figures)["log_loss"], peers[0]["log_loss"]
        work = "No flags, {} (log loss {:.4f} against {:.4f})".format(folder.name, *losses)
        yield line(work, own, "CatBoost", median(p["seconds"] + p["start_up"] for p in peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["steps", "files", "defaults"])
    parser.add_argument("--sets", nargs="+", default=TIMED_SETS, choices=TIMED_SETS)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(
        cpu_name(), table(["Work", "deepcross", "Against", "Its figure", "Ratio"], []), sep="\n\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        parts = {
            "steps": steps.compare(scratch, args.repeats),
            "files": files(scratch, args.repeats),
            "defaults": defaults([args.data / name for name in args.sets], scratch, args.repeats),
        }
        for part in args.parts:
            for cells in parts[part]:
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
