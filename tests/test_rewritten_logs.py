"""A log that says the same thing in another way gives as good a model."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from deepcross import DCNClassifier, DeepcrossError, load
from deepcross._dialect import Dialect
from deepcross._export.file import export
from deepcross._pipeline import training
from deepcross._pipeline.job import prepare
from deepcross._pipeline.sources import FileSource
from deepcross._settings import Settings

SMALL = {"members": 1, "hidden": (16,), "threads": 1, "batch_size": 256, "patience": 2}
RICH, FEW_COLUMNS = {"ad": 40, "site": 30, "country": 20, "slot": 10}, {"ad": 60, "site": 3}


def draw(sizes, rows, seed, level=-1.5):
    """A synthetic log with the label `y`, and its true click rates."""
    effects, rng = np.random.default_rng(0), np.random.default_rng(seed)
    codes = {name: rng.integers(0, size, rows) for name, size in sizes.items()}
    logits = level + sum(effects.normal(0, 0.6, sizes[name])[code] for name, code in codes.items())
    rates = 1 / (1 + np.exp(-logits))
    texts = {name: np.char.add(name[0], code.astype(str)) for name, code in codes.items()}
    return pd.DataFrame({"y": (rng.random(rows) < rates).astype(int), **texts}), rates


def lost_share(scores, rates):
    """Of the truth's gain over a constant in expected log loss, the share that is lost."""

    def loss(p):
        return -np.mean(rates * np.log(p) + (1 - rates) * np.log1p(-p))

    return (loss(scores) - loss(rates)) / (loss(rates.mean()) - loss(rates))


def as_pairs(log):
    return log.value_counts().rename("w").reset_index()


def as_totals(log):
    totals = log.groupby(list(log.columns[1:]))["y"].agg(y="sum", n="size")
    return totals.reset_index()


def some_repeated(log, rng):
    return log.loc[log.index.repeat(rng.integers(1, 5, len(log)))]


# Each gives the files of a log.
REWRITES = {
    "shuffled": lambda log, rng: [log.sample(frac=1, random_state=rng)],
    "sorted": lambda log, rng: [log.sort_values(["y", "ad"])],
    "repeated": lambda log, rng: [pd.concat([log] * int(rng.integers(2, 6)))],
    "repeated unevenly": lambda log, rng: [some_repeated(log, rng)],
    "totalled in pairs": lambda log, rng: [as_pairs(log)],
    "totalled and scaled": lambda log, rng: [
        as_pairs(log).eval(f"w = w * {rng.lognormal(0, 5):f}")
    ],
    "totalled by impressions": lambda log, rng: [as_totals(log)],
    "scaled": lambda log, rng: [log.assign(w=rng.lognormal(0, 5))],
    "split": lambda log, rng: [part for _, part in log.groupby(rng.integers(0, 4, len(log)))],
    "padded": lambda log, rng: [log.assign(noise=rng.choice(list("abcdefgh"), len(log)))],
}


@pytest.fixture(scope="module", params=[RICH, FEW_COLUMNS], ids=["rich", "few columns"])
def lost_by(request, tmp_path_factory, score):
    """Trains on a rewritten log. Gives the share that it loses, less that of the log as it was."""
    log, (test, rates) = draw(request.param, 8000, seed=1)[0], draw(request.param, 4000, seed=2)

    def lost(parts):
        folder = tmp_path_factory.mktemp("log")
        for number, part in enumerate(parts):
            part.to_parquet(folder / f"{number}.parquet", index=False)
        roles = {"weight": "w" * ("w" in parts[0]), "impressions": "n" * ("n" in parts[0])}
        job = prepare(FileSource([folder], Dialect(), "y"), None, Settings(**SMALL, **roles))
        return lost_share(score(training.train(job), test.assign(noise="a")), rates)

    before = lost([log])
    assert before < 0.25
    return lambda rewrite, rng: lost(rewrite(log, rng)) - before


@pytest.mark.parametrize("name", REWRITES)
def test_a_rewritten_log_leaves_the_test_loss_within_noise(lost_by, name):
    rng = np.random.default_rng(list(REWRITES).index(name))
    assert lost_by(REWRITES[name], rng) < 0.06  # A constant loses 1.


def fit(log, **settings):
    return DCNClassifier(random_state=0, **settings).fit(log.drop(columns="y"), log["y"])


def test_copies_get_a_note(caplog):
    with caplog.at_level(logging.INFO, "deepcross"):
        fit(pd.concat([draw(RICH, 500, seed=1)[0]] * 3), **SMALL, epochs=1)
    assert "1,000 of 1,500 rows repeat another row" in caplog.text


def test_labels_that_the_features_decide_are_not_taken_for_copies():
    log = draw({"ad": 20, "site": 15}, 3000, seed=1)[0]
    truth = log.drop_duplicates(["ad", "site"])
    log = log.drop(columns="y").merge(truth)
    assert fit(log, **SMALL).validation_["auc"] > 0.97


def test_huge_totals_are_sampled_and_keep_their_rates(monkeypatch):
    monkeypatch.setattr("deepcross._dataset.resampling.EXPANDED_ROWS", 10_000)
    rates = np.geomspace(0.001, 0.02, 8)
    totals = pd.DataFrame({"ad_id": range(8), "n": 10**9, "y": (rates * 10**9).round()})
    scores = fit(totals, **SMALL, impressions="n").predict_proba(totals)[:, 1]
    assert scores == pytest.approx(rates, rel=0.3)


@pytest.mark.parametrize(
    ("clicks", "shown", "words"),
    [(3, 2, "from 0 to the row's impressions"), (0.5, 2, "whole"), (0, None, "impressions must")],
)
def test_a_bad_total_is_refused_by_row(clicks, shown, words):
    totals = pd.DataFrame({"ad": list("abc"), "n": [9, 9, shown], "y": [1, 2, clicks]})
    with pytest.raises(DeepcrossError, match=f"row 2.*{words}"):
        fit(totals, impressions="n")


def regression_scores(log, test):
    encoder = OneHotEncoder().fit(test[list(RICH)])
    weights = log["w"] / log["w"].mean() if "w" in log else None
    fits = (LogisticRegression(C=C, solver="newton-cholesky") for C in (0.03, 0.3))
    X, new = encoder.transform(log[list(RICH)]), encoder.transform(test[list(RICH)])
    return [model.fit(X, log["y"], weights).predict_proba(new)[:, 1] for model in fits]


@pytest.mark.parametrize("weights", ["lognormal", "twenty heavy rows"])
def test_heavy_weights_do_better_than_a_weighted_regression(weights, caplog):
    log, (test, rates) = draw(RICH, 4000, seed=1)[0], draw(RICH, 4000, seed=2)
    log["w"] = np.random.default_rng(0).lognormal(0, 3, 4000)
    if weights != "lognormal":
        log["w"] = np.where(log.index < 20, 10_000, 1)
    scores = fit(log, weight="w", epochs=2).predict_proba(test)[:, 1]
    peer = min(lost_share(found, rates) for found in regression_scores(log, test))
    assert lost_share(scores, rates) < min(peer, 0.3)
    assert f"count as {log.w.sum() ** 2 / (log.w**2).sum():.0f} effective rows" in caplog.text


def test_heavy_weights_that_set_a_click_rate_are_kept():
    """One site logged a fiftieth of its non-clicks."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"y": rng.random(60_000) < 0.05, "site": ["a"] * 54_000 + ["b"] * 6000})
    is_sampled = (log["site"] == "a") & ~log["y"]
    log = log.assign(w=np.where(is_sampled, 50, 1))[~is_sampled | (rng.random(60_000) < 0.02)]
    scores = fit(log, weight="w", epochs=2).predict_proba(pd.DataFrame({"site": ["a", "b"]}))
    assert scores[:, 1] == pytest.approx([0.05, 0.05], rel=0.25)


def test_rare_clicks_match_a_regression_and_the_model_ships(tmp_path, monkeypatch):
    monkeypatch.setattr("deepcross._dataset.resampling.MIN_NON_CLICKS", 0)
    log, (test, rates) = draw(RICH, 60_000, 1, level=-7)[0], draw(RICH, 4000, 2, level=-7)
    model = fit(log, epochs=2)
    scores = model.predict_proba(test)[:, 1]
    peer = min(lost_share(found, rates) for found in regression_scores(log, test))
    assert lost_share(scores, rates) < peer + 0.05  # The peer chose its penalty on the test rows.
    assert scores.mean() == pytest.approx(log["y"].mean(), rel=0.1)
    assert len(model._model.members) == 5

    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(test)[:, 1], scores)
    assert export(model._model, tmp_path / "model.onnx") < 1e-6
    new = draw(RICH, 30_000, 3, level=-7)[0]
    updated = DCNClassifier(random_state=0).fit(new, new["y"], init_model=model)
    assert lost_share(updated.predict_proba(test)[:, 1], rates) < peer + 0.15


@pytest.mark.parametrize("timed", [False, True])
def test_the_linear_member_keeps_a_strong_cross(timed):
    rng = np.random.default_rng(0)
    log = draw({"ad": 2, "site": 2, "country": 10}, 3000, seed=1)[0]
    # No sum of an ad's and a site's effects can tell these rows from the others.
    is_match = (log["ad"] == "a0") == (log["site"] == "s0")
    log["y"] = rng.random(len(log)) < np.where(is_match, 0.4, 0.1)
    times = {"time": "day"} if timed else {}
    model = fit(log.assign(day=np.arange(3000) // 100), epochs=1, **times)
    *networks, linear = model._model.members
    assert linear.weight > sum(network.weight for network in networks)
    scores = model.predict_proba(log.assign(day=30))[:, 1]
    assert [scores[is_match].mean(), scores[~is_match].mean()] == pytest.approx(
        [0.4, 0.1], abs=0.04
    )


@pytest.mark.parametrize("members", [1, "auto"], ids=["networks alone", "with a linear member"])
@pytest.mark.parametrize("seed", range(3))
def test_scores_have_the_logs_click_rate_whichever_groups_are_held_out(members, seed):
    log = draw({"ad": 3}, 3000, seed=1, level=-3.2)[0].assign(page=np.arange(3000) // 5)
    settings = SMALL | {"members": members, "epochs": 2, "group": "page"}
    model = DCNClassifier(**settings, random_state=seed).fit(log.drop(columns="y"), log["y"])
    assert model.predict_proba(log)[:, 1].mean() == pytest.approx(log["y"].mean(), rel=0.05)


@pytest.mark.parametrize("seed", [0, 2], ids=["a high rate", "a low rate"])
def test_held_out_groups_whose_features_explain_their_rate_do_not_move_the_scores(seed):
    rng, shop = np.random.default_rng(0), np.arange(8000) % 10
    rates = np.where(shop % 2, 0.5, 0.1)  # One shop is held out, whose rate is far from the log's.
    log = pd.DataFrame({"shop": shop, "kind": np.where(shop % 2, "a", "b")})
    model = DCNClassifier(group="shop", threads=1, random_state=seed)
    scores = model.fit(log, rng.random(len(log)) < rates).predict_proba(log)[:, 1]
    assert scores.mean() == pytest.approx(0.3, abs=0.05)


def test_a_model_no_better_than_a_constant_gets_a_warning(caplog):
    log = draw(RICH, 6000, seed=1)[0]
    fit(log, **SMALL)
    assert "constant" not in caplog.text
    fit(log.assign(y=log["y"].to_numpy()[::-1]), **SMALL)
    assert "does not clearly beat a constant" in caplog.text
    assert "The likely cause: the columns say little of the label" in caplog.text


def test_clicks_that_are_second_rows_stay_with_their_impressions(caplog):
    sizes = RICH | {"user": 30}
    log, (test, rates) = draw(sizes, 8000, seed=1)[0], draw(sizes, 4000, seed=2)
    model = fit(pd.concat([log.assign(y=0), log[log["y"] == 1]]), **SMALL)
    assert lost_share(model.predict_proba(test)[:, 1], rates / (1 + rates)) < 0.4
    assert "as when a click is logged as a second row" in caplog.text


def test_totals_and_copies_that_name_no_group_are_still_known():
    log, (test, rates) = draw(RICH, 6000, seed=1)[0], draw(RICH, 4000, seed=2)
    copies = pd.concat([log] * 3).assign(page=None)
    totals = as_totals(log[["y", "ad", "site"]]).assign(page=None)
    for model in (
        fit(copies, **SMALL, group="page"),
        fit(totals, **SMALL, group="page", impressions="n"),
    ):
        assert lost_share(model.predict_proba(test)[:, 1], rates) < 0.7
