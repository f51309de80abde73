"""Time, peak memory and peak scratch space of commands on logs of growing size.

    python benchmarks/scale.py [defaults] [same-ids] [--scratch DIR]
        [--rows 10000 2000000 20000000] [--same-ids-rows 5000000 50000000]

The logs are synthetic, in Criteo's shape. `defaults` runs commands with no flags on gzipped CSV, in
which one column has a new value in nearly every row. `same-ids` trains for one epoch on Parquet
files of eight columns. Their values come from one pool, so only the number of rows grows.
"""

import argparse
import json
import tempfile
from pathlib import Path

import criteo_shaped
import pyarrow.parquet as pq
from cost import Cost, measure
from harness import cpu_name, table

POOL = 20_000  # Values of a column, at most. The rarest comes about 25 times in 5 million rows.
COLUMNS = ["I1", "I2", "C1", "C2", "C3", "C4", "C6", "C7"]  # Few, to keep the long run short.
PARTS = ["defaults", "same-ids"]


def train(folder: Path, log: Path, *flags: object) -> tuple[Cost, dict]:
    """The cost of training, and the model's manifest."""
    scratch, model = folder / "scratch", folder / "model"
    scratch.mkdir(exist_ok=True)
    flags = "--label", "label", "--out", model, "--scratch", scratch, *flags
    cost = measure("train", log, *flags, scratch=scratch)
    return cost, json.loads((model / "manifest.json").read_text())


def defaults(folder: Path, sizes: list[int]) -> str:
    new = criteo_shaped.write(folder / "new.csv.gz", 1_000_000, 1, unique_column=True)
    lines = []
    for rows in sizes:
        log = criteo_shaped.write(folder / "log.csv.gz", rows, unique_column=True)
        cost, manifest = train(folder, log)
        scores = folder / "scores.parquet"
        predict = measure("predict", folder / "model", new, "--out", scores)
        epochs = manifest["history"][-1]["epoch"]
        lines.append([f"{rows:,}", cost, f"{cost.scratch:.2f} GiB", f"{epochs:.1f}", predict])
    return table(["Rows", "`train`", "Scratch", "Epochs", "`predict` on a million rows"], lines)


def same_ids(folder: Path, sizes: list[int]) -> str:
    lines, memories = [], []
    for rows in sizes:
        log = folder / "log.parquet"
        criteo_shaped.write_parquet(log, rows, 0, POOL, COLUMNS)
        cost, manifest = train(folder, log, "--epochs", 1)
        files = {part: folder / "model" / name for part, name in manifest["files"].items()}
        counts = [pq.read_metadata(files[part]).num_rows for part in ("vocabularies", "statistics")]
        memories.append(cost.memory)
        lines.append(
            [
                *(f"{count:,}" for count in (rows, *counts)),
                f"{cost.seconds:.0f} s",
                f"{cost.memory:.2f} GiB, {cost.memory / memories[0]:.2f}×",
                f"{cost.scratch:.2f} GiB",
            ]
        )
    return table(["Rows", "Ids", "Combinations", "Time", "Peak memory", "Peak scratch"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=" or ".join(PARTS))
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 2_000_000, 20_000_000])
    parser.add_argument("--same-ids-rows", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--scratch", help="folder for the logs and the scratch files")
    args = parser.parse_args()
    runs = {"defaults": (defaults, args.rows), "same-ids": (same_ids, args.same_ids_rows)}
    print(cpu_name())
    for run, sizes in [runs[part] for part in args.parts]:
        with tempfile.TemporaryDirectory(dir=args.scratch) as name:
            print(f"\n{run(Path(name).resolve(), sizes)}", flush=True)


if __name__ == "__main__":
    main()
