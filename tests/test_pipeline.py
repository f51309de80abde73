"""From a table to scores, on the inputs that break other tools."""

import dataclasses
import logging

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import open_log
from deepcross._data.synthetic import ad_log
from deepcross._errors import DeepcrossError
from deepcross._evaluation import evaluate
from deepcross._settings import Settings

LOG, NEW = ad_log(3000), ad_log(600, seed=1)
Y = [1, 0] * 100


@pytest.fixture(scope="module")
def model(train):
    return train(LOG)


def xor_auc(train, **network):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 1200))
    table = {"y": a ^ b, "user": a, "ad": b}
    return train(table, statistics=0, learning_rate=0.02, **network).validation.auc


@pytest.mark.parametrize("structure", ["parallel", "stacked", "cross-only"])
@pytest.mark.parametrize("cross", ["v1", "v2", "low-rank", "mix", "gated"])
def test_every_cross_layer_learns_a_cross_with_no_mlp_or_statistics(train, cross, structure):
    assert xor_auc(train, cross=cross, structure=structure, hidden=()) > 0.99


def test_without_cross_layers_only_an_mlp_learns_a_cross(train):
    assert xor_auc(train, structure="deep-only", hidden=()) < 0.85
    assert xor_auc(train, structure="deep-only") > 0.99


def test_an_unseen_value_is_scored_by_a_trained_row_and_reported(train, score, caplog):
    model = train({"y": [1, 0, 0, 0] * 200, "ad": [*"abbb"] * 200}, epochs=20)
    with caplog.at_level(logging.INFO, "deepcross"):
        a, b, c, _ = score(model, {"ad": [*"abcc"]})
    assert b < c < a
    assert "ad 50%" in caplog.text


@pytest.mark.parametrize(
    "pair",
    [(3, 9000000001), (2**24, 2**24 + 1), (2**53, 2**53 + 1), ("1" * 20, "1" * 19 + "2")],
)
def test_neighbouring_ids_stay_apart(train, score, pair):
    model = train({"y": [*Y, 0], "user": [*pair * 100, None]}, epochs=20)
    first, second = score(model, {"user": list(pair)})
    assert first > 0.8 > 0.2 > second


def test_a_value_scores_the_same_in_every_spelling(train, score):
    model = train({"y": Y, "ad": [1, 2] * 100})
    scores = [score(model, {"ad": values})[0] for values in ([1, 2], [1.0, None], ["1", "x"])]
    assert scores[0] == scores[1] == scores[2] != score(model, {"ad": [7]})[0]


@pytest.mark.parametrize("numbers", ["quantiles", "log"])
def test_numbers_of_any_scale_do_not_drown_a_category(train, numbers):
    pick = np.random.default_rng(0).choice
    x = {"x": pick([0.001, 0.04], 200), "x2": pick([576, 1.6e18], 200)}
    x["x3"] = pick([-3, -1, 0, 1e30, np.inf, -np.inf, np.nan], 200)
    table = {"y": Y, "ad": ["a", "b"] * 100, **x}
    model = train(table, numeric=list(x), numbers=numbers, cross_layers=6, epochs=20)
    assert model.validation.auc == 1


@pytest.mark.parametrize(
    ("role", "seen", "new"),
    [
        # Read as a category, every new value but the first pair's would be unknown.
        ("categorical", ["a", "b"], ["a", "b"]),
        ("numeric", [0.5, 2.5], [0.7, 2.2]),
        ("multi", ["comedy|crime", "crime"], ["crime|comedy", "crime|crime"]),
        ("multi", [["comedy", "crime"], []], [["comedy"], []]),
        ("vector", [[0.5, -1.5], [-0.5, 1.5]], [[0.4, -1.2], [-0.6, 1.1]]),
        (
            "time",
            ["2024-03-04 09:00", "2024-03-04 21:00"],
            ["2024-03-11 09:30", "2024-03-11 21:05"],
        ),
    ],
)
def test_one_column_of_any_role_is_enough(train, score, role, seen, new):
    model = train({"y": Y, "x": seen * 100}, epochs=20)
    assert model.columns[1].role == role
    click, no_click = score(model, {"x": new})
    assert click > no_click


def test_a_constant_number_scores_other_values(train, score):
    model = train({"y": Y, "x": [7] * 200, "ad": ["a", "b"] * 100}, numeric=["x"])
    assert np.isfinite(score(model, {"x": [8], "ad": ["a"]})).all()


@pytest.mark.parametrize("cross", ["v2", "gated"])
@pytest.mark.parametrize("rows", [4, 9, 11])
def test_a_few_rows_train(train, score, rows, cross):
    table = {"y": Y[:rows], "ad": ["a", "b", "c", "a"][:rows] + ["b"] * (rows - 4)}
    assert np.isfinite(score(train(table, batch_size=4, cross=cross), table)).all()


def test_a_unique_id_with_random_labels_stays_near_the_base_rate(train, score):
    y = np.random.default_rng(0).integers(0, 2, 200)
    table = {"y": y, "user": [f"u{n}" for n in range(200)]}
    scores = score(train(table, categorical=["user"], epochs=50), table)
    assert np.abs(scores - y.mean()).max() < 0.15


def test_divergence_stops_training(train):
    with pytest.raises(DeepcrossError, match="diverged"):
        train(LOG, learning_rate=1e6, cross_layers=6)


def test_a_score_does_not_depend_on_its_batch_mates(model, score):
    together = score(model, NEW)
    assert together.shape == (600,)
    assert score(model, NEW[513:514]).tolist() == [together[513]]
    assert np.array_equal(score(model, NEW[:257]), together[:257])


def test_a_score_does_not_depend_on_the_threads(model, score, monkeypatch):
    whole = score(model, NEW)
    monkeypatch.setattr("deepcross._threads.cores", lambda: 3)
    monkeypatch.setattr("deepcross._model.member.MIN_THREAD_ROWS", 100)
    assert np.array_equal(score(model, NEW), whole)


def test_the_best_state_is_kept_and_training_stops_early(train):
    model = train(LOG, epochs=200, patience=15, precision="float32")
    best = min(model.history, key=lambda check: check.log_loss)
    assert best.epoch < model.history[-1].epoch < 200
    assert model.validation.log_loss == pytest.approx(best.log_loss)


def test_scores_are_calibrated_on_new_rows(train):
    figures = evaluate(train(ad_log(20_000)), open_log(ad_log(20_000, seed=1))).first.metrics
    assert figures.calibration == pytest.approx(1, abs=0.06)
    assert figures.auc > 0.72


def test_the_papers_embedding_sizes(train):
    table = pa.table({"y": Y * 3, "ad": [f"a{n % 79}" for n in range(600)]})
    [field] = train(table, embedding_size="paper").encoder.fields.values()
    assert field.size == 18  # 6 · 81^(1/4), give or take the unknown row.


CHANGES = {
    "positive": ["0"],
    "features": ["price", "site"],
    "list_separator": "-",
    "group": "user_id",
    "impressions": "shown",
    "categorical": ["view_count"],
    "numeric": ["ad_id"],
    "multi": ["site"],
    "vector": ["price"],
    "ignore": ["price"],
    "time": "view_count",
    "weight": "view_count",
    "negative_rate": 0.5,
    "half_life": 0.5,
    "plain": True,
    "embedding_size": 4,
    "numbers": "log",
    "min_count": 9,
    "max_values": 5,
    "statistics": 0,
    "recipe": "large",
    "cross": "v2",
    "structure": "stacked",
    "cross_layers": 1,
    "rank": 3,
    "experts": 2,
    "hidden": [8],
    "dropout": 0.05,
    "batch_norm": False,
    "members": 2,
    "epochs": 1,
    "patience": 1,
    "batch_size": 50,
    "learning_rate": 0.01,
    "weight_decay": 1.0,
    "embedding_learning_rate": 0.01,
    "embedding_l2": 0.0,
    "averaging": False,
    "valid_fraction": 0.3,
    "large_hidden": [4],
    "large_dropout": 0.05,
    "large_learning_rate": 0.01,
    "large_weight_decay": 1.0,
    "precision": "bfloat16",
    "seed": 2,
}
LARGE = {"recipe": "large", "hidden": Settings.hidden, "large_hidden": [8]}
NEEDS = {
    **{name: LARGE for name in CHANGES if name.startswith("large_")},
    "recipe": {"recipe": "small", "hidden": Settings.hidden, "epochs": 1},
    "half_life": {"time": "view_count"},
    "experts": {"cross": "mix"},
    "list_separator": {"multi": ["age_group"]},
    "patience": {"epochs": 50},
}


def test_every_setting_that_shapes_a_model_is_listed():
    names = {field.name for field in dataclasses.fields(Settings)}
    tested_elsewhere = {"user", "item", "delay", "history_size", "text", "join"}
    tested_elsewhere |= {"partitions", "since", "until", "label", "target", "position", "listwise"}
    assert names - {*CHANGES, *tested_elsewhere} == {"allow_seen", "device", "threads", "scratch"}


@pytest.fixture(scope="module")
def train_once(train):
    log, models = LOG.append_column("shown", [[2] * len(LOG)]), {}  # A constant, unless named.

    def model(settings):
        if repr(settings) not in models:
            models[repr(settings)] = train(log, **settings)
        return models[repr(settings)]

    return model


@pytest.mark.parametrize("name", CHANGES)
def test_each_setting_changes_something(train_once, score, name):
    base = {"precision": "float32"} | NEEDS.get(name, {})
    one, other = train_once(base), train_once(base | {name: CHANGES[name]})
    assert one.history != other.history
    assert name == "patience" or not np.array_equal(score(one, NEW), score(other, NEW))


def test_a_mostly_zero_number_keeps_its_magnitude(train, score):
    rng = np.random.default_rng(0)
    spend = np.exp(rng.normal(0, 4, 6000)) * (rng.random(6000) < 0.11)
    model = train({"y": rng.random(6000) < np.where(spend > 1, 0.9, 0.05), "spend": spend})
    low, high = score(model, {"spend": [0.01, 50]})
    assert low < 0.3 < 0.7 < high


def test_nothing_to_learn_from_is_refused(train):
    with pytest.raises(DeepcrossError, match="no feature column varies"):
        train({"y": Y, "x": [7] * 200}, numeric=["x"], numbers="log")


def test_the_plain_model_has_no_additions(train):
    model = train(LOG, plain=True, members="auto", statistics="auto")
    assert (len(model.members), model.encoder.statistics) == (1, [])
    numbers = [feature for feature in model.encoder.features if feature.role == "numeric"]
    assert [(f.fields, f.dense_slot.size, f.logarithmic) for f in numbers] == [((), 1, True)] * 2


@pytest.mark.parametrize(
    ("hours", "parts"), [(3, []), (7 * 24, ["hour"]), (21 * 24, ["hour", "weekday"])]
)
def test_a_part_of_the_time_has_statistics_only_once_it_has_come_round(train, hours, parts):
    seconds = np.linspace(0, 3600 * hours, 600).astype(int)
    log = ad_log(600).select(["click", "site"])
    log = log.append_column("at", [np.datetime64("2024-03-01T00:00:00") + seconds])
    fields = {name for s in train(log, time="at", epochs=1).encoder.statistics for name in s.fields}
    assert sorted(fields - {"site"}) == [f"at\t{part}" for part in parts]
