import itertools
import json
import sys

import pytest

import deepcross as package
from deepcross import _tune

TUNE = "tune clicks.csv --label click --out best --config small.toml"


def test_the_settings_file_reproduces_the_best_model(deepcross, here, monkeypatch):
    def manifest(name):
        return json.loads((here / name / "manifest.json").read_text())

    # Each look at the clock takes a second, so the search is the same on any machine.
    monkeypatch.setattr(_tune, "monotonic", itertools.count().__next__)
    with (here / "small.toml").open("a") as config:
        config.write("embedding_l2 = 1000\n")  # A start that is easy to beat.
    tuned = deepcross(f"{TUNE} --minutes 1 --seed 3 --ignore site --scratch .")
    assert "the best so far" in tuned.err
    again = deepcross("train clicks.csv --label click --out again --config best/tuned.toml")
    assert again.out == tuned.out
    assert manifest("again") == manifest("best")
    assert manifest("best")["settings"]["ignore"] == ["site"]


def test_a_copy_of_a_file_is_not_tuned_on(deepcross, here):
    (here / "copy.csv").write_bytes((here / "clicks.csv").read_bytes())
    assert "is the same as clicks.csv" in deepcross(f"{TUNE} copy.csv --minutes 0").err
    assert json.loads((here / "best/manifest.json").read_text())["experience"]["rows"] == 3000


@pytest.mark.parametrize("minutes", ["-1", "nan", "inf"])
def test_a_bad_budget_is_refused(refused, minutes):
    assert "--minutes must be" in refused(f"{TUNE} --minutes {minutes}")


def test_a_missing_optuna_is_explained(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "deepcross._tune")
    monkeypatch.delattr(package, "_tune")
    assert 'pip install ".[tune]"' in refused(TUNE)
