"""Store small models of the installed release, with their results, as test fixtures.

    python tests/model/stored/make.py tests/model/stored/version-N/cases

Run it for each format version, and never again once that version is released. The logs are
synthetic.
"""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd

import deepcross
from deepcross._data.synthetic import ad_log

TINY = {"embedding_size": 2, "rank": 2, "experts": 2, "hidden": [4], "members": 1, "epochs": 4}
LARGE = {"large_hidden": [4, 4], "hidden": [64, 32]}  # The small recipe's must be the default.
COLUMNS = ["click", "country", "interests", "ad_category", "price"]
# The flags of `train` in each case. "from" goes on from "time".
CASES = {
    "v1": "--cross v1",
    "v2": "--cross v2 --structure stacked",
    "low-rank": "--cross low-rank --structure cross-only",
    "mix": "--cross mix",
    "gated": "--cross gated",
    "plain": "--plain",
    "large": "--recipe large",
    "time": "--time time --weight weight --negative-rate 0.5",
    "from": "--negative-rate 0.5",
    "workers": "--workers 2",
    "history": "--time time --user country --item ad_category --delay 1h",
    "outputs": "--label click --target price --position weight",
    "tables": "--time time --join ads.csv --text slogan",
}
SERVED = "from"


def log(rows, seed):
    frame = ad_log(rows, seed).select(COLUMNS).to_pandas()
    start = pd.Timestamp("2024-03-04") + pd.Timedelta(days=4 * seed)
    times = pd.date_range(start, start + pd.Timedelta(days=4), rows).floor("min")
    titles = np.random.default_rng(seed).normal(size=(rows, 3)).round(2).tolist()
    return frame.assign(time=times.astype(str), weight=1 + np.arange(rows) % 3, title=titles)


def ads():
    """A side table with two versions of each row, of which the second starts among the new rows."""
    names = ["fashion", "travel", "games", "finance", "food", "cars", "sports"]
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"ad_category": names * 2, "time": ["2024-03-01"] * 7 + ["2024-03-14"] * 7}
    )
    return table.assign(
        brand=rng.choice(["acme", "orbit"], 14),
        budget=rng.random(14).round(2),
        slogan=[" ".join(rng.choice(["Été", "sale!", "NEW"], 2)) for _ in range(14)],
        logo=rng.normal(size=(14, 2)).round(2).tolist(),
    )


def run(*args):
    subprocess.run([sys.executable, "-m", "deepcross", *map(str, args)], check=True)


def replies(path, rows):
    """Each request to the server, with its reply."""
    objects = json.loads(rows[:5].to_json(orient="records"))
    tensors = [
        {"name": name, "datatype": "BYTES", "shape": [5], "data": [row[name] for row in objects]}
        for name in rows.columns.drop("title")
    ]
    titles = [row["title"] for row in objects]
    tensors.append({"name": "title", "datatype": "FP32", "shape": [5, 3], "data": titles})
    candidates = [{"ad_category": name} for name in ("food", "cars", "never seen")]
    requests = {
        "/predict": {"rows": objects},
        "/rank": {"context": objects[0], "candidates": candidates, "top": 2},
        "/v2/models/model/infer": {"inputs": tensors},
        "/v2/models/model": None,
        "/openapi.json": None,
    }
    command = [sys.executable, "-m", "deepcross", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            for route, body in requests.items():
                data = json.dumps(body).encode() if body else None
                with urllib.request.urlopen(address + route, data) as reply:
                    yield {"route": route, "request": body, "reply": json.load(reply)}
        finally:
            server.terminate()


def main(out):
    first, new = log(2000, seed=0), log(60, seed=2)
    first.to_csv("first.csv", index=False)
    log(1000, seed=1).to_csv("second.csv", index=False)
    ads().to_csv("ads.csv", index=False)
    settings = TINY | {"statistics": 2, "max_values": 40}
    scores = {}
    for case, flags in CASES.items():
        lines = (settings | LARGE if case == "large" else settings).items()
        Path("tiny.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in lines))
        start = ["first.csv", "--label", "click", "--config", "tiny.toml"]
        if case == "from":
            start = ["second.csv", "--from", out / "time"]
        run("train", *start, *flags.split(), "--out", out / case)
        scores[case] = deepcross.load(out / case).predict_proba(new)[:, 1]

    pd.concat([log(200, seed=1), new]).to_csv(out / "events.csv", index=False)
    with_history = deepcross.load(out / "history")
    scores["events"] = with_history.predict_proba(new, events=out / "events.csv")[:, 1]
    several = deepcross.load(out / "outputs").predict_outputs(new)
    scores["prediction_price"] = several["prediction_price"]

    for case in ("history", "outputs", "tables"):
        run("export", out / case, "--out", out / f"{case}.onnx")

    run("export", out / SERVED, "--out", out / "model.onnx")
    (out / "replies.json").write_text(json.dumps(list(replies(out / "model.onnx", new))) + "\n")

    estimator = deepcross.DCNClassifier(**settings | {"members": 2}, time="time", random_state=0)
    (out / "unfitted.pickle").write_bytes(pickle.dumps(estimator))
    estimator.fit(first.drop(columns="click"), first["click"].map({0: "no", 1: "yes"}))
    scores["pickle"] = estimator.predict_proba(new)[:, 1]
    (out / "fitted.pickle").write_bytes(pickle.dumps(estimator))
    new.to_csv(out / "rows.csv", index=False)
    pd.DataFrame(scores).to_csv(out / "scores.csv", index=False)


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    destination.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(destination)
