"""Logs and results in a store are what they would be on disk."""

import gzip
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import deltalake
import pandas as pd
import pytest

from deepcross import load
from deepcross._data import open_log
from deepcross._data.synthetic_feed import feed_log
from deepcross._export import file
from deepcross._training import checkpoint

pytestmark = pytest.mark.store

TRAIN = "--label click --config small.toml"


def column(source, name):
    return [cell for b in open_log(source).batches([name]) for cell in b.categories(name).tolist()]


def test_a_model_from_a_store_to_a_store_is_the_same_model(deepcross, s3, monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS", 0)
    s3.copy("clicks.csv", "new.csv", "small.toml")
    deepcross(f"train clicks.csv --valid new.csv {TRAIN} --out here")
    files = f"{s3}/clicks.csv --valid {s3}/new.csv --config {s3}/small.toml"
    deepcross(f"train {files} --label click --out {s3}/model")
    stored = {n.removeprefix("model/"): s3.get(n) for n in s3.names() if "model" in n}
    assert stored == {path.name: path.read_bytes() for path in Path("here").iterdir()}


def test_an_update_replaces_the_model_and_skips_known_files(deepcross, s3):
    s3.copy("clicks.csv", "new.csv", "model")
    result = deepcross(f"train {s3}/*.csv --from {s3}/model --out {s3}/model")
    assert f"skipping {s3}/clicks.csv" in result.err
    deepcross("train new.csv --from model --out model")
    assert [name for name in s3.names() if "model" in name] == sorted(
        map(str, Path().glob("model/*"))
    )


def test_scores_figures_and_reports_are_those_of_files(deepcross, refused, s3):
    s3.copy("new.csv", "model")
    for name in ("scores.csv", "scores.parquet", "report.html"):
        command = "explain" if name.endswith("html") else "predict"
        deepcross(f"{command} model new.csv --out {name}")
        deepcross(f"{command} {s3}/model {s3}/new.csv --out {s3}/{name}")
        assert s3.get(name) == Path(name).read_bytes()
    gate = "evaluate {0}/model {0}/new.csv --against {0}/model --calibration 0,inf --json"
    assert deepcross(gate.format(s3)).out == deepcross(gate.format(".")).out
    assert "one of the inputs" in refused(f"predict model {s3}/n*.csv --out {s3}/new.csv")
    assert "is not a model" in refused(f"train clicks.csv {TRAIN} --out {s3}")
    assert not [name for name in s3.names() if "draft" in name]


def test_python_saves_loads_and_updates(here, s3):
    rows, model = pd.read_csv("new.csv"), load("model")
    model.save(f"{s3}/model")
    assert (load(f"{s3}/model").predict_proba(rows) == model.predict_proba(rows)).all()
    model.fit(rows.drop(columns="click"), rows["click"], init_model=f"{s3}/model")


def test_tune_keeps_its_settings_beside_the_model(deepcross, s3):
    deepcross(f"tune clicks.csv {TRAIN} --minutes 0 --out {s3}/tuned")
    assert {"tuned/manifest.json", "tuned/tuned.toml"} <= set(s3.names())


def test_an_onnx_file_is_exported_and_served(deepcross, serving, s3, monkeypatch):
    deepcross("export model --out model.onnx")
    with monkeypatch.context() as patch:
        patch.setattr(file, "MAX_BYTES", Path("model.onnx").stat().st_size - 10_000)
        deepcross(f"export model --out {s3}/model.onnx")
    assert len(s3.names()) == 2
    with serving(f"{s3}/model.onnx") as server:
        assert server.ask("/v2/models/model/ready")[0] == 200
    deepcross(f"export model --out {s3}/model.onnx")
    assert s3.names() == ["model.onnx"]
    assert s3.get("model.onnx") == Path("model.onnx").read_bytes()


def test_events_come_from_a_store(deepcross, s3):
    Path("feed").mkdir()
    for day, name in enumerate(["first.csv", "feed/next.csv"]):
        feed_log(2000, first_day=day).to_pandas().to_csv(name, index=False)
    s3.copy("feed")
    s3.put("feed/later.csv.tmp", b"half a \0")
    deepcross(f"train first.csv {TRAIN} --time time --user user_id --item story --out model")
    line = "evaluate model feed --json"
    with_events = deepcross(f"{line} --events {s3}/feed").out
    assert with_events == deepcross(f"{line} --events feed").out != deepcross(line).out


def test_a_listing_of_over_a_thousand_objects_is_whole(s3):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: s3.put(f"log/{n:04}.csv", b"n,ad\n%d,a\n" % n), range(1100)))
    assert column(f"{s3}/log", "n") == list(map(str, range(1100)))
    assert column(f"{s3}/log/*99.csv", "n") == list(map(str, range(99, 1100, 100)))


@pytest.mark.parametrize("pattern", ["", "/", "/**/*.csv", "/*/*.csv", "/*", "/**", "/da[y]=?"])
def test_folders_and_globs_skip_what_is_hidden(pattern, s3):
    for name in ("day=2/b", "day=1/a b+%41é", "_temporary/c", "day=1/_temporary/d", "day=1/.e"):
        s3.put(f"log/{name}.csv", f"y,name\n0,{name}\n".encode())
    assert column(f"{s3}/log{pattern}", "name") == ["day=1/a b+%41é", "day=2/b"]


@pytest.mark.parametrize("name", ["log.csv", "log.gz", "log.jsonl", "log.parquet"])
def test_a_large_object_is_streamed(name, s3, monkeypatch):
    monkeypatch.setattr("deepcross._data.readers.objects.MAX_COPY_BYTES", 0)
    monkeypatch.setattr("deepcross._data.readers.objects.REQUEST_BYTES", 1 << 16)
    frame = pd.DataFrame({"n": range(50_000), "ad": "a"})
    text = frame.to_csv(index=False).encode()
    contents = {
        "log.csv": text,
        "log.gz": gzip.compress(text),
        "log.jsonl": frame.to_json(orient="records", lines=True).encode(),
        "log.parquet": frame.to_parquet(row_group_size=20_000),
    }
    s3.put(name, contents[name])
    assert column(f"{s3}/{name}", "n") == list(map(str, range(50_000)))


@pytest.mark.parametrize("pattern", ["", "/*/*.csv", "/**/*.csv"])
def test_no_request_touches_a_folder_outside_the_window(pattern, deepcross, s3, proxy):
    for day in (14, 15, 16):
        s3.put(f"log/date=2024-03-{day}/part.csv", Path("new.csv").read_bytes())
    window = "--since 2024-03-15 --until 2024-03-16 --partitions --keep date"
    deepcross(f"predict model {s3}/log{pattern} {window} --out {s3}/scores.csv")
    assert pd.read_csv(io.BytesIO(s3.get("scores.csv")))["date"].tolist() == ["2024-03-15"] * 700
    requests = unquote(" ".join(proxy.requests))
    assert [day for day in (14, 15, 16) if f"date=2024-03-{day}" in requests] == [15]


def test_a_delta_table_is_read_at_its_current_version(refused, s3):
    rows = pd.DataFrame({"n": range(6), "site": ["a b", "c/d", "é"] * 2})
    deltalake.write_deltalake("table", rows, partition_by=["site"])
    deltalake.DeltaTable("table").delete("n = 1 or n = 3")
    s3.copy("table")
    found = zip(column(f"{s3}/table", "n"), column(f"{s3}/table", "site"), strict=True)
    assert sorted(found) == [("0", "a b"), ("2", "é"), ("4", "c/d"), ("5", "é")]
    assert "in the Delta format" in refused(f"inspect {s3}/table/*/*.parquet --label n")
