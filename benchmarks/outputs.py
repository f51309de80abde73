"""Several outputs in one model beside a model for each, a number beside CatBoost, and position.

    python benchmarks/outputs.py labels|target|position DATA [--seeds 1]

DATA/logs holds kuairand and yandex, each with train.parquet and a later test.parquet. `position`
also trains on a synthetic log, whose old ranker favoured ads at random.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import cpu_name, run_peer, table
from intervals import lead
from peers.figures import figures
from scipy.special import expit, logit

from deepcross import DCNClassifier, DCNRegressor

LABELS = ["is_click", "long_view", "is_like", "is_profile_enter", "is_comment", "is_follow"]
TARGET, TIME = "play_time_ms", "time_ms"
FEATURES = ["user_id", "video_id", "tab", "duration_ms", TIME]
ADS, SLOTS, PAGES = 60, 6, 30_000


def read(folder: Path, columns: list[str] | None = None) -> list[pd.DataFrame]:
    return [pd.read_parquet(folder / f"{p}.parquet", columns=columns) for p in ("train", "test")]


def mean_of(runs: list[dict]) -> dict:
    return {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}


def labels(data: Path, seeds: int) -> str:
    train, test = read(data / "logs" / "kuairand")
    seconds = {"one": 0.0, "six": 0.0}

    def fit(rows: pd.DataFrame, own: list[str], seed: int, clock: str) -> list[dict]:
        start = time.perf_counter()
        model = DCNClassifier(time=TIME, label=own[1:], random_state=seed)
        model.fit(rows[[*own, *FEATURES]], own[0])
        seconds[clock] += time.perf_counter() - start
        scores = model.predict_outputs(test).values()
        return [figures(test[name].to_numpy(), x) for name, x in zip(own, scores, strict=True)]

    fit(train[:5000], LABELS[:2], 0, "one")  # So that no timed run compiles kernels.
    seconds["one"] = 0
    joint = [fit(train, LABELS, seed, "one") for seed in range(seeds)]
    lines = []
    for number, name in enumerate(LABELS):
        one = mean_of([run[number] for run in joint])
        own = mean_of([fit(train, [name], seed, "six")[0] for seed in range(seeds)])
        losses = one["log_loss"], own["log_loss"]
        change = f"{losses[0] / losses[1] - 1:+.2%}"
        cells = [f"{test[name].mean():.2%}", *(f"{x:.5f}" for x in losses), change, lead(one, own)]
        lines.append([f"`{name}`", *cells])
    header = ["Label", "Rate", "One model", "Its own", "Change", "Lead of the one model"]
    ratio = seconds["one"] / seconds["six"]
    return f"{table(header, lines)}\n\nThe one model takes {ratio:.2f} of the time of the six."


def target(data: Path, seeds: int) -> str:
    train, test = read(data / "logs" / "kuairand", [TARGET, *FEATURES])
    models = (DCNRegressor(time=TIME, random_state=seed) for seed in range(seeds))
    runs = {"deepcross": [model.fit(train, TARGET).predict(test) for model in models]}
    with tempfile.TemporaryDirectory() as scratch:
        split = len(train) * 9 // 10  # The log is in order of time.
        for name, part in {"train": train[:split], "valid": train[split:], "test": test}.items():
            part.rename(columns={TARGET: "label"}).to_parquet(Path(scratch, f"{name}.parquet"))
        out, numeric = Path(scratch, "scores.npy"), ["duration_ms", TIME]
        run_peer("classic", "regression.py", scratch, out, "--numeric", *numeric)
        runs["CatBoost"] = [np.load(out)]
    true = test[TARGET].to_numpy(float)
    squares = {name: np.square(np.array(own) - true).mean(axis=0) for name, own in runs.items()}
    lines = [
        [name, f"{np.sqrt(squares[name].mean()):,.0f}", f"{np.mean(own) / true.mean():.3f}"]
        for name, own in runs.items()
    ]
    blocks = {
        name: {"block_losses": [part.mean() / true.var() for part in np.array_split(own, 50)]}
        for name, own in squares.items()
    }
    return (
        f"{table([f'`{TARGET}`', 'RMSE', 'Predicted mean over observed'], lines)}\n\n"
        f"Our lead in the share of the variance explained: {lead(*blocks.values())}"
    )


def biased_log(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Pages of random ads in the old ranker's noisy order, and each ad's true appeal."""
    appeal, favour = rng.normal(-1, 0.6, ADS), rng.normal(size=ADS)
    ads = np.argsort(rng.random((PAGES, ADS)), axis=1)[:, :SLOTS]
    ads = np.take_along_axis(ads, np.argsort(rng.normal(0, 0.6, ads.shape) - favour[ads]), axis=1)
    clicks = rng.random(ads.shape) < expit(appeal[ads] - 0.5 * np.arange(SLOTS))
    slots = np.tile(1 + np.arange(SLOTS), PAGES)
    return pd.DataFrame({"click": clicks.ravel(), "ad_id": ads.ravel(), "slot": slots}), appeal


def position(data: Path, seeds: int) -> str:
    train, test = read(data / "logs" / "yandex")
    lines = []
    for flag in ("position", "categorical", "ignore"):
        correlations, losses = [], []
        for seed in range(seeds):
            log, appeal = biased_log(np.random.default_rng(seed))
            own = {flag: "slot" if flag == "position" else ["slot"]}
            model = DCNClassifier(random_state=seed, **own).fit(log, "click")
            scores = model.predict_proba(pd.DataFrame({"ad_id": range(ADS), "slot": 1}))[:, 1]
            correlations.append(np.corrcoef(logit(scores), appeal)[0, 1])
            own = {flag: "position" if flag == "position" else ["position"]}
            model = DCNClassifier(random_state=seed, group="page_id", **own).fit(train, "click")
            losses.append(model.evaluate(test, group="")["log_loss"])
        lines.append([f"`--{flag}`", f"{np.mean(correlations):.3f}", f"{np.mean(losses):.4f}"])
    return table(["The slot is", "Correlation with the appeal", "Log loss on `yandex`"], lines)


def main() -> None:
    parts = {"labels": labels, "target": target, "position": position}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    print(cpu_name(), parts[args.part](args.data, args.seeds), sep="\n\n")


if __name__ == "__main__":
    main()
