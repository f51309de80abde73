"""`explain` for numbers, for further outputs and for positions, against the synthetic truth."""

import json
import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats

from deepcross import DeepcrossError
from deepcross._cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x>"
SLOTS = ["1", "2", "10", MARKUP]  # In page order. The second is the commonest.
SLOT_EFFECTS = np.array([0.8, 0.0, -0.7, -1.2])
CROSS = 0.6


def crossed(rows, seed, cross=CROSS):
    """Only a and b cross: they multiply `money`, and add to `score`. `like` has no cross."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(0, 2, (3, rows))
    slot = rng.choice(4, rows, p=[0.2, 0.4, 0.2, 0.2])
    both, shown = cross * (2 * a - 1) * (2 * b - 1), SLOT_EFFECTS[slot]
    click = rng.random(rows) < 1 / (1 + np.exp(-(a - c + shown)))
    pays = rng.random(rows) < 0.4
    columns = {name: np.array(["x", "y"])[v] for name, v in {"a": a, "b": b, "c": c}.items()}
    return pd.DataFrame(
        {
            "click": click.astype(int),
            "like": np.where(click, rng.random(rows) < 0.2 + 0.5 * b, np.nan),
            "money": pays * 500 * np.exp(both + 0.5 * c) * rng.gamma(8, 1 / 8, rows),
            "score": -300 + 50 * (both + c + shown + rng.normal(size=rows)),
            "slot": np.array(SLOTS)[slot],
            **columns,
        }
    )


@pytest.fixture(scope="module")
def old():
    return crossed(10_000, seed=0)


@pytest.fixture(scope="module")
def new():
    return crossed(3000, seed=1)


@pytest.fixture(scope="module")
def model(fit, old):
    return fit(old, members=2, label=["like"], target=["money", "score"], position="slot")


@pytest.fixture(scope="module")
def found(model, new):
    outputs = "click", "like", "money", "score"
    return {output: model.explain(new, "click", output=output) for output in outputs}


@pytest.fixture(scope="module")
def folder(model, new, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explaining")
    model.save(folder / "model")
    new[["a", "b", "c", "slot", "score"]].to_csv(folder / "scores.csv", index=False)
    return folder


def value_pair(explanation, values):
    [pair] = [pair for pair in explanation.crosses[0]["value_pairs"] if pair["values"] == values]
    return pair


def found_pairs(explanation):
    return [cross["features"] for cross in explanation.crosses if cross["found"]]


def text_of(explanation, path, row=None):
    explanation.save_report(path, row)
    return re.sub(r"<[^>]*>", " ", path.read_text())


def test_a_skewed_number_has_ratios_of_means(found, new):
    money = found["money"]
    assert (money.scale, found_pairs(money)) == ("log", [("a", "b")])
    assert money.crosses[0]["strength"] == pytest.approx(CROSS, abs=0.1)
    pair = value_pair(money, ("= x", "= y"))
    assert math.log(pair["ratio"]) == pytest.approx(-CROSS, abs=0.1)
    values = new.money[(new.a == "x") & (new.b == "y")]
    assert (pair["rows"], pair["mean"]) == (len(values), pytest.approx(values.mean()))
    wanted = stats.ttest_1samp(values, 0).confidence_interval()
    assert pair["interval"] == pytest.approx(wanted, rel=1e-3)


def test_another_number_has_differences_in_its_own_units(found, old):
    score = found["score"]
    assert (score.scale, found_pairs(score)) == ("linear", [("a", "b")])
    assert score.crosses[0]["strength"] * old.score.std() == pytest.approx(50 * CROSS, abs=5)
    assert value_pair(score, ("= x", "= y"))["difference"] == pytest.approx(-50 * CROSS, abs=5)


@pytest.mark.parametrize("output", ["money", "score"])
def test_a_cross_that_the_true_values_lack_is_not_borne_out(model, output):
    uncrossed = model.explain(crossed(3000, seed=2, cross=0), output=output)
    assert uncrossed.crosses[0]["strength"] > 0.2
    assert found_pairs(uncrossed) == []


@pytest.mark.parametrize(("cross", "wanted"), [(CROSS, [("a", "b")]), (0, [])])
def test_downsampled_zeros_do_not_bias_the_test(model, cross, wanted, monkeypatch):
    monkeypatch.setattr("deepcross._explain.evidence.MAX_ROWS", 2000)
    assert found_pairs(model.explain(crossed(6000, 3, cross), output="money")) == wanted


def test_contributions_add_up_to_the_prediction_at_the_common_slot(model, found, new):
    scores = model.predict_outputs(new[:3].drop(columns="slot"))
    like = scores["probability_like"]
    wanted = {
        "like": ("logit", np.log(like / (1 - like))),
        "money": ("log_prediction", np.log(scores["prediction_money"])),
        "score": ("prediction", scores["prediction_score"]),
    }
    for output, (key, totals) in wanted.items():
        rows = found[output].contributions(new[:3])
        assert [row[key] for row in rows] == pytest.approx(totals)
        assert [r["baseline"] + sum(r["columns"].values()) for r in rows] == pytest.approx(totals)


def test_empty_cells_count_as_unlabelled(model, new):
    is_empty = new.index % 3 > 0
    sparse = model.explain(new.assign(score=new.score.mask(is_empty)), output="score")
    is_in_pair = (new.a == "x") & (new.b == "x")
    pair = value_pair(sparse, ("= x", "= x"))
    assert pair["rows"] == is_in_pair.sum()
    assert pair["mean"] == pytest.approx(new.score[is_in_pair & ~is_empty].mean())
    assert found_pairs(sparse) == [("a", "b")]
    assert any("empty in 2,000 of 3,000 rows" in note for note in sparse.notes)

    empty = model.explain(new.assign(score=np.nan), output="score")
    assert "no values of score" in empty.notes[0]
    assert {cross["evidence"] for cross in empty.crosses} == {None}


def test_training_rows_are_known_whichever_output_is_explained(model, old):
    seen = model.explain(old.assign(money=old.money.mask(old.a == "x")), output="money")
    assert "trained on rows among these" in seen.notes[0]
    assert value_pair(seen, ("= x", "= y"))["mean"] is None
    assert "not known" in seen._repr_html_()


def test_the_slots_effects_match_the_truth(found):
    positions = found["click"].to_dict()["positions"]
    assert [position["slot"] for position in positions] == SLOTS
    assert [position["slot"] for position in positions if position["is_common"]] == ["2"]
    assert [position["effect"] for position in positions] == pytest.approx(SLOT_EFFECTS, abs=0.2)
    differences = [position["difference"] for position in found["score"].positions]
    assert differences == pytest.approx(50 * SLOT_EFFECTS, abs=7)


def test_only_what_meets_the_true_values_uses_the_logged_positions(model, found, new, tmp_path):
    logged, unplaced = found["score"], model.explain(new.drop(columns="slot"), output="score")
    assert unplaced.importance == logged.importance
    assert [c["strength"] for c in unplaced.crosses] == [c["strength"] for c in logged.crosses]
    assert {cross["evidence"] for cross in unplaced.crosses} == {None}
    assert 'lack the column "slot"' in unplaced.notes[0]
    assert "RMSE" not in text_of(unplaced, tmp_path / "unplaced.html")

    effects = {position["slot"]: position["difference"] for position in logged.positions}
    errors = model.predict_outputs(new)["prediction_score"] + new.slot.map(effects) - new.score
    rmse = np.sqrt(np.mean(errors**2))
    assert rmse == pytest.approx(50, abs=2)  # The noise alone.
    assert f"RMSE {rmse:.1f}," in text_of(logged, tmp_path / "logged.html")


def test_each_report_uses_its_outputs_words(found, new, tmp_path):
    for output in ("money", "score"):
        [row] = found[output].contributions(new[:1])
        text = text_of(found[output], tmp_path / "report.html", row)
        assert not re.search(r"odds|AUC|logit|click|probabilit|log loss", text, re.IGNORECASE)
        assert "the joint one of all 4 outputs" in text
    text = text_of(found["like"], tmp_path / "report.html")
    assert ("rate of like" in text, "click" in text) == (True, False)


def test_the_default_output_names_the_others(model, found, new):
    default = model.explain(new, new.click)
    assert default.notes.pop() == (
        'This explains "click". The model also predicts "like", "money", "score": '
        "give output= to explain another."
    )
    assert default.to_dict() == found["click"].to_dict()


def test_only_a_model_with_a_position_has_positions(several, later):
    explanation = several.explain(later.log[:300], output="spend")
    assert "positions" not in explanation.to_dict()
    assert "Position" not in explanation._repr_html_()


def test_the_command_needs_only_the_outputs_column(folder, found, new, capsys):
    def run(*flags):
        with pytest.raises(SystemExit) as ending:
            main(["explain", str(folder / "model"), str(folder / "scores.csv"), *flags])
        assert ending.value.code == 0
        return capsys.readouterr().out

    printed = json.loads(run("--output", "Score", "--json"))
    wanted = json.loads(json.dumps(found["score"].to_dict()))
    assert 'Without the column "click"' in printed["notes"].pop(0)
    assert printed.pop("contributions") == {"row": 1} | found["score"].contributions(new[:1])[0]
    assert printed == wanted
    assert re.search(r"a x b .* [+-]\d\d\.\d to the mean; ", run("--output", "score"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, X: m.explain(X, output="mony"), 'so output= cannot .*\nDid you mean "money"'),
        (lambda m, X: m.explain(X, "money"), 'give output="money"'),
        (lambda m, X: m.explain(X.drop(columns="like"), X.click, output="like"), "in X under"),
    ],
)
def test_mistakes_name_the_remedy(model, new, call, words):
    with pytest.raises(DeepcrossError, match=words):
        call(model, new)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_browser_draws_the_true_effect_of_each_slot(found, tmp_path):
    found["score"].save_report(path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(path.as_uri())
        chart = page.locator('svg[aria-label="Position"]')
        assert chart.locator("title").all_text_contents() == SLOTS
        assert page.locator("script, img").count() == 0
        boxes = [
            bar.evaluate("bar => bar.getBoundingClientRect()")
            for bar in chart.locator("rect").all()
        ]
        zero = boxes[1]["x"]
        ends = np.array([box["left"] + box["right"] - 2 * zero for box in boxes])
        assert ends / np.ptp(ends) == pytest.approx(SLOT_EFFECTS / np.ptp(SLOT_EFFECTS), abs=0.05)
        for name in ("Calibration", "Lift"):  # These scores are negative.
            svg = page.locator(f'svg[aria-label="{name}"]')
            frame, line = svg.bounding_box(), svg.locator("polyline").bounding_box()
            assert frame["x"] < line["x"] < frame["x"] + frame["width"] - line["width"]
            assert frame["y"] < line["y"] < frame["y"] + frame["height"] - line["height"]
