"""`evaluate` with intervals, slices, groups, weights and another model, against scikit-learn."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from deepcross import _evaluation
from deepcross._data import Column, open_log
from deepcross._model import folder
from deepcross._settings import Role


@pytest.fixture
def scored(deepcross):
    deepcross("predict model new.csv --out scores.csv")
    return pd.read_csv("new.csv").assign(p=pd.read_csv("scores.csv").probability)


@pytest.fixture
def evaluate(deepcross):
    return lambda line: json.loads(deepcross(f"evaluate {line} --json").out)


def figures(rows, weights=None):
    y, p, w = rows.click, rows.p, np.ones(len(rows)) if weights is None else weights
    return {
        "auc": roc_auc_score(y, p, sample_weight=w),
        "log_loss": log_loss(y, p, sample_weight=w),
        "calibration": (p @ w) / (y @ w),
    }


def agree(found, wanted):
    return {name: found[name] for name in wanted} == pytest.approx(wanted)


def test_the_interval_is_a_plain_bootstraps(scored, evaluate):
    draws = np.random.default_rng(0).integers(0, 700, (400, 700))
    aucs = [roc_auc_score(scored.click.values[rows], scored.p.values[rows]) for rows in draws]
    wanted = np.quantile(aucs, [0.025, 0.975])
    assert evaluate("model new.csv")["auc_interval"] == pytest.approx(wanted, abs=0.015)


def test_copies_of_a_group_do_not_narrow_the_interval(scored, evaluate):
    pd.concat([scored.assign(visit=scored.index)] * 16).to_csv("copies.csv", index=False)
    once, by_row, by_group = (
        np.ptp(evaluate(f"model {data}")["auc_interval"])
        for data in ("new.csv", "copies.csv", "copies.csv --group visit")
    )
    assert (by_row, by_group) == pytest.approx((once / 4, once), rel=0.2)


def test_slices(scored, evaluate, deepcross):
    found = {own["value"]: own for own in evaluate("model new.csv --by age_group")["slices"]}
    assert found.pop(None)["rows"] == scored.age_group.isna().sum()
    assert len(found) == 5
    for value, rows in scored.groupby("age_group"):
        assert agree(found[value], figures(rows) | {"rows": len(rows)})
    assert "\n(missing)" in deepcross("evaluate model new.csv --by age_group").out


def test_each_repeated_by_is_used_and_only_many_quantities_go_into_ranges(scored, evaluate):
    scored.assign(shop_id=scored.index % 50, depth=scored.index).to_csv("log.csv", index=False)
    columns = ["price", "view_count", "ad_id", "shop_id", "depth"]
    flags = " ".join(f"--by {column}" for column in [*columns, "PRICE"])
    found = pd.DataFrame(evaluate(f"model log.csv {flags}")["slices"]).groupby("column", sort=False)
    assert list(found.rows.sum().items()) == [(column, 700) for column in columns]
    sizes = [11, scored.view_count.nunique(), scored.ad_id.nunique(), 50, 10]
    assert found.size().tolist() == sizes

    *ranges, missing = found.get_group("price").to_dict("records")
    assert missing["rows"] == scored.price.isna().sum()
    for own in ranges:
        test = own["value"].replace("[", ">= ").replace(", ", " and price < ").rstrip(")")
        rows = scored.query(f"price {test}")
        assert agree(own, figures(rows) | {"rows": len(rows)})
        assert 50 < len(rows) < 85


def test_the_models_group_column_is_the_default(scored):
    model = folder.load(Path("model"))
    model = replace(model, columns=[*model.columns, Column("visit", Role.group, "named")])
    visits = scored.assign(visit=scored.index // 7)
    found = _evaluation.evaluate(model, open_log(visits)).first.ranking.means["group_auc"]
    assert found.groups == (visits.groupby("visit").click.nunique() == 2).sum()
    assert _evaluation.evaluate(model, open_log(visits), group="").first.ranking is None
    assert _evaluation.evaluate(model, open_log(scored)).first.ranking is None


def test_group_auc_holds_across_files_and_unseen_groups(scored, evaluate):
    scored["who"] = [f"u{n % 40}" for n in range(700)]
    scored[:333].to_csv("one.csv", index=False)
    scored[333:].to_csv("two.csv", index=False)
    groups = [rows for _, rows in scored.groupby("who") if rows.click.nunique() == 2]
    auc = np.average([figures(rows)["auc"] for rows in groups], weights=list(map(len, groups)))
    wanted = {"group_auc": auc, "groups": len(groups)}
    assert agree(evaluate("model two.csv one.csv --group who"), wanted)


def test_a_sampled_file_is_weighted(scored, evaluate):
    wanted = figures(scored, np.where(scored.click, 1, 4))
    assert agree(evaluate("model new.csv --negative-rate 0.25"), wanted)


def test_the_weight_column_weighs_the_figures_and_scoring_needs_none(deepcross, evaluate):
    deepcross("train clicks.csv --label click --weight view_count --out w --config small.toml")
    rows = pd.read_csv("new.csv")
    rows.drop(columns=["click", "view_count"]).to_csv("bare.csv", index=False)
    deepcross("predict w bare.csv --out scores.csv")
    rows["p"] = pd.read_csv("scores.csv").probability
    assert agree(evaluate("w new.csv"), figures(rows, rows.view_count.to_numpy()))


def test_a_clearly_worse_model_exits_with_3(deepcross, evaluate, attempt, scored):
    deepcross("train clicks.csv --label click --negative-rate 0.05 --out low --config small.toml")
    better = evaluate("model new.csv --against low")["against"]
    gain = figures(scored)["log_loss"] - evaluate("low new.csv")["log_loss"]
    assert (better["verdict"], better["log_loss_difference"]) == ("better", pytest.approx(gain))
    assert attempt("evaluate low new.csv --against model").code == 3
    same = evaluate("model new.csv --against model")["against"]
    assert (same["verdict"], same["log_loss_interval"]) == ("not clearly different", [0, 0])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--by sight", 'Did you mean "site"'), ("--by user_id", "more than 1,000 values")],
)
def test_a_bad_column_is_refused(refused, flags, cause):
    assert cause in refused(f"evaluate model clicks.csv {flags}")
