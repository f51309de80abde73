"""--partitions, --since and --until give what a file of just those rows and columns gives."""

import json
from pathlib import Path

import pandas as pd
import pytest

from deepcross import DCNClassifier, DeepcrossError, load
from deepcross._data import open_log
from deepcross._data.synthetic import ad_log

TRAIN = "--label click --config small.toml"
WINDOW = "--since 2024-03-12T06:00 --until 2024-03-14"


@pytest.fixture
def rows(here):
    """Four days, which are also in logs/, after a day that cannot be read."""
    frame = ad_log(1920).select(["click", "site", "ad_id", "device"]).to_pandas()
    frame["ts"] = pd.date_range("2024-03-12", periods=len(frame), freq="3min").astype(str)
    frame["date"] = frame["ts"].str[:10]
    for date, day in frame.groupby("date"):
        Path(f"logs/date={date}").mkdir(parents=True)
        day.drop(columns="date").to_csv(f"logs/date={date}/part.csv", index=False)
    Path("logs/date=2024-03-11").mkdir()
    Path("logs/date=2024-03-11/part.csv").write_bytes(b"\0")
    frame.query("'2024-03-12 06' <= ts < '2024-03-14'").to_csv("early.csv", index=False)
    frame.query("ts >= '2024-03-14 12'").to_csv("late.csv", index=False)
    return frame


def weights(model):
    return json.loads(Path(model, "manifest.json").read_text())["files"]["weights"]


@pytest.mark.usefixtures("rows")
def test_every_command_reads_the_window(deepcross, refused):
    early = f"logs --partitions {WINDOW} --time ts --categorical date,ad_id {TRAIN}"
    by_hand = f"early.csv --time ts --categorical date,ad_id {TRAIN}"
    assert deepcross(f"inspect {early}").out == deepcross(f"inspect {by_hand}").out
    for command in ("tune --minutes 0", "train --valid new_days"):
        Path("new_days/date=2024-03-14").mkdir(parents=True, exist_ok=True)
        pd.read_csv("late.csv").drop(columns="date").to_csv(
            "new_days/date=2024-03-14/a", index=False
        )
        deepcross(f"{command} {early} --out windowed")
        deepcross(f"{command} {by_hand} --partitions --out plain")
        assert weights("windowed") == weights("plain")

    # The model reads the partitions again by itself, but does not keep the window.
    late = "windowed logs --since 2024-03-14T12:00"
    for command, figure in (("evaluate", "log_loss"), ("explain", "rows")):
        found = json.loads(deepcross(f"{command} {late} --json").out)
        wanted = json.loads(deepcross(f"{command} plain late.csv --json").out)
        assert found[figure] == pytest.approx(wanted[figure])
    deepcross(f"predict {late} --keep ts,date --out a.csv")
    deepcross("predict plain late.csv --keep ts,date --out b.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    assert "was trained on" in refused("evaluate windowed logs --since 2024-03-13 --against plain")
    assert "one of the inputs" in refused(f"predict {late} --out logs/date=2024-03-12/part.csv")


@pytest.mark.usefixtures("rows")
def test_an_update_takes_the_rest_of_a_file_and_skips_known_ones(deepcross):
    first = "--since 2024-03-12 --until 2024-03-13T12:00"
    deepcross(f"train logs --partitions {first} --time ts {TRAIN} --out first")
    again = deepcross(f"train logs {first} --from first --out next").err
    assert again.count("already been trained on") == 2
    rest = deepcross("train logs --since 2024-03-13T12:00 --from first --out next").err
    assert "skipping" not in rest
    assert load("next")._model.metadata.rows == 1920


@pytest.mark.usefixtures("rows")
def test_a_folders_column_needs_the_flag(refused):
    assert "give --partitions" in refused(
        f"train logs --since 2024-03-12 --time date {TRAIN} --out m"
    )


def test_the_estimator_chooses_rows_to_fit_and_scores_them_all(rows):
    small = {"members": 1, "epochs": 2, "hidden": (16,), "threads": 1, "random_state": 0}

    def scores(frame, **window):
        model = DCNClassifier(time="ts", **small, **window)
        return model.fit(frame.drop(columns="click"), frame["click"]).predict_proba(rows)

    windowed = scores(rows, since="2024-03-12T06:00", until="2024-03-14")
    assert (windowed == scores(pd.read_csv("early.csv"))).all()


@pytest.mark.parametrize(
    "uri",
    [
        "s3://id:hunter2@logs/a",
        "s3://id:hunter2/more@logs/a",
        "s3://logs/a?secret_key=hunter2",
        "abfs://logs@account/a?sv=1&sig=hunter2",
        "https://id:hunter2@localhost/a",
        "s3:/id:hunter2@logs/a",
    ],
)
def test_a_key_in_a_uri_is_refused_and_not_shown(uri):
    with pytest.raises(DeepcrossError, match="BUCKET/NAME") as caught:
        open_log([uri, "clicks.csv"])
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "line",
    [
        "train clicks.csv --label click --out {}",
        "train clicks.csv --label click --config {} --out out",
        "train clicks.csv --label click --scratch {} --out out",
        "evaluate model new.csv --against {}",
        "predict model new.csv --out {}",
        "serve model --events {}",
    ],
)
def test_no_flag_shows_a_key(line, refused):
    error = refused(line.format("s3://id:hunter2@logs/a"))
    assert "with no key" in error
    assert "hunter2" not in error
