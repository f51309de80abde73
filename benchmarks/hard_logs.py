"""Logs with heavy weights, rare clicks or copies, against a logistic regression.

    python benchmarks/hard_logs.py [--cases NAME ...] [--seeds 3] [--crosses]

The logs are synthetic. Their truth is linear, which favours the regression, unless --crosses adds a
cross of two columns. A figure is the excess of the expected test log loss over the truth's.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import cpu_name, table
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from deepcross import DCNClassifier

SIZES = {"ad": 200, "site": 30, "country": 12, "device": 4}
NUMBERS = ["price", "age"]
PENALTIES = [0.003, 0.01, 0.03, 0.1, 0.3, 1]  # Scikit-learn's C.


class World:
    """One set of true effects, from which any number of rows can be drawn."""

    def __init__(self, seed: int, *, crosses: bool) -> None:
        self.rng = np.random.default_rng(seed)
        self._effects = {name: self.rng.normal(0, 0.4, size) for name, size in SIZES.items()}
        self._cross = self.rng.normal(0, 0.8 * crosses, (SIZES["country"], SIZES["device"]))

    def draw(self, rows: int, rate: float) -> tuple[pd.DataFrame, np.ndarray]:
        """Rows with the label `y`, and their true click rates, whose mean is about `rate`."""
        codes = {name: self.rng.integers(0, size, rows) for name, size in SIZES.items()}
        numbers = {name: self.rng.normal(size=rows).round(3) for name in NUMBERS}
        logits = sum(self._effects[name][code] for name, code in codes.items())
        logits += 0.4 * numbers["price"] + self._cross[codes["country"], codes["device"]]
        level = np.log(np.exp(self._cross).mean()) + 0.08
        level += sum(np.log(np.exp(effects).mean()) for effects in self._effects.values())
        rates = 1 / (1 + np.exp(level - np.log(rate / (1 - rate)) - logits))
        names = {name: np.char.add(name[0], code.astype(str)) for name, code in codes.items()}
        return pd.DataFrame(names | numbers | {"y": self.rng.random(rows) < rates}), rates


class Case(NamedTuple):
    rows: int
    rate: float
    rewrite: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] = lambda log, _: log


def lognormal(sigma: float) -> Any:
    return lambda log, rng: log.assign(w=rng.lognormal(0, sigma, len(log)))


CASES = {
    "plain": Case(20_000, 0.12),
    "small": Case(5000, 0.12),
    "thrice": Case(20_000, 0.12, lambda log, _: pd.concat([log] * 3)),
    "weights-sigma-2": Case(20_000, 0.12, lognormal(2)),
    "weights-sigma-3": Case(20_000, 0.12, lognormal(3)),
    "twenty-heavy": Case(20_000, 0.12, lambda log, _: log.assign(w=1 + 9999 * (log.index < 20))),
    "1-in-2000": Case(600_000, 5e-4),
    "1-in-10000": Case(600_000, 1e-4),
}


def regression(log: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """One-hot categories and standardised numbers, with the penalty chosen on three folds."""
    encoder = make_column_transformer(
        (OneHotEncoder(), list(SIZES)), (StandardScaler(), NUMBERS), sparse_threshold=1
    )
    log = log.drop_duplicates()
    if log["y"].mean() < 0.002:  # Further non-clicks would only cost time.
        share = 200 * log["y"].mean()
        log = log[log["y"] | (np.random.default_rng(0).random(len(log)) < share)]
        log = log.assign(scale=np.where(log["y"], 1, 1 / share))
    X, y = encoder.fit_transform(log).tocsr(), log["y"].to_numpy()
    w = np.ones(len(y)) * log.get("scale", 1) * (log["w"] / log["w"].mean() if "w" in log else 1)
    w = np.asarray(w)

    def fitted(C: float, rows: Any) -> LogisticRegression:
        model = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-8)
        return model.fit(X[rows], y[rows], w[rows])

    def held_out_loss(C: float) -> float:
        return sum(
            log_loss(y[b], fitted(C, a).predict_proba(X[b]), sample_weight=w[b], normalize=False)
            for a, b in StratifiedKFold(3).split(X, y)
        )

    best = fitted(min(PENALTIES, key=held_out_loss), slice(None))
    return best.predict_proba(encoder.transform(test))[:, 1]


def excess(scores: np.ndarray, rates: np.ndarray) -> float:
    def loss(p: np.ndarray) -> float:
        return float(-np.mean(rates * np.log(p) + (1 - rates) * np.log1p(-p)))

    return loss(scores) / loss(rates) - 1


def measure(case: Case, seed: int, crosses: bool) -> list[float]:
    world = World(seed, crosses=crosses)
    log = case.rewrite(world.draw(case.rows, case.rate)[0], world.rng)
    test, rates = world.draw(20_000, case.rate)
    model = DCNClassifier(weight="w" if "w" in log else "", random_state=seed)
    scores = model.fit(log.drop(columns="y"), log["y"]).predict_proba(test)[:, 1]
    constant = np.full(len(test), rates.mean())
    return [excess(found, rates) for found in (scores, regression(log, test), constant)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--crosses", action="store_true")
    args = parser.parse_args()
    rows = []
    for name in args.cases:
        runs = np.array([measure(CASES[name], seed, args.crosses) for seed in range(args.seeds)])
        wins = np.count_nonzero(runs[:, 0] <= runs[:, 1])
        rows.append([name, *(f"{x:.2%}" for x in runs.mean(axis=0)), f"{wins} of {args.seeds}"])
    header = ["Log", "deepcross", "Logistic regression", "A constant", "deepcross ahead"]
    print(cpu_name(), table(header, rows), sep="\n\n")


if __name__ == "__main__":
    main()
