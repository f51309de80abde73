"""CatBoost's predictions of a number: stopped on the validation rows, then fitted with them too."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor

PATIENCE = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--numeric", nargs="*", default=[])
    args = parser.parse_args()
    parts = [pd.read_parquet(args.folder / f"{p}.parquet") for p in ("train", "valid", "test")]
    categorical = list(parts[0].columns.difference(["label", *args.numeric]))
    train, valid, test = (part.astype(dict.fromkeys(categorical, str)) for part in parts)
    options = {"cat_features": categorical, "verbose": False, "allow_writing_files": False}
    model = CatBoostRegressor(**options, early_stopping_rounds=PATIENCE)
    model.fit(
        train.drop(columns="label"),
        train.label,
        eval_set=(valid.drop(columns="label"), valid.label),
    )
    model = CatBoostRegressor(
        **options, iterations=model.tree_count_, learning_rate=model.learning_rate_
    )
    both = pd.concat([train, valid])
    model.fit(both.drop(columns="label"), both.label)
    np.save(args.out, model.predict(test.drop(columns="label")))
    print("{}")


if __name__ == "__main__":
    main()
