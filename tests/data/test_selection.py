"""Folders as columns, and the rows of a window of time."""

from pathlib import Path

import pandas as pd
import pytest

from deepcross._data import open_log
from deepcross._data.selection import parts_in
from deepcross._data.window import Window
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError

TIMES = pd.date_range("2024-03-11", periods=160, freq="90min")


@pytest.fixture
def chosen(read, tmp_path):
    """The column "n" of the rows in a window."""

    def choose(since="", until="", *, time="", pattern=""):
        window = Window.parse(since, until, time=time)
        return read(parts_in(window, [tmp_path / pattern], Dialect()), columns=["n"])["n"]

    return choose


def cells(log):
    [batch] = log.batches(log.columns)
    return {name: batch.categories(name).tolist()[0] for name in log.columns}


def test_folders_add_columns_only_if_asked(write, tmp_path):
    write("y,site\n1,own\n", "date=2024-03-15/ad=a%2Fb/site=x/to=__HIVE_DEFAULT_PARTITION__/f.csv")
    own = {"y": "1", "site": "own"}
    assert cells(open_log(tmp_path)) == own
    added = {"date": "2024-03-15", "ad": "a/b", "to": None}
    assert cells(open_log(tmp_path, partitions=True)) == own | added


def test_a_file_outside_the_partitions_is_an_error(write, tmp_path):
    write("y,ad\n1,a\n", "day=1/part.csv")
    write("y,ad\n1,a\n", "stray.csv")
    with pytest.raises(DeepcrossError, match=r'stray\.csv has no column "day"'):
        list(open_log(tmp_path, partitions=True).batches(["day"]))


@pytest.mark.parametrize(
    "folder",
    [
        "date=%Y-%m-%d",
        "dt=%Y%m%d/hour=%H",
        "year=%Y/month=%m/day=%d",
        "site=a/ds=%Y-%m-%d-%H",
        "month=%Y-%m/day=%d",
    ],
)
@pytest.mark.parametrize(("time", "pattern"), [("", ""), ("ts", ""), ("ts", "**/*.csv")])
def test_folders_outside_the_window_are_not_opened(
    folder, time, pattern, write, chosen, monkeypatch
):
    inside = set()
    for n, moment in enumerate(TIMES[40:104:4]):
        is_inside = moment.day in (15, 16)
        content = f"n,ts\n{n},{moment}\n" if is_inside else b"\0"
        path = write(content, f"{moment.strftime(folder)}/{n:02}.csv")
        inside |= {*path.parents} if is_inside else set()
    listed, iterdir = set(), Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.add(path) or iterdir(path))
    assert chosen("2024-03-15", "2024-03-17", time=time, pattern=pattern) == list(
        map(str, range(6, 14))
    )
    assert listed
    assert listed <= inside


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times,
        lambda times: times.tz_localize("UTC").tz_convert("Asia/Kolkata"),
        lambda times: times.strftime("%d/%m/%Y %H:%M"),
        lambda times: times.strftime("%Y%m%d%H%M"),
        lambda times: times.as_unit("ms").astype("int64"),
    ],
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.usefixtures("small_batches")
def test_since_is_inclusive_and_until_is_not(spell, form, chosen, tmp_path):
    frame = pd.DataFrame({"n": range(len(TIMES)), "ts": spell(TIMES)})
    getattr(frame, f"to_{form}")(tmp_path / "log", index=False)
    wanted = frame["n"][(TIMES >= "2024-03-12 01:30") & (TIMES < "2024-03-15")].astype(str).tolist()
    assert chosen("2024-03-12T01:30", "2024-03-15", time="ts") == wanted
    assert chosen("2024-03-12T03:30+02:00", "2024-03-14T19:00-05:00", time="ts") == wanted


def test_folders_in_local_time_need_the_offset(write, chosen, caplog):
    write("n,ts\n1,2024-03-14T23:00-05:00\n", "date=2024-03-14/part.csv")
    write("n,ts\n2,2024-03-15T01:00-05:00\n3,2024-03-15T23:00-05:00\n", "date=2024-03-15/part.csv")
    assert chosen("2024-03-15T00:00-05:00", "2024-03-16T00:00-05:00", time="ts") == ["2", "3"]
    assert "outside the date of its folder" not in caplog.text
    assert chosen("2024-03-15", "2024-03-16", time="ts") == ["2"]
    assert "outside the date of its folder" in caplog.text


def test_rows_with_no_time_are_left_out_with_a_warning(write, chosen, caplog):
    write("n,ts\n1,\n2,2024-03-15\n", "log.csv")
    assert chosen("2024-03-01", time="ts") == ["2"]
    assert "rows with no time" in caplog.text


def test_errors_count_lines_as_the_file_does(write):
    path = write("n,ts\n1,2024-03-14\n2,2024-03-15\nx,2024-03-15\n")
    log = open_log(parts_in(Window.parse("2024-03-15", "", time="ts"), [path], Dialect()))
    with pytest.raises(DeepcrossError, match='line 4, column "n"'):
        next(log.batches(["n"])).numbers("n")


@pytest.mark.parametrize(
    ("name", "ts", "window", "words"),
    [
        ("a.csv", "2024-03-15", ("15/03/2024", "", "ts"), "is not a date"),
        ("a.csv", "2024-03-15", ("2024-03-15", "2024-03-15", "ts"), "the day after it"),
        ("a.csv", "2024-03-15", ("2024-03-16", "", "ts"), "run from 2024-03-15"),
        ("a.csv", "2024-03-15", ("2024-03-15", "", ""), "has no time by which"),
        ("a.csv", "2024-03-15", ("2024-03-15", "", "tz"), 'has no column "tz"'),
        ("a.csv", "03/04/2024", ("2024-03-15", "", "ts"), "two different days"),
        ("a.csv", "17", ("2024-03-15", "", "ts"), "an order, but no dates"),
        ("a.csv", "soon", ("2024-03-15", "", "ts"), 'line 2, column "ts"'),
        ("signup=2024-03-15/a.csv", "x", ("2024-03-15", "", ""), "has no time by which"),
        ("date=2024-03-15/a.csv", "x", ("2024-03-15T12:00", "", ""), "only a part"),
        ("date=2024-03-15/a.csv", "x", ("2024-03-16", "", ""), "has no rows from 2024-03-16"),
    ],
)
def test_a_window_that_cannot_be_applied_is_an_error(name, ts, window, words, write, chosen):
    write(f"n,ts\n1,{ts}\n", name)
    since, until, time = window
    with pytest.raises(DeepcrossError, match=words):
        chosen(since, until, time=time)
