import itertools
import math

import numpy as np
import pyarrow as pa
import pytest

from deepcross import DCNClassifier
from deepcross._data.synthetic import PLANTED, ad_log

SMALL = {"members": 1, "hidden": (16,), "threads": 1, "random_state": 0}


def split(log):
    return log.drop_columns("click"), log["click"].to_numpy()


def crossed(rows, seed, effect):
    """Where a and b are both 0 or both 1, the logit gains `effect`. `copy` follows a."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(0, 2, (3, rows))
    copy = np.where(rng.random(rows) < 0.8, a, c)
    logits = effect * (2 * a - 1) * (2 * b - 1) + 1.5 * a - c - 0.5
    X = pa.table(
        {n: np.array(["x", "y"])[v] for n, v in {"a": a, "b": b, "c": c, "copy": copy}.items()}
    )
    return X, (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(int)


def explain(effect, **settings):
    model = DCNClassifier(**SMALL | settings).fit(*crossed(8000, 0, effect))
    return model.explain(*crossed(3000, 1, effect))


def test_strength_odds_and_rates_match_the_truth():
    first, *others = explain(0.7).crosses
    assert (first["features"], first["found"]) == (("a", "b"), True)
    assert first["strength"] == pytest.approx(0.7, abs=0.1)
    assert not any(cross["found"] for cross in others)
    [pair] = [pair for pair in first["value_pairs"] if pair["values"] == ("= x", "= y")]
    assert math.log(pair["odds_ratio"]) == pytest.approx(-0.7, abs=0.1)
    X, y = crossed(3000, 1, 0.7)
    labels = y[(X["a"].to_numpy() == "x") & (X["b"].to_numpy() == "y")]
    assert (pair["rows"], pair["click_rate"]) == (len(labels), pytest.approx(labels.mean()))
    assert pair["interval"][0] < labels.mean() < pair["interval"][1]


@pytest.mark.parametrize(
    ("settings", "has_matrix"),
    [
        ({"cross": "v1", "structure": "stacked"}, False),
        ({"cross": "v2", "structure": "cross-only"}, True),
        ({"cross": "mix"}, False),
        ({"cross": "gated"}, True),
        ({"structure": "deep-only"}, False),
    ],
)
def test_any_network_is_explained(settings, has_matrix):
    found = explain(0.7, statistics=0, epochs=3, **settings)
    assert (found.crosses[0]["features"], bool(found.block_norms)) == (("a", "b"), has_matrix)


def test_a_cross_that_only_a_statistic_holds_is_counted():
    assert explain(0.7, structure="deep-only", hidden=()).crosses[0]["strength"] > 0.5


def test_a_log_with_no_interaction_has_none(tmp_path):
    found = explain(0)
    assert not any(cross["found"] for cross in found.crosses)
    assert list(found.importance)[:2] == ["a", "c"]
    found.save_report(tmp_path / "report.html")
    assert "No crosses found" in (tmp_path / "report.html").read_text()


def test_rare_clicks_bear_out_a_cross():
    def log(seed):
        X, y = crossed(100_000, seed, 0.3)
        kept = (y == 0) | (np.random.default_rng(seed + 10).random(len(y)) < 0.01)
        return X.filter(kept), y[kept]

    model = DCNClassifier(**SMALL, epochs=3).fit(*log(0))
    first, *others = model.explain(*log(1)).crosses
    assert (first["features"], first["found"]) == (("a", "b"), True)
    assert not any(cross["found"] for cross in others)


def test_training_rows_and_too_few_rows_test_nothing():
    X, y = split(ad_log(3000))
    model, some = DCNClassifier(**SMALL).fit(X, y), np.random.default_rng(0).permutation(3000)[:400]
    old = model.explain(X.take(some), y[some])
    assert "was trained on rows among these" in old.notes[0]
    assert {cross["evidence"] for cross in old.crosses} == {None}
    new = model.explain(*split(ad_log(400, seed=1)))
    assert "too few rows" in new.notes[0]
    assert new.crosses[0]["evidence"] is not None


def test_the_demos_crosses_are_found_and_contributions_sum_to_the_logit():
    model = DCNClassifier(**SMALL).fit(*split(ad_log(20_000)))
    X, y = split(ad_log(3000, seed=1))
    found = model.explain(X, y)
    assert {frozenset(c["features"]) for c in found.crosses[:3]} == set(map(frozenset, PLANTED))
    for row, (no, yes) in zip(found.contributions(X[:2]), model.predict_proba(X[:2]), strict=True):
        total = row["baseline"] + sum(row["columns"].values())
        assert total == pytest.approx(math.log(yes / no), abs=1e-6)


@pytest.mark.parametrize("column", [[0.5, 2.5], ["a", "b"], ["a|b", "b"]])
def test_one_column_is_explained_and_its_leak_is_named(column, tmp_path, caplog):
    X, y = pa.table({"x": column * 100}), [1, 0] * 100
    found = DCNClassifier(**SMALL).fit(X, y).explain(X, y)
    assert 'column "x" alone predicts the label' in caplog.text
    assert (found.crosses, list(found.importance)) == ([], ["x"])
    found.save_report(tmp_path / "report.html")
    assert "leaks the label" in (tmp_path / "report.html").read_text()


def test_a_number_that_is_one_users_own_determines_nothing():
    rng = np.random.default_rng(0)
    user = rng.integers(300, size=6000)
    X = pa.table({"income": rng.random(300)[user], "gender": np.where(user % 2, "f", "m")})
    y = rng.random(6000) < 0.2 + 0.6 * ((X["income"].to_numpy() > 0.5) == user % 2)
    [cross] = DCNClassifier(**SMALL, epochs=3).fit(X[:4000], y[:4000]).explain(X[4000:]).crosses
    assert cross["features"] == ("income", "gender")


def test_a_pair_in_which_one_column_determines_the_other_is_left_out():
    def movies(rows, seed):
        rng = np.random.default_rng(seed)
        movie, user = rng.integers(0, 60, rows), rng.integers(0, 4, rows)
        year = 1950.5 + movie % 20
        year[: rows // 500] = 1900.5  # A few rows are wrong.
        X = pa.table(
            {
                "year": year,
                "movie": np.char.add("m", movie.astype(str)),
                "genres": [[f"g{m % 3}", f"h{m % 7}"] for m in movie],
                "user": np.char.add("u", user.astype(str)),
                "rare": np.where(rng.random(rows) < 0.004, "yes", "no"),  # Nothing determines it.
            }
        )
        return X, rng.random(rows) < 0.2 + 0.5 * (movie % 2 == user % 2)

    found = DCNClassifier(**SMALL, epochs=2).fit(*movies(4000, 0)).explain(*movies(3000, 1))
    pairs = {cross["features"] for cross in found.crosses}
    every_pair = set(itertools.combinations(["year", "movie", "genres", "user", "rare"], 2))
    assert every_pair - pairs == {("year", "movie"), ("movie", "genres")}
    assert any('"movie" determines "year"' in note for note in found.notes)
