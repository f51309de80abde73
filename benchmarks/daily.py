"""The next day's log loss on a synthetic log with drift and new ads.

    python benchmarks/daily.py [--parts next-day updates month] [--seed 0]

`next-day` sets `--time` against CatBoost, and `updates` sets `--from` against training anew.
deepcross is timed as a whole command. `month` does the latter after 22 to 30 updates in a row.
"""

import argparse
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import drifting
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import cpu_name, run_deepcross, run_peer, table
from sklearn.metrics import log_loss

from deepcross import DCNClassifier

DAYS = 10
COMPARED_DAYS = (22, 24, 26, 28, 30)
FIRST = "--label", "label", "--time", "time"


def written(scratch: Path, rows: int, seed: int) -> list[Path]:
    """A file for each day, and one for the day after."""
    paths = [scratch / f"day-{day}.parquet" for day in range(DAYS + 1)]
    for path, day in zip(paths, drifting.days(rows, seed), strict=False):
        pq.write_table(day, path)
    return paths


def line(name: str, figures: dict[str, float], seconds: float) -> list[str]:
    return [name, f"{figures['log_loss']:.4f}", f"{figures['auc']:.4f}", f"{seconds:.1f} s"]


def trained(name: str, model: Path, test: Path, *args: object) -> list[str]:
    _, seconds = run_deepcross("train", *args, "--out", model)
    return line(name, json.loads(run_deepcross("evaluate", model, test, "--json")[0]), seconds)


def next_day(scratch: Path, seed: int) -> Iterator[list[str]]:
    *past, test = written(scratch, 20_000, seed)
    yield trained("`--time`", scratch / "model", test, *past, *FIRST)
    yield trained("No `--time`", scratch / "model", test, *past, "--label", "label")

    def for_catboost(paths: list[Path]) -> pa.Table:
        rows = pq.read_table(paths)
        rows = rows.append_column("hour", pc.hour(rows["time"]))
        return rows.set_column(1, "time", rows["time"].cast(pa.int64()))

    rows = for_catboost(past)
    pq.write_table(for_catboost([test]), scratch / "test.parquet")
    is_latest = np.arange(len(rows)) >= 0.9 * len(rows)
    splits = {"the latest": is_latest, "random": np.random.default_rng(0).permutation(is_latest)}
    for name, is_held in splits.items():
        pq.write_table(rows.filter(~is_held), scratch / "train.parquet")
        pq.write_table(rows.filter(is_held), scratch / "valid.parquet")
        numeric = "--numeric", "time", "hour", *drifting.NUMERIC
        peer = run_peer("classic", "classic.py", "catboost", scratch, *numeric)
        yield line(f"CatBoost, stopping on {name} rows", peer, peer["seconds"] + peer["start_up"])


def updates(scratch: Path, seed: int) -> Iterator[list[str]]:
    first, *middle, last, test = written(scratch, 200_000, seed)
    model = scratch / "daily"
    run_deepcross("train", first, *FIRST, "--out", model)
    for day in middle:
        run_deepcross("train", day, "--from", model, "--out", model)
    yield trained("The tenth day, with `--from`", model, test, last, "--from", model)
    yield trained("All ten days anew", scratch / "anew", test, first, *middle, last, *FIRST)


def month(seed: int) -> str:
    """The mean next-day log loss over some of the last days, and the range of their calibration."""
    days = [day.to_pandas() for day in itertools.islice(drifting.days(20_000, seed), 32)]

    def fit(log: pd.DataFrame, init_model: DCNClassifier | None = None) -> DCNClassifier:
        model = DCNClassifier(time="time", random_state=seed)
        return model.fit(log.drop(columns="label"), log["label"], init_model=init_model)

    def measure(model: DCNClassifier, day: pd.DataFrame) -> tuple[float, float]:
        scores = model.predict_proba(day)[:, 1]
        return log_loss(day["label"], scores), scores.sum() / day["label"].sum()

    model, updated, anew = fit(days[0]), [], []
    for number in range(1, 31):
        model = fit(days[number], model)
        if number in COMPARED_DAYS:
            updated.append(measure(model, days[number + 1]))
            anew.append(measure(fit(pd.concat(days[: number + 1])), days[number + 1]))
    rows = []
    for name, results in {"Updated daily": updated, "Trained anew": anew}.items():
        losses, ratios = np.transpose(results)
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        rows.append([name, f"{losses[-1]:.4f}", f"{losses.mean():.4f}", spread])
    return table(["Model", "Log loss after 30", "Mean log loss", "Calibration"], rows)


def main() -> None:
    parts = {"next-day": next_day, "updates": updates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=[*parts, "month"], choices=[*parts, "month"])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(cpu_name(), end="\n\n")
    for part in args.parts:
        if part == "month":
            print(month(args.seed), end="\n\n")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            rows = parts[part](Path(scratch), args.seed)
            print(table(["Model", "Log loss", "AUC", "Time"], rows), end="\n\n")


if __name__ == "__main__":
    main()
