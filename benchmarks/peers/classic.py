"""CatBoost, LightGBM or logistic regression on one split. Runs in the `classic` environment.

Prints one JSON line: test AUC and log loss, the seconds from reading the files to a model, and
the seconds of start-up before that.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from figures import figures
from sklearn.metrics import log_loss

Scorer = Callable[[pd.DataFrame], np.ndarray]
PATIENCE, MAX_ROUNDS = 50, 3000
HUGE_LOG = 5_000_000  # Rows at which LightGBM would take hours at its usual learning rate.
DISCARDED_SECONDS: list[float] = []  # Of fits that only chose a setting, which are not timed.


def read(path: Path, numeric: list[str]) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    for name in frame.columns.difference([*numeric, "label"]):
        frame[name] = frame[name].fillna("").astype(str)
    return frame


def features(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns="label")


def catboost(
    train: pd.DataFrame, valid: pd.DataFrame, categorical: list[str], *, refit: bool = False
) -> Scorer:
    """With `refit`, it is trained again on both parts, for as many rounds as did best."""
    from catboost import CatBoostClassifier

    options = {"cat_features": categorical, "verbose": False, "allow_writing_files": False}
    model = CatBoostClassifier(**options, early_stopping_rounds=PATIENCE)
    model.fit(features(train), train.label, eval_set=(features(valid), valid.label))
    if refit:
        rounds, rate = model.tree_count_, model.learning_rate_
        model = CatBoostClassifier(**options, iterations=rounds, learning_rate=rate)
        both = pd.concat([train, valid])
        model.fit(features(both), both.label)
    return lambda frame: model.predict_proba(features(frame))[:, 1]


def lightgbm(train: pd.DataFrame, valid: pd.DataFrame, categorical: list[str]) -> Scorer:
    import lightgbm as lgb

    learning_rate = 0.05 if len(train) < HUGE_LOG else 0.2
    levels = {name: pd.Index(train[name].unique()) for name in categorical}

    def coded(frame: pd.DataFrame) -> pd.DataFrame:
        codes = {name: known.get_indexer(frame[name]) for name, known in levels.items()}
        return features(frame).assign(**codes)

    def fit(leaves: int) -> lgb.Booster:
        options = {"learning_rate": learning_rate, "num_leaves": leaves, "verbose": -1}
        return lgb.train(
            {"objective": "binary", **options},
            lgb.Dataset(coded(train), train.label, categorical_feature=categorical),
            num_boost_round=MAX_ROUNDS,
            valid_sets=[lgb.Dataset(coded(valid), valid.label, categorical_feature=categorical)],
            callbacks=[lgb.early_stopping(PATIENCE, verbose=False)],
        )

    start = time.perf_counter()
    model = fit(leaves=31)
    if model.best_iteration > MAX_ROUNDS - PATIENCE:  # It was still gaining, so it is too small.
        DISCARDED_SECONDS.append(time.perf_counter() - start)
        model = fit(leaves=255)
    return lambda frame: model.predict(coded(frame))


def logistic(train: pd.DataFrame, valid: pd.DataFrame, categorical: list[str]) -> Scorer:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import OneHotEncoder

    edges = {
        name: np.unique(np.nanquantile(train[name], np.linspace(0, 1, 21)))
        for name in features(train).columns.difference(categorical)
    }

    def binned(frame: pd.DataFrame) -> pd.DataFrame:
        bins = {
            name: np.where(frame[name].isna(), -1, np.searchsorted(cuts, frame[name]))
            for name, cuts in edges.items()
        }
        return features(frame).assign(**bins)

    encoder = OneHotEncoder(handle_unknown="ignore")
    x, x_valid = encoder.fit_transform(binned(train)), encoder.transform(binned(valid))
    fits = [
        LogisticRegression(C=c, max_iter=500).fit(x, train.label) for c in (0.03, 0.1, 0.3, 1, 3)
    ]
    model = min(fits, key=lambda fit: log_loss(valid.label, fit.predict_proba(x_valid)))
    return lambda frame: model.predict_proba(encoder.transform(binned(frame)))[:, 1]


def main() -> None:
    peers = {peer.__name__: peer for peer in (catboost, lightgbm, logistic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--numeric", nargs="*", default=[])
    parser.add_argument("--refit", action="store_true", help="for CatBoost on a log split by time")
    parser.add_argument("--scores", type=Path, help="a .npy file to write the test scores to")
    args = parser.parse_args()
    options = {"refit": True} if args.refit else {}

    start_up, start = time.process_time(), time.perf_counter()
    train, valid = (read(args.folder / f"{p}.parquet", args.numeric) for p in ("train", "valid"))
    categorical = [name for name in features(train) if name not in args.numeric]
    score = peers[args.peer](train, valid, categorical, **options)
    seconds = time.perf_counter() - start - sum(DISCARDED_SECONDS)

    test = read(args.folder / "test.parquet", args.numeric)
    scores = score(test)
    if args.scores:
        np.save(args.scores, scores)
    print(json.dumps(figures(test.label, scores) | {"seconds": seconds, "start_up": start_up}))


if __name__ == "__main__":
    main()
