"""Whether `explain` finds planted crosses, finds none where there are none, and how long it takes.

    python benchmarks/explain.py [DATA] [--seeds 20]

The logs are synthetic. With DATA, as for accuracy.py, it also times the report on `criteo`.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import cpu_name, run_deepcross, run_peer, table

from deepcross import DCNClassifier

TRAINING_ROWS, NEW_ROWS = 20_000, 10_000
CATEGORIES, NUMBERS = 15, 5
SINGLE_EFFECT, CROSS_EFFECT = 0.8, 0.4  # Standard deviations, in logits.

Pairs = set[frozenset[str]]


def planted_log(seed: int, crosses: int) -> tuple[pa.Table, np.ndarray, Pairs]:
    """Six columns have strong effects of their own, and five copy another in 70% of the rows."""
    rng, rows = np.random.default_rng(seed), TRAINING_ROWS + NEW_ROWS
    sizes = [*rng.integers(3, 13, CATEGORIES), *[4] * NUMBERS]
    hidden = rng.random((len(sizes), rows))
    for copy, source in rng.permutation(len(sizes))[:10].reshape(5, 2):
        hidden[copy] = np.where(rng.random(rows) < 0.7, hidden[source], hidden[copy])
    codes = (hidden * np.array(sizes)[:, None]).astype(int)

    def standard(effects: np.ndarray) -> np.ndarray:
        return (effects - effects.mean()) / effects.std()

    logits, pairs = np.full(rows, -1.0), []
    for rank, i in enumerate(rng.permutation(len(sizes))):
        logits += (
            standard(rng.normal(size=sizes[i]))[codes[i]] * SINGLE_EFFECT / (1 + 4 * (rank > 5))
        )
    while len(pairs) < crosses:
        a, b = rng.choice(len(sizes), 2, replace=False)
        if {a, b} not in pairs and np.corrcoef(hidden[a], hidden[b])[0, 1] < 0.3:
            effects = rng.normal(size=(sizes[a], sizes[b]))
            effects -= effects.mean(axis=0) + effects.mean(axis=1, keepdims=True)
            logits += CROSS_EFFECT * standard(effects)[codes[a], codes[b]]
            pairs.append({a, b})
    columns = [*(np.char.add("v", c.astype(str)) for c in codes[:CATEGORIES]), *hidden[CATEGORIES:]]
    labels = (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(int)
    names = [f"x{i}" for i in range(len(sizes))]
    return pa.table(columns, names), labels, {frozenset(names[i] for i in pair) for pair in pairs}


def explained(X: pa.Table, y: np.ndarray):
    model = DCNClassifier(random_state=0).fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
    return model.explain(X[TRAINING_ROWS:], y[TRAINING_ROWS:])


def top_three(seed: int, scratch: Path) -> list[bool]:
    X, y, planted = planted_log(seed, 3)
    found = explained(X, y)
    norms = found.block_norms
    pairs = itertools.combinations(norms, 2)
    by_norm = sorted(pairs, key=lambda pair: -norms[pair[0]][pair[1]] - norms[pair[1]][pair[0]])
    log = X.append_column("label", pa.array(y))[:TRAINING_ROWS]
    pq.write_table(log, scratch / "log.parquet")
    by_catboost = run_peer("classic", "catboost_pairs.py", scratch / "log.parquet")["pairs"]
    rankings = [cross["features"] for cross in found.crosses], by_norm, by_catboost
    return [set(map(frozenset, ranking[:3])) == planted for ranking in rankings]


def criteo_seconds(folder: Path, scratch: Path) -> float:
    model, valid = scratch / "model", ("--valid", folder / "valid.parquet")
    run_deepcross("train", folder / "train.parquet", *valid, "--label", "label", "--out", model)
    return run_deepcross("explain", model, folder / "test.parquet", "--out", scratch / "r.html")[1]


def seconds_by_columns(columns: int) -> float:
    """The time of `explain` and of one row's contributions, on half numbers and half categories."""
    rng, rows = np.random.default_rng(0), 10_000
    values = rng.integers(0, 10, (columns, rows))
    cells = [
        v + rng.random(rows) if i % 2 else np.char.add("v", v.astype(str))
        for i, v in enumerate(values)
    ]
    X = pa.table(cells, [f"x{i}" for i in range(columns)])
    y = rng.random(rows) < 0.2 + 0.04 * values[0] * (values[1] > 4)
    model = DCNClassifier(random_state=0, recipe="small", epochs=1, members=1)
    model.fit(X[: rows // 2], y[: rows // 2])
    start = time.perf_counter()
    model.explain(X[rows // 2 :], y[rows // 2 :]).contributions(X[:1])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hits = np.sum([top_three(seed, Path(scratch)) for seed in range(args.seeds)], axis=0)
        rankings = zip(["`explain`", "Block norms", "CatBoost's scores"], hits, strict=True)
        rows = [
            [f"{name}: the top 3 are the planted", f"{n} of {args.seeds}"] for name, n in rankings
        ]
        empty = [explained(*planted_log(100 + seed, 0)[:2]) for seed in range(args.seeds // 4)]
        none = sum(not any(cross["found"] for cross in found.crosses) for found in empty)
        rows.append(["No cross planted, and none found", f"{none} of {len(empty)}"])
        seconds = " and ".join(f"{seconds_by_columns(columns):.0f} s" for columns in (50, 500))
        rows.append(["One small network on 50 and on 500 columns", seconds])
        if args.data:
            seconds = criteo_seconds(args.data / "criteo", Path(scratch))
            rows.append(["The whole command on `criteo`, 741 pairs", f"{seconds:.0f} s"])
    print(cpu_name(), table(["Check", "Result"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
