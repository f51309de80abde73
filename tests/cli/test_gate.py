"""`evaluate` as a gate: what it refuses, what it fails, and how it says so."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from deepcross._checks.row_sample import RowSample
from deepcross._data import open_log
from deepcross._data.readers.files import LocalFile
from deepcross._evaluation.gate import DEFAULT_CALIBRATION
from deepcross._model import folder

AGAINST_LOGGED = "evaluate model log.csv --against-column logged"


@pytest.fixture(scope="module")
def rows(prepared):
    """New rows with the model's score as `p`, and clicks for which that score is calibrated."""
    rows = pd.read_csv(prepared / "new.csv")
    [(_, scores)] = folder.load(prepared / "model").scores(open_log(rows))
    return rows.assign(p=scores, click=clicks_at(scores))


def clicks_at(rates):
    """Labels that follow the rates, and whose sum is theirs to within one."""
    return np.diff(np.floor(np.cumsum(rates)), prepend=0).astype(int)


def save_as_trained_on(name, files):
    """Saves a copy of the model that records these as its training files."""
    model = folder.load(Path("model"))
    digests = tuple(LocalFile(Path(file)).digest for file in files)
    metadata = replace(model.metadata, file_digests=digests, seen=RowSample())
    folder.save(replace(model, metadata=metadata), Path(name))


@pytest.fixture
def gate(attempt):
    """Writes the rows, and gives the gate's JSON, having checked its exit code."""

    def run(rows, flags):
        rows.to_csv("log.csv", index=False)
        result = attempt(f"evaluate model log.csv {flags} --json")
        found = json.loads(result.out)
        assert result.code == (3 if found["failed"] else 0)
        return found | {"notes": result.err}

    return run


def test_rows_that_a_model_learnt_are_refused_under_any_name(refused, deepcross):
    shutil.copy("clicks.csv", "again.csv")
    save_as_trained_on("other", [])
    for line, who in [
        ("model new.csv again.csv --against other", "the model"),
        ("other again.csv --against model", "the --against model"),
        ("model again.csv --calibration 0,2", "the model"),
    ]:
        assert f"error: {who} was trained on again.csv" in refused(f"evaluate {line}")
    assert "warning: the model was trained on" in deepcross("evaluate model again.csv").err


def test_an_empty_part_that_training_also_had_is_no_overlap(deepcross):
    Path("empty.csv").write_text(Path("new.csv").read_text().partition("\n")[0] + "\n")
    save_as_trained_on("other", ["clicks.csv", "empty.csv"])
    deepcross("evaluate other new.csv empty.csv --calibration 0,inf")


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [(0, "clicks to judge a model: 0,"), (49, "clicks to judge a model: 49,"), (690, "non-clicks")],
)
def test_too_few_of_a_class_are_refused(rows, refused, clicks, cause):
    rows.assign(click=(rows.index < clicks) * 1).to_csv("log.csv", index=False)
    assert f"too few {cause}" in refused("evaluate model log.csv --against model")


def test_a_model_that_lost_30_percent_of_its_clicks_fails(rows, gate):
    rates = (rows.p / 0.7).clip(upper=1)
    # These scores have the right level, and rank so badly that their log loss is worse.
    logged = rates.sample(frac=1, random_state=0).to_numpy().clip(0.01, 0.99)
    found = gate(rows.assign(click=clicks_at(rates), logged=logged), "--against-column logged")
    assert found["calibration"] == pytest.approx(0.7, abs=0.02)
    assert (found["against"]["verdict"], found["failed"]) == ("better", ["calibration"])


def test_a_day_on_which_both_are_off_passes_unless_a_range_is_given(rows, gate):
    day = rows.assign(click=clicks_at((rows.p / 0.7).clip(upper=1)), logged=rows.p * 0.95)
    found = gate(day, "--against-column logged")
    assert not found["failed"]
    assert "warning: the calibration" in found["notes"]
    assert gate(day, "--against-column logged --calibration 0.8,1.25")["failed"] == ["calibration"]


def test_a_range_gates_with_no_baseline(rows, gate):
    assert gate(rows, "--calibration 0.98,1.02")["failed"] == []
    assert gate(rows, "--calibration 1.02,1.1")["failed"] == ["calibration"]


def test_a_worse_group_auc_fails_a_model_of_better_log_loss(rows, gate):
    day = rows.assign(logged=0.9 + rows.click / 100, visit=rows.index // 10)
    found = gate(day, "--against-column logged --group visit")
    assert (found["against"]["verdict"], found["failed"]) == ("better", ["group_auc"])
    visits = [part for _, part in day.groupby("visit") if part.click.nunique() == 2]
    gains = np.array([roc_auc_score(part.click, part.p) - 1 for part in visits])
    margin = 2.65 * gains.std(ddof=1) / len(gains) ** 0.5  # The 99% t interval of about 65 values.
    wanted = [gains.mean() - margin, gains.mean() + margin]
    assert found["against"]["group_auc_difference"] == pytest.approx(gains.mean())
    assert found["against"]["group_auc_interval"] == pytest.approx(wanted, abs=0.002)


def test_too_few_groups_are_not_passed_in_silence(rows, gate):
    found = gate(rows, "--against-column p --group device")
    assert {check["name"]: check["passed"] for check in found["checks"]}["group_auc"] is None
    assert "could not check group_auc" in found["notes"]


def test_a_worse_slice_fails_a_model_of_better_log_loss(rows, gate, attempt):
    day = pd.concat([rows] * 4)
    day["logged"] = np.where(day.device == "desktop", 0.01 + 0.98 * day.click, 0.9)
    found = gate(day, "--against-column logged --by ad_format --by device")
    assert (found["against"]["verdict"], found["failed"]) == ("better", ["slices"])
    assert found["against"]["figures"]["log_loss"] == pytest.approx(log_loss(day.click, day.logged))
    [worse] = [one for one in found["slices"] if one["against"]["verdict"] == "worse"]
    part = day[day.device == "desktop"]
    difference = log_loss(part.click, part.p) - log_loss(part.click, part.logged)
    assert worse["against"]["log_loss_difference"] == pytest.approx(difference)
    shown = attempt(f"{AGAINST_LOGGED} --by device").out
    assert re.search(r"slices +FAILED +1 of 4 clearly worse: device desktop", shown)
    assert re.search(r"log loss +passed +better", shown)


@pytest.mark.parametrize(
    ("score", "cause"),
    [(None, "is missing"), (0, "exactly 0"), (1, "exactly 1"), (12.5, '"12.5" is not a prob')],
)
def test_a_bad_logged_score_is_refused_by_row(rows, refused, score, cause):
    day = rows.assign(logged=rows.p)
    day.loc[40, "logged"] = score
    day.to_csv("log.csv", index=False)
    error = refused(AGAINST_LOGGED)
    assert 'log.csv, line 42, column "logged"' in error
    assert cause in error


def test_bad_flags_are_refused(refused):
    for text in ("0.9", "1.1,0.9", "nan,2", "low,high", "0,9,1,1"):
        assert "two numbers" in refused(f"evaluate model new.csv --calibration {text}")
    assert "Give one" in refused("evaluate model new.csv --against model --against-column p")
    assert 'no column "p"' in refused("evaluate model new.csv --against-column p")


def test_the_help_and_the_docs_give_the_default_range(deepcross):
    low, high = DEFAULT_CALIBRATION
    assert f"{low},{high}" in deepcross("evaluate --help").out
    assert f"{low} to {high}" in (Path(__file__).parents[2] / "docs/commands.md").read_text()
