"""`evaluate` with several outputs, targets, positions and groups, against scikit-learn."""

import json
import logging

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from deepcross import DCNRegressor, DeepcrossError
from deepcross._cli import main

OUTPUTS = ["click", "buy", "spend"]


@pytest.fixture(scope="module")
def scored(several, later):
    """The later rows, in pages of 30, with the scores of each output in a column `p_NAME`."""
    scores = several.predict_outputs(later.log).values()
    columns = {f"p_{name}": own for name, own in zip(OUTPUTS, scores, strict=True)}
    return later.log.assign(page=later.log.index // 30, **columns)


@pytest.fixture(scope="module")
def buyer(fit, shop):
    """A model of one label, which is not the first of `several`."""
    return fit(shop.log[["ad", "site", "time", "buy"]].dropna().astype({"buy": int}), "buy")


@pytest.fixture(scope="module")
def regressor(fit, shop):
    return fit(shop.log[["ad", "site", "spend"]], "spend", kind=DCNRegressor)


def figures(rows, name, weights=None):
    rows = rows.assign(w=1.0 if weights is None else weights).dropna(subset=name)
    y, p, weighted = rows[name], rows[f"p_{name}"], {"sample_weight": rows.w}
    common = {"rows": len(rows), "calibration": (p @ rows.w) / (y @ rows.w)}
    if name == "spend":
        rmse = metrics.mean_squared_error(y, p, **weighted) ** 0.5
        return common | {"rmse": rmse, "mae": metrics.mean_absolute_error(y, p, **weighted)}
    auc = metrics.roc_auc_score(y, p, **weighted)
    return common | {"auc": auc, "log_loss": metrics.log_loss(y, p, **weighted)}


def mean_ndcg(rows, name, k):
    pages = [page for _, page in rows.dropna(subset=name).groupby("page") if page[name].any()]
    return np.mean([metrics.ndcg_score([p[name]], [p[f"p_{name}"]], k=k) for p in pages])


def assert_has(found, wanted):
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)


def outcomes(result):
    return {check["name"]: check["passed"] for check in result["checks"]}


def test_each_output_is_measured_on_the_rows_that_have_it(several, scored):
    found = several.evaluate(scored, by="site", negative_rate=0.5)
    outputs = found.pop("outputs")
    assert (list(outputs), outputs["click"]) == (OUTPUTS, found)
    assert sorted(outputs["spend"]) == ["calibration", "mae", "rmse", "rows", "slices"]
    weights = 2.0 - scored.click
    for name, own in outputs.items():
        assert_has(own, figures(scored, name, weights))
        assert len(own["slices"]) == 4
        for one in own["slices"]:
            assert_has(one, figures(scored[scored.site == one["value"]], name, weights))


def test_the_first_output_may_be_empty_renamed_or_apart(several, scored):
    rows = scored.assign(click=scored.click.where(scored.index % 3 > 0))
    rows["logged"] = rows.p_click.where(rows.click.notna())
    found = several.evaluate(rows.rename(columns={"click": "tap"}), "tap", against_column="logged")
    assert_has(found["outputs"]["click"], figures(rows, "click"))
    assert [name for name, own in found["outputs"].items() if "against" in own] == ["click"]
    assert found["outputs"]["spend"]["rows"] == len(rows)
    assert several.evaluate(scored.drop(columns="click"), scored.click) == several.evaluate(scored)


def test_an_absent_or_empty_output_is_left_out_with_a_warning(several, scored, caplog):
    found = several.evaluate(scored.drop(columns="buy").assign(spend=np.nan), group="page")
    assert list(found["outputs"]) == ["click"]
    assert 'no column "buy", so that output is not measured' in caplog.text
    assert 'column "spend": no row has a value' in caplog.text


def test_the_gate_names_the_output_that_fails(several, scored, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    several.save("model")
    scored.assign(spend=2 * scored.spend).to_csv("rows.csv", index=False)

    def run(flags):
        with pytest.raises(SystemExit) as ending:
            main(f"evaluate model rows.csv --calibration 0.8,1.25 {flags}".split())
        assert ending.value.code == 3
        return capsys.readouterr().out

    found = json.loads(run("--json"))
    assert found["failed"] == ["calibration:spend"]
    assert [check["output"] for check in found["checks"]] == OUTPUTS
    text = " ".join(run("--against model --by site --group page --top 3").split())
    for words in ["output spend rows", "NDCG@3", "calibration of spend FAILED", "98.33% interval"]:
        assert words in text


def test_outputs_are_compared_by_name(several, buyer, scored, caplog):
    known = scored.dropna().astype({"buy": int})
    theirs = metrics.log_loss(known.buy, buyer.predict_proba(known))
    change = figures(scored, "buy")["log_loss"] - theirs
    found = several.evaluate(scored, against=buyer)
    assert found["outputs"]["buy"]["against"]["log_loss_difference"] == pytest.approx(change)
    assert [name for name in outcomes(found) if "calibration" not in name] == ["log_loss:buy"]
    assert 'lacks it: the label "click", the target "spend"' in caplog.text

    found = buyer.evaluate(known, against=several)
    assert found["against"]["log_loss_difference"] == pytest.approx(-change)
    assert (list(outcomes(found)), "outputs" in found) == (["calibration", "log_loss"], False)


def test_models_with_no_shared_output_are_refused(buyer, regressor, scored):
    with pytest.raises(DeepcrossError, match=r'measure the target "spend", and .* the label "buy"'):
        regressor.evaluate(scored, against=buyer)


def test_a_baselines_training_rows_are_known_by_its_own_first_output(regressor, fit, shop):
    log = shop.log.assign(n=np.arange(len(shop.log)))[:1500]
    other = fit(log, ignore=["buy"], target=["spend"], epochs=1)
    with pytest.raises(DeepcrossError, match="the against= model was trained on"):
        regressor.evaluate(log.assign(spend=log.spend.values[::-1]), against=other)


def test_intervals_widen_with_the_number_of_compared_outputs(several, fit, shop, scored):
    other = fit(shop.log[:2000], label=["buy"], target=["spend"], epochs=1)
    three, one = (
        np.ptp(several.evaluate(rows, against=other)["against"]["log_loss_interval"])
        for rows in (scored, scored.drop(columns=["buy", "spend"]))
    )
    assert three / one == pytest.approx(norm.isf(0.025 / 3) / norm.isf(0.025))


def test_a_rare_output_is_skipped_unless_it_alone_is_compared(several, buyer, scored, caplog):
    rows = scored.assign(buy=scored.buy * 0, spend=scored.spend * (scored.index < 60))
    found = several.evaluate(rows, against=several, by="site", group="page")
    skipped = [name for name, passed in outcomes(found).items() if passed is None]
    assert skipped == [
        "calibration:buy",
        "log_loss:buy",
        "calibration:spend",
        "squared_error:spend",
    ]
    assert (found["failed"], outcomes(found)["log_loss:click"]) == ([], True)
    assert found["outputs"]["buy"]["against"]["verdict"] == "too few to judge"
    assert 'the gate skips "buy", which has too few clicks: 0' in caplog.text
    with pytest.raises(DeepcrossError, match='too few clicks in "buy"'):
        several.evaluate(rows, against=buyer)


def test_a_regressor_is_compared_by_its_squared_error(regressor, scored, later):
    truth = later.truth.spend
    rows = scored.assign(p_spend=regressor.predict(scored), low=truth / 4, truth=truth)
    found = regressor.evaluate(rows, against_column="low", by="site")
    assert_has(found, figures(rows, "spend"))
    changes = (rows.p_spend - rows.spend) ** 2 - (rows.low - rows.spend) ** 2
    against = found["against"]
    assert against["squared_error_difference"] == pytest.approx(changes.mean())
    assert np.ptp(against["squared_error_interval"]) == pytest.approx(3.92 * changes.sem(), rel=0.2)
    assert against["verdict"] == "better"
    assert list(outcomes(found)) == ["calibration", "squared_error", "slices"]
    shuffled = rows.assign(ad=rows.ad.values[::-1])
    assert "squared_error" in regressor.evaluate(shuffled, against_column="truth")["failed"]
    with pytest.raises(DeepcrossError, match="is not a finite number"):
        regressor.evaluate(rows.assign(low=np.inf), against_column="low")


def test_values_that_cancel_have_no_calibration_check_or_ndcg(regressor, scored):
    rows = scored.assign(spend=scored.spend - 0.99 * scored.spend.mean())
    found = regressor.evaluate(rows, against=regressor, group="page")
    assert (outcomes(found)["calibration"], found["ndcg"]) == (None, None)


def test_each_output_is_ranked_whatever_the_order_of_the_rows(several, scored):
    found = several.evaluate(scored.sample(frac=1, random_state=0), group="page", top=3)["outputs"]
    for name, own in found.items():
        assert_has(own, {"ndcg": mean_ndcg(scored, name, k=3), "top": 3})
    assert "mrr" not in found["spend"]
    pages = [page for _, page in scored.dropna().groupby("page") if page.buy.nunique() == 2]
    aucs = [metrics.roc_auc_score(page.buy, page.p_buy) for page in pages]
    weighted = np.average(aucs, weights=list(map(len, pages)))
    assert_has(found["buy"], {"mean_group_auc": np.mean(aucs), "group_auc": weighted})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"top": 3}, "no groups for top= to rank"), ({"top": 0, "group": "page"}, "top=10")],
)
def test_a_bad_top_is_refused(several, scored, keywords, message):
    with pytest.raises(DeepcrossError, match=message):
        several.evaluate(scored, **keywords)


def test_losses_use_the_logged_position_and_rankings_do_not(positioned, slots, caplog):
    rows = slots.log[:3000].assign(page=np.arange(3000) // 6)
    rows["p_click"] = positioned.predict_proba(rows)[:, 1]
    keywords = {"group": "page", "against": positioned, "allow_seen": True}
    found = positioned.evaluate(rows, **keywords)
    with caplog.at_level(logging.INFO, "deepcross"):
        common = positioned.evaluate(rows.drop(columns="slot"), **keywords)
    assert caplog.text.count('has no column "slot"') == 2
    assert_has(common, figures(rows, "click"))
    assert found["calibration"] == pytest.approx(1, abs=0.1)
    assert common["calibration"] > 1.5
    assert found["auc"] > common["auc"] + 0.05
    assert found["against"]["figures"]["log_loss"] == found["log_loss"]
    for name in ["group_auc", "mean_group_auc", "ndcg", "mrr", "recall"]:
        assert (found[name], found["against"][f"{name}_difference"]) == (common[name], 0)
    assert found["top"] == 10


def test_a_baselines_history_counts_its_own_first_output(several, fit, shop, scored):
    log = shop.log[:2000].drop(columns=["click", "buy"])
    other = fit(log, "spend", kind=DCNRegressor, time="time", item=["ad"], epochs=1)
    found = several.evaluate(scored, against=other, events=scored, allow_seen=True)
    wanted = figures(scored.assign(p_spend=other.predict(scored, events=scored)), "spend")
    assert_has(found["outputs"]["spend"]["against"]["figures"], wanted)


def test_totals_have_a_group_auc_and_no_top_ranks(fit, scored):
    totals = scored.groupby(["ad", "site"], as_index=False).agg(
        click=("click", "sum"), shown=("click", "size")
    )
    found = fit(totals, impressions="shown", epochs=1).evaluate(totals, group="site")
    assert (found["groups"], found["ndcg"], found["mrr"], found["recall"]) == (4, None, None, None)
