"""A store that refuses or goes away gives a clear error, and is left with no half of anything."""

import os
from pathlib import Path

import pandas as pd
import pytest

from deepcross import DeepcrossError, load
from deepcross._data import open_log
from deepcross._files import atomic_write
from deepcross._stores import locate
from deepcross._training import checkpoint

pytestmark = pytest.mark.store

TRAIN = "--label click --config small.toml"
READS = [
    "train {}/clicks.csv --label click --out out",
    "inspect {}/*.csv --label click",
    "train new.csv --from {}/model --out out",
    "predict {}/model new.csv --out scores.csv",
]
WRITES = [
    "train clicks.csv --label click --out {}/out",
    "predict model new.csv --out {}/scores.csv",
    "export model --out {}/model.onnx",
    "explain model new.csv --out {}/report.html",
]


@pytest.mark.parametrize("line", READS + WRITES)
@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_is_named_as_the_cause(line, variable, refused, s3, monkeypatch):
    s3.copy("clicks.csv", "model")
    monkeypatch.setenv(variable, "mistyped")
    error = refused(line.format(s3))
    assert str(s3) in error
    assert "the store refused the key" in error
    assert "mistyped" not in error


@pytest.mark.parametrize("line", WRITES)
def test_a_key_that_only_reads_is_refused_before_training(line, attempt, s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "reader-secret")
    result = attempt(line.format(s3))
    assert (result.code, s3.names()) == (2, [])
    assert "the key may write there" in result.err
    assert "epoch" not in result.err


@pytest.mark.parametrize("line", READS + WRITES)
@pytest.mark.usefixtures("s3")
def test_a_missing_bucket_is_named(line, refused):
    assert "there is no bucket s3://absent" in refused(line.format("s3://absent"))


def test_a_missing_object_gets_a_suggestion(refused, s3):
    s3.copy("clicks.csv")
    assert 'Did you mean "clicks.csv"' in refused(f"inspect {s3}/click.csv --label click")
    assert "does not exist" in refused(f"predict {s3}/model new.csv --out scores.csv")
    assert "does not exist" in refused(f"serve {s3}/model.onnx")


@pytest.mark.parametrize("name", ["clicks.csv", "clicks.parquet"])
@pytest.mark.parametrize("max_copy_bytes", [0, 1 << 20])
def test_a_log_that_is_cut_off_trains_no_model(
    name, max_copy_bytes, refused, s3, proxy, monkeypatch
):
    monkeypatch.setattr("deepcross._data.readers.objects.MAX_COPY_BYTES", max_copy_bytes)
    pd.read_csv("clicks.csv").to_parquet("clicks.parquet")
    s3.copy(name)
    proxy.cut = f"GET .*/{name}"
    error = refused(f"train {s3}/{name} {TRAIN} --out {s3}/out")
    assert f"cannot read {s3}/{name}: the connection failed" in error
    assert s3.names() == [name]


@pytest.mark.parametrize("name", ["clicks.csv", "clicks.parquet"])
def test_a_later_pass_that_is_cut_off_is_no_shorter_log(name, here, s3, proxy, monkeypatch):
    monkeypatch.setattr("deepcross._data.readers.objects.MAX_COPY_BYTES", 0)
    pd.read_csv("clicks.csv").to_parquet("clicks.parquet")
    s3.copy(name)
    log = open_log(f"{s3}/{name}")
    assert sum(map(len, log.batches(log.columns))) == 3000
    proxy.cut = f"GET .*/{name}"
    with pytest.raises(DeepcrossError, match="the connection failed"):
        list(log.batches(log.columns))


def test_an_object_that_is_replaced_between_passes_is_an_error(s3, monkeypatch):
    monkeypatch.setattr("deepcross._data.readers.objects.MAX_COPY_BYTES", 0)
    s3.put("log.csv", b"y,ad\n1,a\n")
    log = open_log(f"{s3}/log.csv")
    s3.put("log.csv", b"y,ad\n0,b\n")
    with pytest.raises(DeepcrossError, match="another object took its place"):
        list(log.batches(["y"]))


@pytest.mark.parametrize("part", ["statistics", "manifest"])
def test_a_save_that_is_cut_off_leaves_the_old_model_or_none(part, deepcross, refused, s3, proxy):
    s3.copy("model")
    rows = pd.read_csv("new.csv")
    proxy.cut = f"PUT .*/{part}"
    for out in ("model", "other"):
        error = refused(f"train new.csv {TRAIN} --out {s3}/{out}")
        assert f"cannot write {s3}/{out}/{part}" in error
        assert "the connection failed" in error
    assert (load(f"{s3}/model").predict_proba(rows) == load("model").predict_proba(rows)).all()
    assert "other/manifest.json" not in s3.names()
    proxy.cut = None
    deepcross(f"train new.csv {TRAIN} --out {s3}/other --resume")
    deepcross(f"predict {s3}/other new.csv --out scores.csv")


def test_a_job_resumes_from_its_checkpoint_in_the_store(deepcross, refused, s3, proxy, monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS", 0)
    line = f"train clicks.csv {TRAIN} --out {s3}/out"
    proxy.cut = "PUT .*/weights"
    refused(line)
    assert "out.checkpoint" in s3.names()
    proxy.cut = None
    assert "resuming after" in deepcross(f"{line} --resume").err
    assert s3.get("out/manifest.json") == Path("model/manifest.json").read_bytes()
    assert "out.checkpoint" not in s3.names()


@pytest.mark.parametrize("number", [1, 3])
def test_an_upload_that_loses_one_piece_publishes_nothing(number, s3, proxy):
    s3.put("scores.csv", b"old")
    proxy.cut = rf"PUT .*partNumber={number}\b"
    with (
        pytest.raises(DeepcrossError, match="the connection failed"),
        atomic_write(locate(f"{s3}/scores.csv")) as draft,
    ):
        draft.write_bytes(os.urandom(25 << 20))
    assert s3.get("scores.csv") == b"old"


def test_a_model_that_is_cut_off_is_not_called_damaged(refused, s3, proxy):
    s3.copy("model")
    for part in ("manifest", "weights"):
        proxy.cut = f"GET .*/{part}"
        assert "the connection failed" in refused(f"predict {s3}/model new.csv --out scores.csv")
