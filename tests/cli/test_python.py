"""Python and the command line give the same results from the same files."""

import json
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepcross as package
from deepcross import DCNClassifier, DeepcrossError, load
from deepcross._training import checkpoint

SMALL = {"members": 1, "epochs": 2, "hidden": [16], "statistics": 2, "threads": 1}
LONG = {"epochs": 6, "patience": 99}
SEMICOLONS = {"delimiter": ";", "encoding": "utf-16-le"}


def small(**changes):
    return DCNClassifier(**SMALL | {"random_state": 0} | changes)


def manifest(name):
    return json.loads(Path(name, "manifest.json").read_text())


def printed(result):
    return json.loads(result.out)


@pytest.fixture
def model(here):
    return load("model")


@pytest.fixture
def new(here):
    return pd.read_csv("new.csv")


@pytest.mark.parametrize("data", [Path("clicks.csv"), ["cl*.csv"]])
def test_fit_on_a_path_is_train(here, data):
    small().fit(data, "click").save("fitted")
    assert manifest("fitted") == manifest("model")


def test_a_table_may_name_its_label_and_validation_rows_may_be_files(deepcross, new):
    deepcross("train clicks.csv --label click --valid new.csv --out valid --config small.toml")
    log = pd.read_csv("clicks.csv")
    for X, X_val in [("clicks.csv", "new.csv"), (log, new)]:
        scores = small().fit(X, "click", X_val=X_val).predict_proba(new)
        np.testing.assert_array_equal(scores, load("valid").predict_proba(new))


def test_an_update_needs_no_label_and_skips_known_files(deepcross, model, new):
    deepcross("train clicks.csv new.csv --from model --out next --config small.toml")
    small().fit(["clicks.csv", "new.csv"], init_model=model).save("fitted")
    assert manifest("fitted") == manifest("next")
    same = small().fit("clicks.csv", init_model="model")
    np.testing.assert_array_equal(same.predict_proba(new), model.predict_proba(new))


def test_scores_of_a_file_in_a_dialect_are_predicts(deepcross, model, new):
    new.to_csv("odd.csv", sep=";", encoding="utf-16-le", index=False)
    deepcross("predict model new.csv --out scores.parquet")
    scores = model.predict_proba("odd.csv", dialect=SEMICOLONS)[:, 1]
    np.testing.assert_allclose(scores, pd.read_parquet("scores.parquet").probability, rtol=1e-6)
    assert model.evaluate("odd.csv", dialect=SEMICOLONS) == model.evaluate("new.csv")
    with pytest.raises(DeepcrossError, match=r'dialect=\{"encoding": "utf-16"\}'):
        model.predict("odd.csv")


def test_evaluate_returns_the_commands_json_from_any_rows(deepcross, model, new):
    flags = "--by device --by price --group site --negative-rate 0.5"
    wanted = printed(deepcross(f"evaluate model new.csv {flags} --json"))
    renamed = new.rename(columns={"click": "clicked"})
    for data in [
        ("new.csv",),
        (new,),
        (new.drop(columns="click"), new.click),
        (renamed, "clicked"),
    ]:
        found = model.evaluate(*data, by=["device", "price"], group="site", negative_rate=0.5)
        assert repr(found) == repr(wanted)  # So it holds only plain types.
    assert type(pickle.loads(pickle.dumps(found))) is dict


def test_the_gate_is_the_commands(attempt, model, new):
    new.assign(logged=np.where(new.click, 0.9, 0.1)).to_csv("logged.csv", index=False)
    result = attempt("evaluate model logged.csv --against-column logged --calibration 0,inf --json")
    found = model.evaluate("logged.csv", against_column="logged", calibration=(0, np.inf))
    assert (result.code, found["failed"]) == (3, ["log_loss"])
    assert found == printed(result)
    wanted = printed(attempt("evaluate model new.csv --against model --json"))
    assert (
        model.evaluate("new.csv", against=model) == model.evaluate(new, against="model") == wanted
    )
    with pytest.raises(DeepcrossError, match=r"(?s)trained on clicks\.csv.*allow_seen="):
        model.evaluate("clicks.csv", against=model)


def test_evaluate_reads_a_label_of_another_name(deepcross, refused, new):
    wanted = printed(deepcross("evaluate model new.csv --json"))
    new.assign(Was_Clicked=new.click, click=1 - new.click).to_csv("other.csv", index=False)
    assert printed(deepcross("evaluate model other.csv --label 'was clicked' --json")) == wanted
    assert 'no column "clicked"' in refused("evaluate model new.csv --label clicked")
    assert "cannot be the label" in refused("evaluate model new.csv --label device")


def test_explain_on_a_path_is_the_commands(deepcross, model, new):
    new[:60].to_csv("few.csv", index=False)
    wanted = printed(deepcross("explain model few.csv --json"))
    explanation = model.explain("few.csv")
    assert {"row": 1} | explanation.contributions(new[:1])[0] == wanted.pop("contributions")
    assert json.loads(json.dumps(explanation.to_dict())) == wanted


def test_export_writes_the_commands_file(deepcross, model):
    deepcross("export model --out command.onnx --quantize")
    result = model.export("python.onnx", quantize=True)
    assert Path("python.onnx").read_bytes() == Path("command.onnx").read_bytes()
    assert result["bytes"] == Path("command.onnx").stat().st_size
    assert result["difference"] < 1e-5


def test_inspect_returns_the_commands_json(deepcross):
    wanted = printed(deepcross("inspect clicks.csv --label click --text site --json"))
    assert package.inspect("clicks.csv", "click", text=["site"]) == wanted
    assert {"name": "site", "role": "text", "reason": "named by --text"} in wanted["columns"]


def test_tune_returns_the_commands_model(deepcross):
    deepcross("tune clicks.csv --label click --out command --config small.toml --minutes 0")
    best = package.tune("clicks.csv", "click", minutes=0, out="python", random_state=0, **SMALL)
    assert manifest("python") == manifest("command")
    assert Path("python/tuned.toml").read_text() == Path("command/tuned.toml").read_text()
    assert best.get_params() == load("command").get_params()


def test_sample_weight_trains_as_a_column_of_weights_does(deepcross, new):
    log, rng = pd.read_csv("clicks.csv"), np.random.default_rng(0)
    weights, val_weights = rng.integers(0, 4, len(log)), rng.integers(1, 4, len(new))
    log.assign(w=weights).to_csv("weighted.csv", index=False)
    new.assign(w=val_weights).to_csv("valid.csv", index=False)
    line = "train weighted.csv --label click --weight w --config small.toml"
    deepcross(f"{line} --valid valid.csv --out weighted")
    X, X_val = log.drop(columns="click"), new.drop(columns="click")
    valid = {"X_val": X_val.to_numpy(), "y_val": new.click, "sample_weight_val": val_weights}
    model = small().fit(X, log.click, sample_weight=weights, **valid)
    np.testing.assert_array_equal(model.predict_proba(new), load("weighted").predict_proba(new))
    assert list(model.feature_names_in_) == list(X)

    model.save("fitted")
    assert "warning" not in deepcross("evaluate fitted new.csv").err
    deepcross("train valid.csv --from weighted --out next --config small.toml")
    model = small().fit(X_val.to_numpy(), new.click, sample_weight=val_weights, init_model=model)
    np.testing.assert_array_equal(model.predict_proba(new), load("next").predict_proba(new))


class Stopped(Exception):
    pass


@pytest.fixture
def stop(here, monkeypatch):
    """Starts a fit of six epochs, and stops it after three."""
    monkeypatch.setattr(checkpoint, "MIN_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "INTERVAL_FACTOR", 0)

    def stop_late(check):
        if check["epoch"] >= 3:
            raise Stopped

    def start(*data):
        with pytest.raises(Stopped):
            small(**LONG).fit(*data, checkpoint="out.checkpoint", callback=stop_late)

    return start


def test_a_stopped_fit_resumes_to_the_same_model_but_not_on_other_rows(stop, new):
    X, y, checks = new.drop(columns="click"), new.click, []
    stop(X, y)
    options = {"checkpoint": "out.checkpoint", "resume": True}
    with pytest.raises(DeepcrossError, match=r"(?s)have changed.*resume="):
        small(**LONG).fit(X.assign(price=X.price[::-1].to_numpy()), y, **options)
    again = pd.read_csv("new.csv")
    resumed = small(**LONG).fit(
        again.drop(columns="click"), again.click, callback=checks.append, **options
    )
    assert checks[0]["epoch"] > 2
    np.testing.assert_array_equal(
        resumed.predict_proba(X), small(**LONG).fit(X, y).predict_proba(X)
    )
    assert not Path("out.checkpoint").exists()


def test_the_command_resumes_a_stopped_fit(stop, deepcross):
    stop("new.csv", "click")
    Path("long.toml").write_text(Path("small.toml").read_text() + "patience = 99\n")
    line = "train new.csv --label click --config long.toml --epochs 6"
    assert "resuming" in deepcross(f"{line} --out out --resume").err
    small(**LONG).fit("new.csv", "click").save("whole")
    assert manifest("out") == manifest("whole")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, X: small().fit("new.csv"), "Give y the name of their column"),
        (lambda m, X: small().fit("new.csv", X.click), "Give y the name of their column"),
        (lambda m, X: small().fit("nwe.csv", "click"), 'Did you mean "new.csv"'),
        (lambda m, X: small().fit(X, "clik"), 'Did you mean "click"'),
        (lambda m, X: small().fit(X, "site", init_model=m), 'is "click", not'),
        (lambda m, X: small().fit(X, "click", resume=True), "checkpoint="),
        (lambda m, X: small().fit(X, "click", checkpoint="new.csv"), "another checkpoint="),
        (lambda m, X: small().fit("new.csv", "click", sample_weight=[1]), "with weight="),
        (lambda m, X: small().fit(X, "click", sample_weight=[1, 2]), "for 700 rows"),
        (lambda m, X: small().fit(X, "click", sample_weight=-X.click), r"row \d+ .* is -1"),
        (lambda m, X: small(weight="price").fit(X, "click", sample_weight=X.price), "Give one"),
        (lambda m, X: m.predict("new.csv", dialect={"delimeter": ";"}), '"delimiter"'),
        (lambda m, X: m.predict("new.csv", dialect={"header": "no"}), "True or False"),
        (lambda m, X: m.evaluate("new.csv", X.click), "Give y the name of their column"),
        (lambda m, X: m.evaluate(X, calibration=1.1), r"calibration=\[0.9,1.1\]"),
        (lambda m, X: m.evaluate(X, against=m, against_column="p"), "against= and against_column="),
        (lambda m, X: m.export("new.csv"), "Give path="),
        (lambda m, X: package.inspect(X, "click", txet=["site"]), 'Did you mean "text"'),
        (lambda m, X: package.tune(X, "click", minutes=-1), "minutes= must be"),
    ],
)
def test_mistakes_are_explained_in_pythons_words(model, new, call, words):
    with pytest.raises(DeepcrossError, match=words):
        call(model, new)


def test_the_version_is_the_projects_and_loads_no_heavy_library():
    code = "import deepcross, sys; print(deepcross.__version__, 'numpy' in sys.modules)"
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == [project["version"], "False"]
