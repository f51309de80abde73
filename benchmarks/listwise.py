"""What the listwise term of the loss does to ranking, log loss and calibration.

    python benchmarks/listwise.py DATA [--seeds 2] [--weights 0 0.5] [--validate]

DATA/logs holds ebnerd and yandex, each with train.parquet and a later test.parquet. With
--validate, the last quarter of the training rows takes the place of the test rows.
"""

import argparse
from pathlib import Path

import history
import numpy as np
import pyarrow.parquet as pq
from harness import cpu_name, table

from deepcross import DCNClassifier

NEWS = history.TASKS["ebnerd"]
SETTINGS = {
    "ebnerd": {"time": NEWS.time, "group": NEWS.group, "user": "user_id", "item": [NEWS.item]},
    "yandex": {"group": "page_id", "position": "position"},
}
FIGURES = {"group_auc": "Group AUC", "log_loss": "Log loss", "calibration": "Calibration"}


def figures(folder: Path, weight: float, seed: int, *, validate: bool) -> list[float]:
    has_history = folder.name == "ebnerd"
    train, test = (
        history.read(folder, NEWS, part)
        if has_history
        else pq.read_table(folder / f"{part}.parquet")
        for part in ("train", "test")
    )
    if validate:
        train, test = train[: len(train) * 3 // 4], train[len(train) * 3 // 4 :]
    model = DCNClassifier(random_state=seed, listwise=weight, **SETTINGS[folder.name])
    found = model.fit(train, "click").evaluate(test, events=test if has_history else None)
    return [found[key] for key in FIGURES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--weights", type=float, nargs="+", default=[0, 0.5])
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    print(cpu_name(), table(["Log", "`listwise`", *FIGURES.values()], []), sep="\n\n")
    for name in SETTINGS:
        for weight in args.weights:
            folder = args.data / "logs" / name
            runs = [figures(folder, weight, s, validate=args.validate) for s in range(args.seeds)]
            cells = " | ".join(f"{x:.4f}" for x in np.mean(runs, axis=0))
            print(f"| `{name}` | {weight:g} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
