import dataclasses
import importlib
import re

from deepcross._pipeline import training


def test_the_demo_runs_the_commands_that_it_shows(deepcross, here, monkeypatch):
    train, small = training.train, {"members": 1, "hidden": [16], "epochs": 2, "threads": 1}

    def train_small(job, **options):
        return train(dataclasses.replace(job, settings=job.settings.updated(small)), **options)

    monkeypatch.setattr(training, "train", train_small)
    demo = importlib.import_module("deepcross._cli.demo")
    for name, rows in {"TRAINING_ROWS": 5000, "NEW_ROWS": 1500, "DAILY_ROWS": 200}.items():
        monkeypatch.setattr(demo, name, rows)

    shown = deepcross("demo --out 'my demo'").out
    commands = re.findall(r"^\$ deepcross (.*)", shown, re.MULTILINE)
    assert "synthetic" in shown
    assert [command.split()[0] for command in commands] == [
        "train",
        "evaluate",
        "predict",
        "explain",
        "train",
        "export",
        "serve",
    ]
    places = [int(place) for place in re.findall(r" (\d+) of 20 ", shown)]
    assert places[0] == 20
    assert places[-1] <= 5
    assert float(re.search(r"^AUC +(\S+)", shown, re.MULTILINE)[1]) > 0.6

    monkeypatch.setattr(demo, "SERVER_PACKAGES", ["absent"])
    scores = here / "my demo" / "scores.csv"
    first = scores.read_bytes()
    for again in (commands[2], "demo --out 'my demo'"):
        scores.unlink()
        deepcross(again)
        assert scores.read_bytes() == first


def test_the_demo_leaves_other_folders_alone(refused):
    for out in (".", "model", "new.csv"):
        assert "is not the demo's own" in refused(f"demo --out {out}")
