"""Several cores against one: in a training step, and in a whole run with no flags.

    python benchmarks/cores.py [steps] [run] [--cores 1 4 16] [--rows 2000000]

The log is synthetic, in Criteo's shape. A run is pinned to its cores with `taskset`, and trains on
the CPU. Each figure has its ratio to that of the first number of cores.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import criteo_shaped
import numpy as np
import steps
from harness import cpu_name, run, run_deepcross, table

from deepcross._threads import cores

PARTS = ["steps", "run"]


def step_speeds(counts: list[int]) -> Iterator[list[str]]:
    labels, ids = criteo_shaped.draw(steps.STEPS * steps.BATCH_SIZE, np.random.default_rng(0))
    for name, network in [("full rank", steps.FULL_RANK), ("rank 64", steps.RANK_64)]:
        speeds = [steps.own_speed(ids, labels, network, count)[0] for count in counts]
        cells = (f"{speed:,.0f} rows/s, {speed / speeds[0]:.1f}×" for speed in speeds)
        yield [f"Training step, {name}", *cells]


def whole_runs(counts: list[int], rows: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config, model = folder / "cpu.toml", folder / "model"
        config.write_text('device = "cpu"')
        test = criteo_shaped.write(folder / "test.csv", 100_000, 1)

        def train(log: Path, count: int) -> float:
            pinned = "taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
            flags = "--label", "label", "--config", config, "--out", model
            return run([*pinned, sys.executable, "-m", "deepcross", "train", log, *flags])[1]

        train(criteo_shaped.write(folder / "warm.csv", 5000), max(counts))  # Compiles the kernels.
        log, seconds, losses = criteo_shaped.write(folder / "log.csv", rows), [], []
        for count in counts:
            seconds.append(train(log, count))
            figures, _ = run_deepcross("evaluate", model, test, "--json")
            losses.append(json.loads(figures)["log_loss"])
    yield [f"No flags, {rows:,} rows", *(f"{s:.0f} s, {seconds[0] / s:.1f}×" for s in seconds)]
    yield ["Its log loss on new rows", *(f"{loss:.4f}" for loss in losses)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=" or ".join(PARTS))
    parser.add_argument("--cores", type=int, nargs="+", default=[1, cores()])
    parser.add_argument("--rows", type=int, default=2_000_000)
    args = parser.parse_args()
    parts = {"steps": step_speeds(args.cores), "run": whole_runs(args.cores, args.rows)}
    lines = [line for part in args.parts for line in parts[part]]
    print(cpu_name(), table(["Cores", *map(str, args.cores)], lines), sep="\n\n")


if __name__ == "__main__":
    main()
