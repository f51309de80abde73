"""Outputs are named by flags or in the config file, and workers and updates carry them all."""

import json

import pandas as pd
import pytest

from deepcross import DCNRegressor, load

TRAIN = "train log.csv --config small.toml --out out"


@pytest.fixture(autouse=True)
def logs(here):
    for source, name in {"clicks.csv": "log.csv", "new.csv": "later.csv"}.items():
        log = pd.read_csv(source)
        liked = (log["device"] == "phone").map({True: "yes", False: "no"}).where(log["click"] == 1)
        log.assign(like=liked, slot=log.index % 3).to_csv(name, index=False, na_rep="NA")


def roles(deepcross, flags):
    columns = json.loads(deepcross(f"inspect log.csv --json {flags}").out)["columns"]
    return {c["name"]: c["role"] for c in columns if c["role"] in ("label", "target", "position")}


def test_flags_and_settings_name_the_same_outputs(deepcross, refused, here):
    wanted = {"click": "label", "price": "target", "like": "label", "slot": "position"}
    assert roles(deepcross, "--target price --label click --label like --position slot") == wanted
    (here / "all.toml").write_text(
        'label = ["click", "like"]\ntarget = ["price"]\nposition = "slot"'
    )
    assert roles(deepcross, "--config all.toml") == wanted
    assert "--target COL" in refused("inspect log.csv")
    assert "Give it one role" in refused("inspect log.csv --label click --target click")
    assert "has no classes" in refused("inspect log.csv --target price --positive 1")


def test_two_workers_train_every_output_and_an_update_goes_on(deepcross, refused):
    flags = "--label click --label like --target price --position slot"
    shown = deepcross(f"{TRAIN} {flags} --workers 2").out
    assert "validation RMSE of price" in shown
    assert load("out").validation_["outputs"]["like"]["auc"] > 0.95
    deepcross(f"train later.csv --from out --out next {flags}")
    assert list(load("next").validation_["outputs"]) == ["click", "like", "price"]
    assert "cannot change" in refused(
        "train later.csv --from out --out o --target view_count --label click"
    )


def test_a_target_alone_makes_a_regressor_that_can_be_tuned(deepcross):
    deepcross("tune log.csv --target price --config small.toml --out out --minutes 0")
    model, rows = load("out"), pd.read_csv("later.csv").dropna(subset="price")
    assert isinstance(model, DCNRegressor)
    assert model.score(rows, rows["price"]) > 0.5
