"""A seeded property: a row's score is the same by file, frame, ONNX and server."""

import csv
import json
from datetime import datetime

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross._data import open_log
from deepcross._dialect import Dialect
from deepcross._export.file import export

WORDS = ["a", " a", "NA", "007", "1.0", "1", "True", "true", "é", "日本", 'x"y', "a,b", "a\nb"]
ROWS = st.fixed_dictionaries(
    {
        "ad": st.none() | st.sampled_from(WORDS) | st.integers(0, 2) | st.text("ab .01é"),
        "x": st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 9),
        "tags": st.none() | st.lists(st.sampled_from([*WORDS, ""]), max_size=4).map("|".join),
        "at": st.none() | st.datetimes(datetime(1970, 1, 1)).map(datetime.isoformat),
    }
)


@pytest.fixture(scope="module")
def shipped(train, serving, tmp_path_factory):
    """A model, its folder, its ONNX session and its server."""
    rng = np.random.default_rng(0)
    folder = tmp_path_factory.mktemp("shipped")
    log = pd.DataFrame({name: rng.choice(WORDS, 900) for name in ("ad", "tags")})
    log["x"] = rng.integers(0, 9, 900)
    log["at"] = pd.date_range("2024", periods=900, freq="h")
    log.insert(0, "y", log.ad.str.len() + log.tags.str.len() + log.x + log["at"].dt.hour > 19)
    model = train(log, multi=["tags"], numeric=["x"])
    export(model, folder / "model.onnx")
    with serving(folder / "model.onnx") as server:
        yield model, folder, onnxruntime.InferenceSession(folder / "model.onnx"), server


@settings(max_examples=40, derandomize=True, deadline=None)
@given(rows=st.lists(ROWS, min_size=1, max_size=5))
def test_every_route_gives_one_score(shipped, rows):
    model, folder, session, server = shipped

    def scores(source):
        log = open_log(source, Dialect(",", True))
        return np.concatenate([p[:, 0] for _, p in model.scores(log)])

    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    feed = {
        name: np.array(["" if row[name] is None else str(row[name]) for row in rows], object)
        for name in ("ad", "tags", "at")
    }
    feed["x"] = np.array([row["x"] for row in rows], float)

    wanted = pytest.approx(scores(pd.DataFrame(rows)), abs=1e-5)
    assert scores(folder / "rows.csv") == wanted
    assert scores(folder / "rows.jsonl") == wanted
    assert session.run(None, feed)[0] == wanted
    assert server.ask("/predict", {"rows": rows})[1]["probabilities"] == wanted


def test_the_server_does_not_guess_how_a_date_is_spelled(shipped):
    rows = [{"ad": "a", "x": 1, "tags": "a", "at": at} for at in ("03/04/2024", "25/04/2024")]
    status, reply = shipped[-1].ask("/predict", {"rows": rows})
    assert (status, reply["error"][:19]) == (400, 'column "at", row 0:')
