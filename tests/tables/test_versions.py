"""A row gets the version of its own time, as `pandas.merge_asof` gives it, also in ONNX."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import deepcross
from deepcross import DeepcrossError
from deepcross._data.values import times
from deepcross._data.values.objects import from_objects
from deepcross._export.graph import Graph
from deepcross._export.times import instant

START = pd.Timestamp("2024-03-01", tz="UTC")


@pytest.fixture(scope="module")
def data():
    """A log and a table of prices by site and ad. Many rows are at the very start of a version."""
    rng = np.random.default_rng(0)

    def rows(count, minutes):
        return pd.DataFrame(
            {
                "site": rng.choice(["news", "TRUE"], count),
                "ad": rng.integers(0, 12, count),
                "time": START + pd.to_timedelta(90 * rng.integers(*minutes, count), "s"),
            }
        )

    prices = rows(250, (0, 60)).drop_duplicates().query("ad < 11")
    prices = prices.assign(price=rng.random(len(prices)).round(4))
    log = rows(1500, (-2, 70)).sort_values("time", ignore_index=True)
    by_hand = pd.merge_asof(log, prices.sort_values("time"), on="time", by=["site", "ad"])
    clicks = (rng.random(len(log)) < by_hand["price"].fillna(0.5)).astype(int)
    return log.assign(click=clicks), prices, by_hand.assign(click=clicks)


@pytest.fixture(scope="module")
def model(fit, data):
    log, prices, _ = data
    table = prices.rename(columns={"ad": "id", "time": "since"})
    join = {"table": table, "on": {"site": "site", "ad": "id"}, "valid_from": "since"}
    return fit(log, join=[join], time="time", ignore=["ad"])


def test_each_row_gets_the_version_of_its_time(model, fit, data):
    log, prices, by_hand = data
    expected = fit(by_hand, time="time", ignore=["ad"]).predict_proba(by_hand)
    assert np.array_equal(model.predict_proba(log), expected)
    # A column that is named as the log's time needs no settings.
    plain = fit(log, join=[prices], time="time", ignore=["ad"])
    assert np.array_equal(plain.predict_proba(log), expected)


def test_a_row_without_a_time_gets_the_latest(model, data):
    latest = data[1].sort_values("time").groupby(["site", "ad"]).tail(1).assign(time=None)
    expected = model.predict_proba(latest)
    assert np.array_equal(model.predict_proba(latest.drop(columns="price")), expected)


def test_the_onnx_file_alone_finds_the_versions_in_any_zone(model, data, tmp_path):
    log = data[0].assign(time=data[0]["time"].dt.tz_convert("Asia/Kolkata"))
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feed = {i.name: log[i.name].astype(str).to_numpy(object) for i in session.get_inputs()}
    assert sorted(feed) == ["ad", "site", "time"]
    assert session.run(None, feed)[0] == pytest.approx(model.predict_proba(log)[:, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("form", "spellings"),
    [
        ("DD/MM/YYYY", ["%d/%m/%Y", "%d/%m/%y %H", "%d/%m/%Y %I:%M %p", "%d/%m/%Y %H:%M:%S %z"]),
        ("MM-DD-YYYY", ["%m-%d-%Y %I:%M:%S%p -03", "%m-%d-%YT%H:%MZ", "%m-%d-%Y %H:%M UTC"]),
        (times.ISO, ["%Y-%m-%dT%H:%M:%S.%f+05:45", "%Y-%m-%d %H:%M:60-00:30", "%Y-%m-%d"]),
        (times.BASIC_ISO, ["%Y%m%dT%H", "%Y%m%dT%H%MZ", "%Y%m%dT%H%M%S.5-0130", "%Y%m%dT%H:%M:%S"]),
        ("YYYYMMDDHHmmss", ["%Y%m%d%H%M%S"]),
        ("YYMMDDHH", ["%y%m%d%H"]),
        (times.EPOCH, ["1710000%H%M%S", "171000%H%M.25"]),
    ],
)
def test_the_graph_reads_an_instant_as_files_do(form, spellings):
    seconds = np.random.default_rng(0).integers(10**8, size=60)
    moments = START + pd.to_timedelta(seconds, "s")
    graph = Graph(reserved=["text", "seconds"])
    graph.output("seconds", instant(graph.input("text", object), form), np.float64)
    proto = graph.without_constants()
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in graph.constants.items()
    )
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    mixed = [moment.strftime(spelling) for moment in moments for spelling in spellings]
    for texts in (["", *mixed], *([text] for text in mixed[: len(spellings)])):
        expected = times.to_times(from_objects(texts), form, is_strict=True).instant
        [found] = session.run(None, {"text": np.array(texts, object)})
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_versions_need_a_time_and_must_differ_in_theirs(fit, data):
    log, prices, _ = data
    with pytest.raises(DeepcrossError, match="each row of the log needs a time"):
        fit(log, join=[{"table": prices, "valid_from": "time"}])
    with pytest.raises(DeepcrossError, match=r'repeats the key site = .* with the same "time"'):
        fit(log, join=[pd.concat([prices, prices[:1]])], time="time")
    with pytest.raises(DeepcrossError, match="must hold dates or timestamps"):
        fit(log, join=[prices.assign(time=range(len(prices)))], time="time")


def test_daily_snapshots_in_folders_are_versions(fit, tmp_path):
    for day, prices in {"2024-03-01": [1, 2], "2024-03-03": [3, 4]}.items():
        (tmp_path / f"day={day}").mkdir()
        pd.DataFrame({"ad": ["a", "b"], "price": prices}).to_csv(
            tmp_path / f"day={day}" / "0.csv", index=False
        )
    days = np.repeat([f"2024-03-0{day}T12:00" for day in range(1, 5)], 50)
    log = pd.DataFrame({"click": np.arange(200) % 3 == 0, "ad": ["a", "b"] * 100, "ts": days})
    model = fit(log, time="ts", join=[{"table": tmp_path, "valid_from": "day"}])
    by_hand = log.assign(price=[1, 2] * 50 + [3, 4] * 50)
    assert np.array_equal(model.predict_proba(log), model.predict_proba(by_hand))
    assert not np.array_equal(model.predict_proba(log), model.predict_proba(log.assign(price=1)))


def test_columns_that_end_a_version_are_left_out(data):
    log, prices, _ = data
    table = prices.sort_values("time")
    table["valid_to"] = table.groupby(["site", "ad"])["time"].shift(-1)
    table["is_current"] = table["valid_to"].isna()
    found = deepcross.inspect(log, "click", time="time", join=[table])
    assert [c["role"] for c in found["columns"][-3:]] == ["numeric", "ignored", "ignored"]


def test_a_date_of_both_folders_is_no_key(tmp_path):
    for day in ("2024-03-01", "2024-03-02"):
        log = pd.DataFrame({"click": [0, 1], "ad": ["a", "b"], "ts": f"{day}T12:00"})
        for name, rows in {"logs": log, "ads": log[["ad"]].assign(price=[1.5, 2])}.items():
            (tmp_path / name / f"date={day}").mkdir(parents=True)
            rows.to_csv(tmp_path / name / f"date={day}" / "0.csv", index=False)
    settings = {"time": "ts", "partitions": True, "join": [tmp_path / "ads"]}
    [join] = deepcross.inspect(tmp_path / "logs", "click", **settings)["joins"]
    assert (join["on"], join["valid_from"], join["match_share"]) == ({"ad": "ad"}, "date", 1)
