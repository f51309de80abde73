"""Whether more rows bring deepcross closer to a known truth, beside LightGBM.

    python benchmarks/growth.py [--rows 200000 2000000 10000000]

The log is synthetic, in Criteo's shape. A figure is the test log loss less that of the true click
probabilities. LightGBM's is kept with the other peers', and it runs only where that is missing.
"""

import argparse
import tempfile
from pathlib import Path

import criteo_shaped
import numpy as np
import peer_results
import pyarrow.parquet as pq
from harness import cpu_name, run_deepcross, run_peer, table
from intervals import lead
from peers.figures import figures

HELD_OUT_ROWS = 100_000  # For validation, and as many for the test.


def write_split(folder: Path, rows: int) -> peer_results.Figures:
    """Write the three parts, and return the truth's figures on the test rows."""
    criteo_shaped.write_parquet(folder / "train.parquet", rows, seed=0)
    criteo_shaped.write_parquet(folder / "valid.parquet", HELD_OUT_ROWS, seed=1)
    criteo_shaped.write_parquet(folder / "test.parquet", HELD_OUT_ROWS, seed=2)
    labels, ids = criteo_shaped.draw(HELD_OUT_ROWS, np.random.default_rng(2))
    return figures(labels, criteo_shaped.probabilities(ids))


def own_figures(folder: Path) -> peer_results.Figures:
    model, test, scores = folder / "model", folder / "test.parquet", folder / "scores.parquet"
    flags = "--label", "label", "--valid", folder / "valid.parquet", "--out", model
    run_deepcross("train", folder / "train.parquet", *flags)
    run_deepcross("predict", model, test, "--out", scores)
    return figures(pq.read_table(test)["label"], pq.read_table(scores)["probability"])


def lightgbm_figures(folder: Path, rows: int) -> peer_results.Figures:
    name = f"criteo-shaped-{rows}"
    if not (found := peer_results.kept("lightgbm", name)):
        numeric = "--numeric", *criteo_shaped.COUNTS
        found = run_peer("classic", "classic.py", "lightgbm", folder, *numeric)
        peer_results.keep("lightgbm", name, found)
    return found


def line(rows: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        truth = write_split(Path(scratch), rows)["log_loss"]
        own, peer = own_figures(Path(scratch)), lightgbm_figures(Path(scratch), rows)
    excesses = (f"{found['log_loss'] - truth:.4f}" for found in (own, peer))
    return [f"{rows:,}", *excesses, str(lead(own, peer))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200_000, 2_000_000, 10_000_000])
    lines = map(line, parser.parse_args().rows)
    print(cpu_name(), table(["Training rows", "deepcross", "LightGBM", "Lead"], lines), sep="\n\n")


if __name__ == "__main__":
    main()
