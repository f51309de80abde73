"""RealMLP or TabM on one split, from pytabkit. Runs in the `tabkit` environment.

Prints one JSON line of test figures. Both have their published defaults, except that they stop on
log loss and not on accuracy, and RealMLP does not smooth its labels, which would raise its loss.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from figures import figures
from pytabkit import RealMLP_TD_Classifier, TabM_D_Classifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["realmlp", "tabm"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--numeric", nargs="*", default=[])
    args = parser.parse_args()

    frames = [pd.read_parquet(args.folder / f"{p}.parquet") for p in ("train", "valid", "test")]
    y, y_valid, y_test = (frame.pop("label").to_numpy() for frame in frames)
    x, x_valid, x_test = frames
    categorical = [name for name in x if name not in args.numeric]
    # Neither takes a missing number, so it becomes the median, and a flag says that it was missing.
    medians = x[args.numeric].median()
    incomplete = [name for name in args.numeric if x[name].isna().any()]
    for frame in frames:
        frame[categorical] = frame[categorical].fillna("").astype(str)
        for name in incomplete:
            frame[f"{name} missing"] = frame[name].isna().astype(float)
        frame[args.numeric] = frame[args.numeric].fillna(medians)

    common = {"device": "cpu", "random_state": 0, "val_metric_name": "cross_entropy"}
    if args.peer == "realmlp":
        model = RealMLP_TD_Classifier(**common, use_ls=False)
    else:
        model = TabM_D_Classifier(**common, num_emb_type="pwl" if args.numeric else "none")
    model.fit(x, y, x_valid, y_valid, cat_col_names=categorical)
    print(json.dumps(figures(y_test, model.predict_proba(x_test)[:, 1])))


if __name__ == "__main__":
    main()
