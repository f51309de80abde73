import queue
import shutil
from pathlib import Path

import numpy as np
import pytest

from deepcross._errors import DeepcrossError
from deepcross._export import file
from deepcross._model import folder
from deepcross._runtime import Input, Scorer
from deepcross._serve import server, watch
from deepcross._serve.live_model import LiveModel, breaking_changes
from deepcross._serve.metrics import ServerMetrics

# Unlike the model of `exported`, this one reads a column "time".
WITH_TIME = Path(__file__).parents[1] / "model/stored/version-1/cases/model.onnx"


def follow(path, *, allow_schema_change=False):
    metrics = ServerMetrics(path.parent)
    return LiveModel(path, metrics, threads=1, allow_schema_change=allow_schema_change), metrics


@pytest.mark.parametrize("is_allowed", [False, True])
def test_a_model_with_a_new_column_is_loaded_only_if_allowed(
    exported, tmp_path, caplog, is_allowed
):
    path = shutil.copy(exported, tmp_path / "ads.onnx")
    live, metrics = follow(path, allow_schema_change=is_allowed)
    old = live.served
    shutil.copy(WITH_TIME, path)
    for _ in range(3):
        live.refresh()
    assert (live.served is not old) == is_allowed
    assert caplog.text.count('column "time" is new') == 1
    result = "loaded" if is_allowed else "refused"
    assert f'model_loads_total{{result="{result}"}} 1.0' in metrics.exposition().decode()


def column(role, form="", length=None):
    return Input("x", role, "x", form, dtype=object, row_shape=(length,) if length else ())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (column("categorical"), column("numeric"), "was categorical and is now numeric"),
        (column("vector", length=8), column("vector", length=16), "now a vector of length 16"),
        (column("time", "DD/MM/YYYY"), column("time", "MM/DD/YYYY"), "in the form MM/DD/YYYY"),
        (column("multi"), column("multi", "^"), "now a list joined by '^'"),
    ],
)
def test_a_column_that_is_written_differently_is_a_breaking_change(old, new, words):
    [change] = breaking_changes([old], [new])
    assert words in change
    assert breaking_changes([old], [old]) == breaking_changes([old], []) == []


def test_a_bar_is_the_separator_of_a_list_that_names_none():
    assert breaking_changes([column("multi")], [column("multi", "|")]) == []


@pytest.fixture(scope="module")
def with_data(model, exported, tmp_path_factory):
    """An ONNX file, and the data file that holds its tables."""
    path = tmp_path_factory.mktemp("with_data") / "big.onnx"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "MAX_BYTES", exported.stat().st_size - 20_000)
        file.export(model, path)
    [data] = path.parent.glob("*.data")
    return path, data


def test_a_link_to_a_file_with_data_is_served(exported, with_data, tmp_path):
    (tmp_path / "live.onnx").symlink_to(with_data[0])
    linked = follow(tmp_path / "live.onnx")[0].served.scorer
    feed = {entry.name: entry.missing(1) for entry in linked.inputs}
    np.testing.assert_allclose(linked.score(feed)[0], Scorer(exported).score(feed)[0], atol=1e-6)


def test_a_data_file_that_arrives_late_is_waited_for(exported, with_data, tmp_path):
    path = shutil.copy(exported, tmp_path / "ads.onnx")
    live, _ = follow(path)
    old = live.served
    shutil.copy(with_data[0], path)
    live.refresh()
    assert live.served is old
    shutil.copy(with_data[1], tmp_path)
    live.refresh()
    assert live.served is old  # For all that it knows, the copy is still running.
    live.refresh()
    assert live.served.version == Scorer(with_data[0]).version != old.version


def test_a_folder_that_is_copied_in_manifest_first_is_loaded_once_whole(
    model, tmp_path, monkeypatch
):
    attempts = queue.Queue()

    def load(source, _):
        try:
            folder.load(source)
        except DeepcrossError:
            attempts.put("failed")
            raise
        attempts.put("loaded")

    monkeypatch.setattr(server, "_export", load)
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.01)
    live, new = tmp_path / "live", tmp_path / "new"
    folder.save(model, live)
    shutil.copytree(live, new)
    with server._exported(live, tmp_path):
        assert attempts.get(timeout=30) == "loaded"
        for path in live.glob("*-*"):
            path.unlink()
        (new / "manifest.json").replace(live / "manifest.json")
        assert attempts.get(timeout=30) == "failed"
        for path in new.iterdir():
            shutil.copy(path, live)
        while attempts.get(timeout=30) != "loaded":
            pass


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_metrics_are_served_on_a_full_disk(tmp_path):
    metrics = ServerMetrics(tmp_path)
    metrics.flush()
    [written] = tmp_path.iterdir()
    written.with_suffix(".draft").symlink_to("/dev/full")
    metrics.increment("rows")
    assert b"deepcross_rows_total 1.0" in metrics.exposition()
