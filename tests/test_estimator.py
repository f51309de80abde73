import json
import pickle
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import deepcross
from deepcross import DCNClassifier, DCNRegressor, DeepcrossError, load
from deepcross._cli import main
from deepcross._data.readers import frames
from deepcross._data.synthetic import ad_log
from deepcross._model import model as model_module
from deepcross._settings import Settings

SMALL = {"members": 1, "epochs": 3, "hidden": (8,), "statistics": 0, "threads": 1}
REGRESSOR = DCNRegressor(random_state=0, **SMALL | {"epochs": 8})
ADS = pd.DataFrame({"ad": ["shoes", "loans", "loans"] * 100})
SHOES = (ADS.ad == "shoes").to_numpy()
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "rows are held out and batched at random"
}


def small(**changes):
    return DCNClassifier(**SMALL | {"learning_rate": 0.02, "random_state": 0} | changes)


def command(capsys, *args):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, args)))
    output = capsys.readouterr()
    assert ending.value.code == 0, output.err
    return output.out


@pytest.fixture(scope="module")
def y():
    return ad_log(1500).to_pandas().click


@pytest.fixture(scope="module")
def X():
    return ad_log(1500).to_pandas().drop(columns="click")


@pytest.fixture(scope="module")
def fitted(X, y):
    return small(statistics=2).fit(X, y)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@parametrize_with_checks([small(), REGRESSOR], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_public_names():
    assert dir(deepcross) == [
        "DCNClassifier",
        "DCNRegressor",
        "DeepcrossError",
        "__version__",
        "inspect",
        "load",
        "predict_spark",
        "tune",
    ]
    assert not hasattr(deepcross, "Settings")


def test_every_documented_setting_is_a_parameter_with_that_default():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| `([^`]*)` \| \S", page, re.MULTILINE)
    documented = {name: json.loads(default) for name, default in rows if name != "seed"}
    parameters = json.loads(json.dumps(DCNClassifier().get_params()))
    assert parameters == documented | {"random_state": None}


def test_every_kind_of_frame_gives_the_same_model(fitted, X, y):
    for frame, labels in [(pl.from_pandas(X), pl.Series(y)), (pa.table(X), pa.chunked_array([y]))]:
        scores = small(statistics=2).fit(frame, labels).predict_proba(frame)
        np.testing.assert_array_equal(scores, fitted.predict_proba(X))


def test_frames_match_by_name_and_arrays_by_position(fitted, X):
    expected = fitted.predict_proba(X)
    unnamed = X.set_axis(range(X.shape[1]), axis=1)
    for same in (X.iloc[:, ::-1].assign(extra=1), X.to_numpy(), X.to_numpy().tolist(), unnamed):
        np.testing.assert_array_equal(fitted.predict_proba(same), expected)
    assert list(fitted.feature_names_in_) == list(X)
    with pytest.raises(DeepcrossError, match='no column "site"'):
        fitted.predict_proba(X.rename(columns={"site": "place"}))
    with pytest.raises(DeepcrossError, match="X has 10 features"):
        fitted.predict_proba(X.to_numpy()[:, 1:])


def test_a_refit_on_an_array_forgets_the_names():
    model = small().fit(ADS, SHOES).fit(ADS.to_numpy(), SHOES)
    assert not hasattr(model, "feature_names_in_")
    np.testing.assert_array_equal(model.predict(ADS), SHOES)


def test_labels_follow_their_rows_across_batches(monkeypatch):
    monkeypatch.setattr(frames, "batch_rows", lambda columns: 7)
    assert small().fit(ADS, SHOES).validation_["auc"] == 1


def test_given_validation_rows_are_used(X, y):
    held = X[1000:].iloc[:, ::-1]
    model = small().fit(X[:1000], y[:1000], X_val=held, y_val=y[1000:])
    assert model.validation_["rows"] == 500
    auc = roc_auc_score(y[1000:], model.predict_proba(held)[:, 1])
    assert model.validation_["auc"] == pytest.approx(auc)


def test_roles_can_be_given_and_a_copy_of_y_is_left_out(X, y, caplog):
    model = small(categorical=["view_count"], ignore=["site"]).fit(X.assign(click=y), y)
    roles = [model.roles_[name] for name in ("view_count", "site", "price", "click")]
    assert roles == ["categorical", "ignored", "numeric", "label"]
    assert model.predict_proba(X).shape == (len(X), 2)
    assert 'leaving out X\'s column "click"' in caplog.text


def test_only_a_given_random_state_repeats():
    def score(state):
        return small(random_state=state).fit(ADS, SHOES).predict_proba(ADS)[0, 1]

    assert score(1) == score(1) != score(2)
    assert score(None) != score(None)


@pytest.mark.parametrize(
    ("skip", "click", "positive"),
    [
        ("no", "yes", ()),
        ("no", "Yes", ()),  # The click sorts first.
        ("a", "b", ()),
        ("skip", "click", ("click",)),
        (False, True, ()),
        (-1, 0, ()),
        (1.0, 2.0, ()),
    ],
)
def test_any_two_classes_reach_the_command_line(tmp_path, capsys, skip, click, positive):
    y = pd.Series(np.where(SHOES, click, skip), name="outcome")
    small(positive=positive).fit(ADS, y).save(tmp_path / "model")
    model = load(str(tmp_path / "model"))
    assert repr(model.classes_.tolist()) == repr(sorted([skip, click]))
    assert model.predict(ADS).tolist() == y.tolist()

    log, scores = tmp_path / "log.csv", tmp_path / "scores.csv"
    ADS.join(y).to_csv(log, index=False)
    assert json.loads(command(capsys, "evaluate", tmp_path / "model", log, "--json"))["auc"] == 1
    command(capsys, "predict", tmp_path / "model", log, "--out", scores)
    np.testing.assert_array_equal(pd.read_csv(scores).probability > 0.5, SHOES)


def test_both_doors_lead_to_the_same_model(fitted, X, y, tmp_path, capsys):
    log, config, folder = tmp_path / "log.csv", tmp_path / "small.toml", tmp_path / "model"
    X.join(y).to_csv(log, index=False)
    config.write_text(Settings(**SMALL | {"learning_rate": 0.02, "statistics": 2}).to_toml())
    command(capsys, "train", log, "--label", "click", "--out", folder, "--config", config)
    assert load(folder).get_params() == fitted.get_params()
    np.testing.assert_array_equal(load(folder).predict_proba(X), fitted.predict_proba(X))


def test_a_pickle_keeps_the_scores_and_names_no_private_class(fitted, X):
    pickled = pickle.dumps(fitted)
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(X), fitted.predict_proba(X))
    assert re.findall(rb"deepcross\.[\w.]+", pickled) == [b"deepcross._estimator"]


def test_pipelines_and_model_selection():
    X = ADS.assign(noise=np.arange(len(ADS)) % 7)
    only_ad = make_column_transformer(("passthrough", ["ad"]))
    scores = cross_val_score(make_pipeline(only_ad, small()), X, SHOES, cv=2, scoring="roc_auc")
    assert scores.tolist() == [1, 1]
    grid = GridSearchCV(small(), {"ignore": [["ad"], []]}, cv=2, scoring="neg_log_loss")
    assert grid.fit(X, SHOES).best_params_ == {"ignore": []}


@pytest.mark.parametrize(
    ("changes", "arguments", "words"),
    [
        ({}, {"y": np.zeros(300)}, "one class"),
        ({}, {"y": np.arange(300) % 3}, "3 classes"),
        ({}, {"y": SHOES[1:]}, "299 labels for 300 rows"),
        ({}, {"y": ["a", "b", None] * 100}, "missing labels"),
        ({}, {"y": [0, 1, np.nan] * 100}, "missing labels"),
        ({}, {"y": [Decimal(0), Decimal(1), Decimal("NaN")] * 100}, "missing labels"),
        ({}, {"y": [Decimal("0.5"), Decimal(1), Decimal(1)] * 100}, "two classes"),
        ({}, {"y": SHOES, "X_val": ADS}, "go together"),
        ({}, {"y": SHOES, "X_val": ADS, "y_val": np.full(300, 2)}, "y_val holds 2"),
        ({"positive": ["maybe"]}, {"y": SHOES}, "must match one of y's classes"),
        ({"cross": "v3"}, {"y": SHOES}, 'setting "cross"'),
    ],
)
def test_mistakes_are_explained(changes, arguments, words):
    with pytest.raises(DeepcrossError, match=words):
        small(**changes).fit(ADS, **arguments)


def test_columns_named_like_positions_are_still_matched_by_name():
    X = pd.DataFrame({"c1": ["a", "b"] * 20, "c2": ["x", "x", "y", "y"] * 10})
    model = DCNClassifier(members=1, epochs=1, random_state=0).fit(X, [0, 1] * 20)
    with pytest.raises(DeepcrossError, match='no column "c2"'):
        model.predict_proba(X.rename(columns={"c2": "other"}))


def test_decimal_labels_train_as_their_numbers():
    wanted = small().fit(ADS, SHOES.astype(int)).predict_proba(ADS)
    decimals = [Decimal("1.00") if clicked else Decimal("0E-9") for clicked in SHOES]
    for y in (decimals, pa.array(decimals), pl.Series(decimals)):
        model = small().fit(ADS, y)
        assert model.classes_.tolist() == [0, 1]
        np.testing.assert_array_equal(model.predict_proba(ADS), wanted)


def test_errors_and_warnings_advise_keywords(fitted, X, caplog):
    with pytest.raises(DeepcrossError, match=r'"--ignore" is named by \w+= and by \w+='):
        small(ignore=["--ignore"], numeric=["--ignore"]).fit(ADS.assign(**{"--ignore": 1}), SHOES)
    with pytest.raises(DeepcrossError, match="with ignore="):
        fitted.predict_proba(X.assign(site=[["a", "b"]] * len(X)))

    leaky = pd.concat([ADS] * 4), np.tile(SHOES, 4)
    notes = small(epochs=1).fit(*leaky).explain(*leaky).notes
    assert "ignore=" in caplog.text
    assert "ignore=" in " ".join(notes)


@pytest.mark.parametrize(("threads", "wanted"), [(1, 1), (3, 3), (64, 4), ("auto", 4)])
def test_scoring_obeys_threads_as_far_as_there_are_cores(fitted, X, monkeypatch, threads, wanted):
    counts, mean_outputs = set(), model_module.mean_outputs

    def counting(members, encoder, rows, pool):
        counts.add(pool.count)
        return mean_outputs(members, encoder, rows, pool)

    monkeypatch.setattr(model_module, "mean_outputs", counting)
    monkeypatch.setattr(model_module, "cores", lambda: 4)
    monkeypatch.setattr(fitted, "threads", threads)
    fitted.predict_proba(X[:5])
    assert counts == {wanted}
