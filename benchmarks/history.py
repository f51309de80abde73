"""What history gains on real logs, beside CatBoost with the same counters, and what it costs.

    python benchmarks/history.py DATA [--seeds 3] [--no-peer]

DATA/logs holds ebnerd and kuairand, each with train.parquet and a later test.parquet. The test rows
are their own events. Every model has the default delay of 5 minutes.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import cpu_name, run_peer, table
from intervals import lead
from peers.figures import figures
from scipy.stats import rankdata

from deepcross import DCNClassifier
from deepcross._data import open_log
from deepcross._features.history.history import History
from deepcross._features.history.spec import times_of
from deepcross._features.history.store import CounterStore


class Task(NamedTuple):
    label: str
    time: str
    item: str
    context: list[str]  # Beside user_id and the item.
    numeric: list[str]  # Those of the context that CatBoost is told are numbers.
    group: str = ""


_READERS = ["device_type", "is_sso_user", "gender", "postcode", "age", "is_subscriber"]
TASKS = {
    "ebnerd": Task("click", "impression_time", "article_id", _READERS, ["age"], "impression_id"),
    "kuairand": Task("is_click", "time_ms", "video_id", ["tab", "duration_ms"], ["duration_ms"]),
}


def read(folder: Path, task: Task, part: str) -> pa.Table:
    columns = [task.label, task.time, task.group, "user_id", task.item, *task.context]
    return pq.read_table(folder / f"{part}.parquet", columns=list(filter(None, columns)))


def fit(task: Task, train: pa.Table, seed: int, *, history: bool) -> tuple[DCNClassifier, float]:
    model = DCNClassifier(random_state=seed, time=task.time, group=task.group)
    if history:
        model.set_params(user="user_id", item=[task.item])
    start = time.perf_counter()
    model.fit(train.drop_columns(task.label), train[task.label].to_pandas())
    return model, time.perf_counter() - start


def group_auc(groups: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> float:
    """The AUC within each group that has both classes, weighted by its rows."""
    order = np.argsort(groups, kind="stable")
    aucs, sizes = [], []
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(groups[order]))):
        if 0 < (clicks := labels[rows].sum()) < len(rows):
            wins = rankdata(scores[rows]) @ labels[rows] - clicks * (clicks + 1) / 2
            aucs.append(wins / clicks / (len(rows) - clicks))
            sizes.append(len(rows))
    return float(np.average(aucs, weights=sizes))


def measured(task: Task, test: pa.Table, scores: np.ndarray) -> dict[str, Any]:
    labels = test[task.label].to_numpy().astype(float)
    found = figures(labels, scores) | {"calibration": scores.mean() / labels.mean()}
    if task.group:
        found["group_auc"] = group_auc(test[task.group].to_numpy(), labels, scores)
    return found


def counted(task: Task, model: DCNClassifier, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time in milliseconds. And its hour, its weekday and the model's measures of it."""
    spec = model._model.encoder.history.spec
    blocks, clocks = [], []
    for batch in open_log(rows).batches([*spec.columns, task.label]):
        blocks.append(spec.read_events(batch, batch.numbers(task.label), None))
        times = batch.times(spec.time, spec.time_form)
        clocks.append(np.column_stack([times.part("hour"), times.part("weekday")]))
    events = pa.concat_batches(blocks)
    measures = History(store=CounterStore.empty(spec)).with_events(events).measures(events)
    return times_of(events), np.hstack([np.vstack(clocks), measures])


def catboost_scores(
    task: Task, model: DCNClassifier, train: pa.Table, test: pa.Table
) -> np.ndarray:
    rows = pa.concat_tables([train, test])
    numbers = {f"n{i}": x for i, x in enumerate(counted(task, model, rows)[1].T)}
    columns = {name: rows[name] for name in ("user_id", task.item, *task.context)}
    whole = pa.table({"label": rows[task.label]} | columns | numbers)
    split = len(train) * 9 // 10  # The logs are in order of time.
    parts = {
        "train": whole[:split],
        "valid": whole[split : len(train)],
        "test": whole[len(train) :],
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, part in parts.items():
            pq.write_table(part, Path(scratch, f"{name}.parquet"))
        flags = "--refit", "--scores", (out := Path(scratch, "scores.npy")), "--numeric"
        run_peer("classic", "classic.py", "catboost", scratch, *flags, *task.numeric, *numbers)
        return np.load(out)


def compare(folder: Path, task: Task, seeds: int, *, with_peer: bool) -> str:
    train, test = (read(folder, task, part) for part in ("train", "test"))
    fit(task, train[:5000], 0, history=True)  # So that no timed run compiles kernels.
    runs: dict[str, list[dict[str, Any]]] = {}
    ratios = []
    for seed in range(seeds):
        plain, plain_seconds = fit(task, train, seed, history=False)
        model, seconds = fit(task, train, seed, history=True)
        ratios.append(seconds / plain_seconds)
        cases = {
            "With history": (model, test),
            "The same, with no events": (model, None),
            "The same, with events that stop after 2% of the rows": (
                model,
                test[: len(test) // 50],
            ),
            "Trained without history": (plain, None),
        }
        for name, (scorer, events) in cases.items():
            scores = scorer.predict_proba(test, events=events)[:, 1]
            runs.setdefault(name, []).append(measured(task, test, scores))
    if with_peer:
        scores = catboost_scores(task, model, train, test)
        runs["CatBoost, with the same counters"] = [measured(task, test, scores)]
    means = {
        name: {key: np.mean([run[key] for run in own], axis=0) for key in own[0]}
        for name, own in runs.items()
    }
    lines = [
        [
            name,
            f"{found['log_loss']:.4f}",
            f"{found['group_auc']:.4f}" if task.group else "",
            f"{found['calibration']:.2f}",
            lead(means["With history"], found) if name != "With history" else "",
        ]
        for name, found in means.items()
    ]
    header = [f"`{folder.name}`", "Log loss", "Group AUC", "Calibration", "Lead of the first"]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"{table(header, lines)}\n\nTraining takes {median(ratios):.2f}× as long ({spread})."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--logs", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    print(cpu_name())
    for name in args.logs:
        folder = args.data / "logs" / name
        print(
            "",
            compare(folder, TASKS[name], args.seeds, with_peer=not args.no_peer),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
