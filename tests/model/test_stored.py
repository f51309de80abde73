"""What users stored with a release keeps opening. Add to `stored`, and never rewrite it.

Each version's folder holds models that were trained on synthetic rows, with the results that the
release gave. `stored/make.py` writes a version's `cases`.
"""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepcross
from deepcross._export.file import export
from deepcross._model import folder, manifest, serialization
from deepcross._runtime import Scorer
from deepcross._settings import ROLE_SETTINGS, Recipe, Settings

STORED = Path(__file__).with_name("stored")
VERSIONS = [STORED / f"version-{n}" / "cases" for n in range(1, manifest.VERSION + 1)]
MODELS = sorted(path.parent for path in STORED.rglob("manifest.json"))


def name_of(path):
    return str(path.relative_to(STORED))


def results(path):
    """The new rows that lie beside a stored model, and the scores that the release gave them."""
    scores = pd.read_csv(path.with_name("scores.csv"))
    if "probability" in scores:
        return scores.drop(columns="probability"), scores["probability"].to_numpy()
    return pd.read_csv(path.with_name("rows.csv")), scores[path.name].to_numpy()


def onnx_scores(path, rows, output=0):
    def tensor(values, role):
        if role == "numeric":
            return values.to_numpy(float)
        if role == "vector":
            return np.float32([json.loads(text) for text in values])
        return values.fillna("").astype(str).to_numpy(object)

    scorer = Scorer(path)
    required = [entry for entry in scorer.inputs if not entry.table]
    return scorer.score({i.name: tensor(rows[i.column], i.role) for i in required})[output]


def key_paths(value, path=""):
    """Where a JSON value has keys, such as "/label/name". The items of a list share one path."""
    if isinstance(value, dict):
        return {p for key, item in value.items() for p in key_paths(item, f"{path}/{key}")}
    if isinstance(value, list | tuple):
        return {path, *(p for item in value for p in key_paths(item, path))}
    return {path}


def test_the_manifest_gains_or_loses_a_key_only_with_a_new_version():
    path = VERSIONS[-1] / "from"
    stored = json.loads((path / "manifest.json").read_text())
    del stored["files"], stored["checksum"]
    assert key_paths(serialization.serialize(folder.load(path)).manifest) == key_paths(stored)


@pytest.mark.parametrize("cases", VERSIONS, ids=name_of)
def test_no_stored_model_depends_on_todays_defaults(cases):
    upgraded = manifest.parse(json.loads((cases / "v1" / "manifest.json").read_text()))
    settings = {field.name for field in dataclasses.fields(Settings)}
    unused = Recipe.large.setting_names if upgraded.settings["recipe"] == "small" else []
    off = ["user", "item", "delay", "history_size", "join", "partitions", "since", "until"]
    assert settings - set(upgraded.settings) <= {*ROLE_SETTINGS, *unused, *off}


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_a_stored_model_gives_its_scores_also_when_saved_again_or_exported(path, tmp_path):
    rows, scores = results(path)
    wanted = pytest.approx(scores, abs=1e-6)
    model = deepcross.load(path)
    assert model.predict_proba(rows)[:, 1] == wanted
    model.save(tmp_path / "again")
    assert deepcross.load(tmp_path / "again").predict_proba(rows)[:, 1] == wanted
    export(folder.load(path), tmp_path / "model.onnx")
    assert onnx_scores(tmp_path / "model.onnx", rows) == wanted


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_an_update_of_a_stored_model_learns_what_changed(path):
    rows, _ = results(path)
    log = rows.sample(6000, replace=True, random_state=0)
    is_trending = (log["country"] == "US").to_numpy()
    clicks = np.random.default_rng(0).random(len(log)) < np.where(is_trending, 0.9, 0.1)

    def gap(model):
        scores = model.predict_proba(log)[:, 1]
        return scores[is_trending].mean() - scores[~is_trending].mean()

    updated = deepcross.DCNClassifier(random_state=0).fit(log, clicks.astype(int), init_model=path)
    least = 0.25 if path.name == "large" else 0.4  # A large network's update takes short steps.
    assert gap(deepcross.load(path)) < 0.2 < least < gap(updated)


def test_the_first_stored_onnx_file_gives_its_scores():
    rows, scores = results(STORED / "version-1" / "model")
    assert onnx_scores(STORED / "version-1" / "model.onnx", rows) == pytest.approx(scores, abs=1e-6)


@pytest.mark.parametrize("cases", VERSIONS[1:], ids=name_of)
def test_a_stored_onnx_file_keeps_its_tables(cases):
    rows, scores = results(cases / "tables")
    assert onnx_scores(cases / "tables.onnx", rows) == pytest.approx(scores, abs=1e-6)


@pytest.mark.parametrize("cases", VERSIONS[1:], ids=name_of)
def test_a_stored_target_gives_its_predictions(cases):
    rows, expected = results(cases / "prediction_price")
    found = deepcross.load(cases / "outputs").predict_outputs(rows)["prediction_price"]
    assert found == pytest.approx(expected, rel=1e-5)
    assert onnx_scores(cases / "outputs.onnx", rows, output=1) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("cases", VERSIONS, ids=name_of)
def test_the_server_answers_as_the_release_did(cases, serving):
    def rounded(reply):
        return json.loads(
            json.dumps(reply), parse_float=lambda x: pytest.approx(float(x), abs=1e-6)
        )

    with serving(cases / "model.onnx") as server:
        for exchange in json.loads((cases / "replies.json").read_text()):
            found = server.ask(exchange["route"], exchange["request"])
            assert found == (200, rounded(exchange["reply"]))


@pytest.mark.parametrize("cases", VERSIONS, ids=name_of)
def test_a_pickled_estimator_opens_whole(cases, tmp_path):
    rows, scores = results(cases / "pickle")
    model = pickle.loads((cases / "fitted.pickle").read_bytes())
    model.save(tmp_path / "model")
    for same in (model, pickle.loads(pickle.dumps(model)), deepcross.load(tmp_path / "model")):
        assert same.predict_proba(rows)[:, 1] == pytest.approx(scores, abs=1e-6)
        assert same.classes_.tolist() == ["no", "yes"]
        assert (same.history_, same.validation_) == (model.history_, model.validation_)
    labels = rows["click"].map({0: "no", 1: "yes"})
    updated = deepcross.DCNClassifier(random_state=0).fit(rows, labels, init_model=model)
    assert updated.roles_ == model.roles_


@pytest.mark.parametrize("cases", VERSIONS, ids=name_of)
def test_an_estimator_that_was_pickled_unfitted_can_be_fitted(cases):
    rows, _ = results(cases / "pickle")
    model = pickle.loads((cases / "unfitted.pickle").read_bytes())
    assert model.get_params()["hidden"] == [4]
    assert model.fit(rows, rows["click"]).roles_["time"] == "time"


@pytest.mark.parametrize("cases", VERSIONS[1:], ids=name_of)
def test_stored_counters_go_on_counting(cases, tmp_path, serving):
    rows, scores = results(cases / "events")
    wanted = pytest.approx(scores, abs=1e-6)
    assert results(cases / "history")[1] != wanted
    model = deepcross.load(cases / "history")
    assert model.predict_proba(rows, events=cases / "events.csv")[:, 1] == wanted
    shutil.copy(cases / "events.csv", tmp_path)
    request = {"rows": json.loads(rows.to_json(orient="records"))}
    with serving(cases / "history.onnx", "--events", tmp_path) as server:
        assert server.ask("/predict", request)[1]["probabilities"] == wanted
