"""Side tables: the log loss beside a join by hand, and the memory of a large join.

    python benchmarks/joins.py accuracy DATA [--seeds 2]
    python benchmarks/joins.py memory [--rows 20000000] [--keys 1000000] [--scratch DIR]

DATA/logs holds kuairand and movielens-1m, each with train.parquet, test.parquet and its tables. The
large log and its table are synthetic.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cost import measure
from harness import cpu_name, table

from deepcross import DCNClassifier

CHUNK, VECTOR_LENGTH = 250_000, 64
# The label, the log's other columns that are used, its tables, and the settings.
TASKS = {
    "kuairand": (
        "is_click",
        ["video_id", "time_ms", "tab"],
        ["users", "videos"],
        {"time": "time_ms"},
    ),
    "movielens-1m": (
        "rating",
        ["movie_id", "timestamp"],
        ["users", "movies"],
        {"time": "timestamp", "positive": ["4", "5"], "text": ["title"]},
    ),
}


def accuracy(args: argparse.Namespace) -> str:
    lines = []
    for name, (label, columns, table_names, settings) in TASKS.items():
        folder = args.data / "logs" / name
        paths = [folder / f"{table_name}.csv" for table_name in table_names]
        train, test = (
            pd.read_parquet(folder / f"{part}.parquet", columns=[label, "user_id", *columns])
            for part in ("train", "test")
        )
        users, items = (pd.read_csv(path, dtype={"zip": str}) for path in paths)
        merged = [rows.merge(users, how="left").merge(items, how="left") for rows in (train, test)]
        cases = [
            (train, test, settings | {"join": paths}),
            (*merged, settings),
            (train, test, settings | {"text": []}),
        ]
        cells = []
        for own_train, own_test, own_settings in cases:
            models = (DCNClassifier(random_state=s, **own_settings) for s in range(args.seeds))
            losses = [m.fit(own_train, label).evaluate(own_test)["log_loss"] for m in models]
            cells.append(", ".join(f"{loss:.4f}" for loss in losses))
        lines.append([f"`{name}`", *cells])
    return table(["Test log loss, by seed", "`--join`", "Joined by pandas", "No tables"], lines)


def write_items(path: Path, keys: int, rng: np.random.Generator) -> np.ndarray:
    """Write the table, and return each item's effect on the logit."""
    vectors = rng.standard_normal((keys, VECTOR_LENGTH), np.float32)
    category, price = rng.integers(200, size=keys), rng.lognormal(3, 1, keys).round(2)
    columns = {
        "item_id": np.arange(keys),
        "author_id": rng.integers(keys // 10, size=keys),
        "category": np.char.add("category-", category.astype(str)),
        "price": price,
        "picture": pa.FixedSizeListArray.from_arrays(vectors.ravel(), VECTOR_LENGTH),
    }
    pq.write_table(pa.table(columns), path, row_group_size=CHUNK)
    return 0.5 * np.sin(category) - 0.3 * (np.log(price) - 3) + 0.4 * vectors[:, 0]


def write_log(path: Path, rows: int, effects: np.ndarray, rng: np.random.Generator) -> None:
    names = ["click", "user_id", "item_id", "site_id"]
    with pq.ParquetWriter(path, pa.schema([(name, pa.int64()) for name in names])) as writer:
        for start in range(0, rows, CHUNK):
            size = min(CHUNK, rows - start)
            user, item, site = (rng.integers(n, size=size) for n in (100_000, len(effects), 20))
            logits = -2 + effects[item] + 0.5 * np.sin(user) + 0.3 * np.sin(site)
            clicks = (rng.random(size) < 1 / (1 + np.exp(-logits))).astype(np.int64)
            writer.write_table(pa.table([clicks, user, item, site], names=names))


def memory(args: argparse.Namespace) -> str:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        log, items, model, onnx = (
            Path(scratch, name) for name in ("log.parquet", "items.parquet", "model", "model.onnx")
        )
        write_log(log, args.rows, write_items(items, args.keys, rng), rng)
        flags = "--label", "click", "--join", items, "--out", model, "--scratch", scratch
        train, export = measure("train", log, *flags), measure("export", model, "--out", onnx)
        sizes = (sum(f.stat().st_size for f in files) for files in (model.iterdir(), [onnx]))
        lines = zip(("`train`", "`export`"), (train, export), sizes, strict=True)
        header = [f"{args.rows:,} rows, {args.keys:,} keys", "Time and peak memory", "It writes"]
        return table(header, [[name, cost, f"{size / 1e6:.0f} MB"] for name, cost, size in lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "memory"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--scratch", help="folder for the logs and the scratch files")
    args = parser.parse_args()
    print(cpu_name(), accuracy(args) if args.part == "accuracy" else memory(args), sep="\n\n")


if __name__ == "__main__":
    main()
