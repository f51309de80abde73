"""The server's history equals that of `predict`, however the files of events arrive."""

import gzip
import itertools
import logging
import os
import re
import shutil
import time

import numpy as np
import pandas as pd
import pytest

from deepcross._data.readers import growing
from deepcross._dialect import Dialect
from deepcross._export.file import export
from deepcross._serve import event_folder, json_routes, live_history
from deepcross._serve.live_model import EventSource, LiveModel
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.rows import Rows


class Feed:
    """A served model in this process, which reads its folder when it is asked for scores."""

    def __init__(self, path, folder, dialect):
        self.folder = folder
        source, metrics = EventSource(folder, dialect), ServerMetrics(folder.parent)
        self.live = LiveModel(path, metrics, threads=1, allow_schema_change=False, events=source)

    def reply(self, rows):
        self.live.follow_events()
        return json_routes.predict({"rows": rows.to_dict("records")}, self.live.served)

    def status(self):
        self.live.follow_events()
        return self.live.served.history.status()

    def append(self, name, data):
        with (self.folder / name).open("ab") as file:
            file.write(data)


@pytest.fixture
def start(saved, tmp_path):
    (tmp_path / "live").mkdir()
    shutil.copy(saved / "model.onnx", tmp_path)
    return lambda **dialect: Feed(tmp_path / "model.onnx", tmp_path / "live", Dialect(**dialect))


@pytest.fixture
def feed(start):
    return start()


@pytest.fixture(scope="module")
def events(next_day):
    return next_day[:400]


@pytest.fixture(scope="module")
def has_counted(estimator, next_day):
    """Whether a feed scores as `predict` does with these events, before, among and after them."""
    rows = next_day[:460:4]

    def check(feed, events, model=estimator):
        expected = model.predict_proba(rows, events=events)[:, 1]
        return np.abs(feed.reply(rows)["probabilities"] - expected).max() < 1e-5

    return check


def csv(rows, **options):
    return rows.to_csv(index=False, **options).encode()


def json_lines(rows):
    return rows.to_json(orient="records", lines=True).encode()


@pytest.mark.parametrize("own", [["story"], ["user_id"], ["time"]])
def test_candidates_that_share_a_context_have_their_own_history(feed, estimator, events, own):
    events.to_csv(feed.folder / "a.csv", index=False)
    feed.live.follow_events()
    context, candidates = events.to_dict("records")[-1], events[own]
    found = Rows(candidates.to_dict("records"), context).score(feed.live.served)
    whole = pd.DataFrame([context | row for row in candidates.to_dict("records")])
    expected = estimator.predict_proba(whole, events=events)[:, 1]
    assert found.outputs["probability"] == pytest.approx(expected, abs=1e-5)


def test_the_check_notices_one_event(feed, events, has_counted):
    assert has_counted(feed, None)
    feed.append("a.csv", csv(events))
    assert has_counted(feed, events)
    assert not has_counted(feed, events[:-1])


FORMS = {
    "csv": csv,
    "excel": lambda rows: b"\xef\xbb\xbf" + csv(rows, sep=";", quoting=1, lineterminator="\r\n"),
    "no last line break": lambda rows: csv(rows).rstrip(),
    "id last": lambda rows: csv(
        rows[["time", "story", "click", "user_id"]].rename(columns=str.upper)
    ),
    "json": json_lines,
    "gzip": lambda rows: gzip.compress(csv(rows)),
    "parquet": lambda rows: rows.to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_is_written_bit_by_bit_counts_once(feed, events, has_counted, form):
    data = FORMS[form](events)
    cuts = sorted([0, 2, 9, *np.random.default_rng(0).integers(len(data), size=40), len(data)])
    for first, last in itertools.pairwise(cuts):
        feed.append("events", data[first:last])
        feed.status()
    assert has_counted(feed, events)
    assert feed.status().bad_lines == feed.status().unreadable_files == 0


def test_other_encodings_and_cells_of_several_lines(start, events, has_counted):
    feed = start(encoding="utf-16")
    text = events.assign(title='a "b",\nc').to_csv(index=False)
    feed.append("a.csv", text.encode("utf-16"))
    assert has_counted(feed, events)


@pytest.mark.parametrize("form", ["csv", "no last line break", "parquet"])
def test_copies_renames_and_rewrites_count_once(feed, start, events, has_counted, form):
    write, folder = FORMS[form], feed.folder
    steps = [
        lambda: (folder / "a").write_bytes(write(events[:100])),
        lambda: (folder / "a").rename(folder / "b"),
        lambda: shutil.copy(folder / "b", folder / "c"),
        lambda: (folder / "b").write_bytes(write(events[:200])),
        lambda: (folder / "a.tmp").write_bytes(write(events[200:])),
        lambda: (folder / "a.tmp").rename(folder / "c"),
    ]
    for step, count in zip(steps, [100, 100, 100, 200, 200, 400], strict=True):
        step()
        assert has_counted(feed, events[:count])
    assert has_counted(start(), events)  # After a restart.
    (folder / "b").unlink()
    assert has_counted(feed, events)


@pytest.mark.parametrize("size", [20, 100])
def test_files_that_are_joined_end_to_end_count_once(feed, estimator, events, has_counted, size):
    parts = [events[start : start + size] for start in range(0, 4 * size, size)]
    for number, part in enumerate(parts[:3]):
        feed.append(f"{number}.csv", csv(part))
    assert has_counted(feed, events[: 3 * size])
    feed.append("merged.parquet", pd.concat([parts[1], parts[0], *parts[2:]]).to_parquet())
    assert has_counted(feed, events[: 4 * size])
    assert has_counted(feed, feed.folder)


@pytest.mark.parametrize("row", [0, 20, 380])
def test_an_edited_file_is_not_counted_again(feed, events, caplog, row):
    feed.append("a.csv", csv(events.drop(index=row)))
    feed.status()
    (feed.folder / "a.csv").write_bytes(csv(events))
    assert feed.status().events["on_time"] == 400
    assert "a.csv was changed in events that have been counted" in caplog.text


def test_a_writer_may_rest_within_a_line(feed, events, has_counted, monkeypatch):
    monkeypatch.setattr(event_folder, "FINISHED_SECONDS", 0)
    data = csv(events[["time", "click", "user_id", "story"]])
    for part in (data[:-3], b"", data[-3:]):
        if part:
            feed.append("a.csv", part)
        feed.status()
    assert has_counted(feed, events)


def test_cells_of_several_lines_may_span_reads(feed, events, has_counted, monkeypatch):
    monkeypatch.setattr(growing, "READ_BYTES", 997)
    feed.append("a.csv", csv(events.assign(title='a "b",\nc\nd')))
    assert has_counted(feed, events)
    assert feed.status().bad_lines == 0


def test_bad_lines_are_counted_and_cost_no_good_one(feed, events, has_counted, caplog):
    time_ = events["time"].iloc[9]
    bad_csv = [
        b"1,2",
        b"\xff\xfe,\x00",
        b'1,"open quote,1,a,b',
        b"click,time,user_id,story,device",
        b"1,yesterday,1,a,b",
        b"1,,1,a,b",
        b"1,2024-02-30T00:00:00,1,a,b",
        f"maybe,{time_},1,a,b".encode(),
        f",{time_},1,a,b".encode(),
    ]
    bad_json = [b"{", b"[1]", b"[" * 100_000, b"{}", b'{"click": 1, "time": [1], "story": {}}']
    for name, data, bad in [
        ("a.csv", csv(events[:200]), bad_csv),
        ("b.jsonl", json_lines(events[200:]), bad_json),
    ]:
        lines = data.splitlines()
        for number, line in enumerate(bad):
            lines.insert(1 + 17 * number, line)
        feed.append(name, b"\n".join([*lines, b""]))
    events[:3].assign(time=None).to_parquet(feed.folder / "c.parquet")
    assert has_counted(feed, events)
    assert feed.status().bad_lines == len(bad_csv) + len(bad_json) + 3
    assert "a.csv: skipping lines" in caplog.text


def test_unreadable_files_are_counted_and_named(feed, events, has_counted, caplog, monkeypatch):
    monkeypatch.setattr(event_folder, "GRACE_SECONDS", 0)
    feed.append("a.csv", csv(events.drop(columns="story")))
    feed.append("b.parquet", events.to_parquet()[:-10])
    feed.append("c.csv.gz", gzip.compress(b"")[:-3])
    os.mkfifo(feed.folder / "d")
    feed.append("e.csv", csv(events))
    feed.append("f.jsonl", json_lines(events.rename(columns={"story": "storyId"})))
    assert has_counted(feed, events)
    assert feed.status().unreadable_files == 5
    assert 'a.csv has no column "story"' in caplog.text


def test_late_and_future_times_do_no_harm(feed, events, first_days, has_counted, monkeypatch):
    monkeypatch.setattr(live_history, "SEGMENT_EVENTS", 10)
    future = events[:30].assign(time="2094-01-01T00:00:00")
    for name, rows in {
        "a": events[100:],
        "b": future,
        "c": first_days[:20],
        "d": events[:100],
    }.items():
        feed.append(name, csv(rows))
        status = feed.status()
    assert has_counted(feed, events)
    assert status.events == {
        "on_time": 300,
        "late": 100,
        "future": 30,
        "dropped": 0,
        "before_training": 20,
        "repeated": 0,
    }
    newest = pd.Timestamp(events["time"].max(), tz="UTC").timestamp()
    assert status.lag_seconds == pytest.approx(time.time() - newest, abs=60)


def test_a_long_feed_is_settled_and_still_exact(feed, estimator, next_day, monkeypatch):
    monkeypatch.setattr(live_history, "SEGMENT_EVENTS", 100)
    monkeypatch.setattr(live_history, "UNSETTLED_EVENTS", 100)
    for number, part in enumerate([1, 2, 0, 4, 3, 5]):
        feed.append(str(number), csv(next_day[1000 * part : 1000 * part + 1000]))
    rows = next_day[-100:]
    expected = estimator.predict_proba(rows, events=next_day)[:, 1]
    assert feed.reply(rows)["probabilities"] == pytest.approx(expected, abs=1e-5)
    store = feed.live.served.history._history.store
    assert sum(len(segment.events) for segment in store.recent) < 200
    assert "without history" in feed.reply(next_day[2000:2001])["warnings"][0]


def test_a_new_model_counts_only_what_it_was_not_trained_on(
    feed, fit, estimator, events, has_counted
):
    feed.append("a.csv", csv(events))
    assert has_counted(feed, events)
    updated = fit(events[:200], options={"init_model": estimator})
    export(updated._model, feed.folder.with_name("model.onnx"))
    feed.live.refresh()
    assert has_counted(feed, events[200:], updated)


def test_a_stopped_feed_is_reported(feed, events, next_day, caplog):
    caplog.set_level(logging.INFO, "deepcross")
    feed.append("a.csv", csv(events[:300]))
    os.utime(feed.folder / "a.csv", (time.time() - 3600,) * 2)
    assert feed.status().has_stopped
    assert "the feed has stopped: no event has come for 60 min" in caplog.text
    assert "the history is stale" in feed.reply(next_day[1000:1001])["warnings"][0]
    feed.append("b.csv", csv(events[300:]))
    os.utime(feed.folder / "b.csv", (time.time() - 280,) * 2)  # Within the delay.
    assert not feed.status().has_stopped
    assert "the feed is back" in caplog.text
    assert "warnings" not in feed.reply(next_day[400:401])


def test_a_real_server_on_every_route(serving, fit, first_days, events, next_day, tmp_path):
    model = fit(first_days[-3000:], epochs=1, ignore=["user_id"])  # Only history reads the user.
    export(model._model, tmp_path / "model.onnx")
    (tmp_path / "live").mkdir()
    context = next_day.iloc[410].drop(["click", "story"]).to_dict()
    rows = pd.DataFrame([context | {"story": f"story-{number}"} for number in range(1, 9)])
    expected = model.predict_proba(rows, events=events)[:, 1]
    with serving(tmp_path / "model.onnx", "--events", tmp_path / "live") as server:
        (tmp_path / "live" / "a.csv").write_bytes(csv(events))
        deadline = time.monotonic() + 30
        while 'events_total{result="on_time"} 400.0' not in server.ask("/metrics")[1]:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        _, reply = server.ask("/predict", {"rows": rows.to_dict("records")})
        assert reply["probabilities"] == pytest.approx(expected, abs=1e-5)
        candidates = rows[["story"]].to_dict("records")
        _, reply = server.ask("/rank", {"context": context, "candidates": candidates})
        ranked = [entry["probability"] for entry in reply["ranking"]]
        assert ranked == pytest.approx(sorted(expected, reverse=True), abs=1e-5)
        inputs = [
            {
                "name": entry["name"],
                "datatype": "BYTES",
                "shape": [8],
                "data": [*map(str, rows[entry["name"]])],
            }
            for entry in server.ask("/v2/models/model")[1]["inputs"]
        ]
        _, reply = server.ask("/v2/models/model/infer", {"inputs": inputs})
        assert reply["outputs"][0]["data"] == pytest.approx(expected, abs=1e-5)
        status, reply = server.ask(
            "/predict", {"rows": rows.drop(columns="user_id").to_dict("records")}
        )
        assert (status, reply["error"][:26]) == (400, 'column "user_id" is absent')
        assert re.search(r"^deepcross_feed_lag_seconds \d", server.ask("/metrics")[1], re.MULTILINE)
