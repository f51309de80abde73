"""The small and the large recipe: which are trained, and that a model of both works everywhere."""

import dataclasses
import logging
import pickle

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from deepcross import DCNClassifier, DeepcrossError
from deepcross._export.file import export
from deepcross._model.model import ValidationResult
from deepcross._pipeline import training
from deepcross._runtime import Scorer
from deepcross._settings import Recipe, Settings
from deepcross._targets.target import ScoredRows
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.mixing import Mix
from deepcross._training.recipes import first_recipe, second_recipe

BOTH = {"recipe": "both", "large_hidden": (16, 16), "epochs": 4}


def waves(rows, seed, step_effect=1):
    """A label that depends on three numbers together, and on a code that looks like a fourth."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows))
    step = rng.integers(0, 20, rows)
    logits = 4 * np.sin(1.5 * (a + b + c)) + step_effect * (step % 2 * 2 - 1)
    b[rng.random(rows) < 0.02] = np.nan
    X = {"a": 1e6 + 50 * a, "b": b, "c": c, "step": step + 0.5, "site": rng.choice([*"xyz"], rows)}
    return pa.table(X), (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(int)


def labelled(rows, seed):
    X, y = waves(rows, seed)
    return X.add_column(0, "y", pa.array(y))


def recipes(model):
    return [str(member.recipe) for member in model._model.members]


@pytest.fixture(scope="module")
def default():
    X_val, y_val = waves(2000, 7)  # On fewer, whether both recipes are kept turns on rounding.
    return DCNClassifier(random_state=0, threads=1).fit(*waves(2500, 0), X_val=X_val, y_val=y_val)


def test_with_no_settings_both_recipes_beat_the_small_one_alone(default):
    small = DCNClassifier(random_state=0, threads=1, recipe="small", members=1).fit(*waves(2500, 0))
    X, y = waves(5000, 1)
    assert recipes(default) == ["large"] * 4 + ["small"] * 2
    assert log_loss(y, default.predict_proba(X)) < 0.97 * log_loss(y, small.predict_proba(X))


def test_the_history_counts_epochs_through_and_ends_at_the_model(default):
    epochs = [check["epoch"] for check in default.history_]
    assert epochs == sorted(set(epochs))
    best = min(check["log_loss"] for check in default.history_)
    assert best == pytest.approx(default.validation_["log_loss"], rel=2e-3)


@pytest.mark.parametrize("int8", [False, True])
def test_both_recipes_survive_a_pickle_and_an_export(default, tmp_path, int8):
    X, _ = waves(200, 2)
    X = X.set_column(0, "a", pa.array([np.inf, -1e30, np.nan, *X["a"].to_pylist()[3:]]))
    scores = default.predict_proba(X)[:, 1]
    assert np.array_equal(pickle.loads(pickle.dumps(default)).predict_proba(X)[:, 1], scores)
    export(default._model, tmp_path / "model.onnx", int8=int8)
    found, _ = Scorer(tmp_path / "model.onnx").score({n: X[n].to_numpy() for n in X.column_names})
    assert found == pytest.approx(scores, abs=0.02 if int8 else 1e-5)


def test_an_update_trains_every_member_and_keeps_its_weight(default):
    X_val, y_val = waves(2000, 7, step_effect=-1)
    updated = DCNClassifier(random_state=0)
    updated.fit(*waves(2500, 3, step_effect=-1), X_val=X_val, y_val=y_val, init_model=default)
    pairs = list(zip(default._model.members, updated._model.members, strict=True))
    assert all((old.recipe, old.weight) == (new.recipe, new.weight) for old, new in pairs)
    assert not any(old.network.head.weight.equal(new.network.head.weight) for old, new in pairs)
    X, y = waves(5000, 1, step_effect=-1)
    assert log_loss(y, updated.predict_proba(X)) < 0.97 * log_loss(y, default.predict_proba(X))


def test_an_update_warns_of_a_setting_that_none_of_its_members_has(caplog):
    model = DCNClassifier(large_hidden=[4], members=1, epochs=1).fit(*waves(300, 0))
    DCNClassifier(learning_rate=0.5).fit(*waves(300, 1), init_model=model)
    assert 'setting "learning_rate" has no effect: the model has no small network' in caplog.text


def test_both_recipes_learn_from_the_latest_rows(train, caplog, monkeypatch):
    monkeypatch.setattr(Mix, "fit", lambda *_: Mix(share=0.5, first_factor=0.5, second_factor=0.5))
    caplog.set_level(logging.INFO, "deepcross")
    log = labelled(1500, 0).append_column("day", [np.arange(1500) // 100])
    model = train(log, **BOTH, time="day")
    assert "training the large recipe, since 4 of 5 columns hold numbers" in caplog.text
    assert "1 network, deep layers 16-16, dropout 0, batch size 64" in caplog.text
    assert "folded the validation rows" in caplog.text
    assert [member.recipe for member in model.members] == ["large", "small"]


@pytest.mark.parametrize("checks", [5, 45])
def test_a_job_resumes_within_either_recipe_to_the_same_model(
    job, score, tmp_path, monkeypatch, checks
):
    monkeypatch.setattr(Checkpoint, "is_due", True)
    monkeypatch.setattr(Checkpoint, "save", saving_until(checks))
    both, path = job(labelled(1000, 0), **BOTH), tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        training.train(both, checkpoint=Checkpoint(path, "job", resume=False))
    monkeypatch.undo()
    checkpoint = Checkpoint(path, "job", resume=True)
    assert bool(checkpoint.saved_progress()["earlier_history"]) == (checks > 32)
    resumed, whole = training.train(both, checkpoint=checkpoint), training.train(both)
    assert resumed.history == whole.history
    assert np.array_equal(score(resumed, labelled(50, 1)), score(whole, labelled(50, 1)))


def saving_until(count):
    save, numbers = Checkpoint.save, iter(range(1, count + 1))

    def saving(*arguments):
        save(*arguments)
        if next(numbers) == count:
            raise KeyboardInterrupt

    return saving


@pytest.mark.parametrize(
    ("numbers", "settings", "best_epoch", "wanted"),
    [
        (2, {}, 3, ["large", "small"]),
        (1, {}, 3, ["small"]),
        (0, {}, 30, ["small", "large"]),
        (2, {"epochs": 5, "members": 1}, 3, ["large", "small"]),
        (2, {"numbers": "log"}, 30, ["small"]),
        (0, {"recipe": "large", "large_dropout": 0.1, "statistics": 0}, 3, ["large"]),
        (2, {"hidden": [8]}, 30, ["small"]),
        (2, {"plain": True}, 30, ["small"]),
        (0, {"large_dropout": 0.1}, 3, ["large"]),
        (0, {"large_dropout": 0.1, "dropout": 0.1}, 3, ["small", "large"]),
        (0, {"recipe": "both", "members": 1}, 3, ["small", "large"]),
    ],
)
def test_the_columns_the_settings_and_the_first_run_choose(
    default, numbers, settings, best_epoch, wanted
):
    encoder = default._model.encoder
    number, category = encoder.features[0], encoder.features[-1]
    encoder = dataclasses.replace(encoder, features=[number] * numbers + [category] * 2)
    settings = Settings().updated(settings).in_effect()
    first = first_recipe(settings, encoder).recipe
    curve = [(best_epoch / 2, 0.42), (best_epoch, 0.4), (40, 0.5)]
    history = [ValidationResult(epoch, loss, None) for epoch, loss in curve]
    second = second_recipe(settings, first, history)
    assert [first, *([second.recipe] if second else [])] == list(map(Recipe, wanted))


def test_a_small_network_that_only_creeps_on_gets_no_large_one():
    history = [ValidationResult(epoch, 0.4 - epoch / 10_000, None) for epoch in range(1, 51)]
    assert second_recipe(Settings(), Recipe.small, history) is None


def test_a_setting_of_a_recipe_that_is_not_trained_is_refused():
    with pytest.raises(DeepcrossError, match='"hidden" is for the small recipe'):
        DCNClassifier(recipe="large", hidden=[8]).fit(*waves(100, 0))


@pytest.mark.parametrize(
    ("first_noise", "second_noise", "share"),
    [(1, 1, 0.5), (0, 3, 0), (3, 0, 1), (0.01, 0.01, None)],
)
def test_the_mix_follows_each_ensembles_noise(job, first_noise, second_noise, share):
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, (50_000, 1))
    labels = (rng.random(truth.shape) < 1 / (1 + np.exp(-truth))).astype(float)
    first, second = (
        ScoredRows(truth + noise * rng.normal(size=truth.shape), labels, np.ones(len(truth)))
        for noise in (first_noise, second_noise)
    )
    with training.build_dataset(job(labelled(200, 0))) as dataset:
        found = Mix.fit(dataset, first, second).share
    assert found in (0, 1) if share is None else found == pytest.approx(share)
