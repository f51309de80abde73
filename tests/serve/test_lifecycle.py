import json
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from deepcross._data.synthetic import ad_log
from deepcross._export.file import export
from deepcross._model import folder

REQUEST = {"rows": ad_log(2, seed=1).to_pylist()}


def version(server):
    status, reply = server.ask("/predict", REQUEST)
    assert status == 200
    return reply["model_version"]


def ask_until(server, condition):
    """Send requests until `condition(model_version)` holds. Every one must succeed."""
    deadline = time.monotonic() + 60
    while not condition(version(server)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def begin_request(connection):
    """Send all of a request but its last byte."""
    body = json.dumps(REQUEST).encode()
    connection.request("POST", "/predict", body[:-1], {"Content-Length": str(len(body))})


@pytest.mark.parametrize("workers", [1, 2])
def test_a_new_model_is_picked_up_and_a_damaged_one_is_not(
    serving, exported, train, tmp_path, workers
):
    path = shutil.copy(exported, tmp_path / "ads.onnx")
    with serving(path, "--workers", str(workers), TMPDIR=str(tmp_path)) as server:
        old = version(server)
        refused = f'model_loads_total{{result="refused"}} {workers}'
        ask_until(server, lambda _: len(list(tmp_path.glob("*/metrics-*.json"))) == workers)
        path.write_bytes(exported.read_bytes()[:-1000])
        ask_until(server, lambda _: refused in server.ask("/metrics")[1])
        assert version(server) == old
        export(train(ad_log(500)), path)
        ask_until(server, lambda found: found != old)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="memory is given back through glibc")
def test_reloads_do_not_grow_the_server(serving, train, tmp_path):
    ids = [f"a user with the number {n}" for n in range(60_000)]
    path = tmp_path / "ads.onnx"
    log = {"click": np.arange(2 * len(ids)) % 3 // 2, "user_id": 2 * ids}
    export(train(log, epochs=1, statistics=0), path)
    with serving(path) as server:

        def mebibytes():
            version(server)
            resident_pages = Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]
            return int(resident_pages) / 256

        before = mebibytes()
        for _ in range(3):
            path.touch()
            assert "now serving" in server.process.stderr.readline()
        ask_until(server, lambda _: mebibytes() < before + 8)


def test_a_folder_is_exported_and_followed(serving, model, train, tmp_path):
    folder.save(model, tmp_path / "model")
    with serving(tmp_path / "model", "--name", "ads") as server:
        old = version(server)
        assert server.ask("/v2/models/ads/ready") == (200, {"name": "ads", "ready": True})
        folder.save(train(ad_log(500)), tmp_path / "model")
        ask_until(server, lambda found: found != old)


def test_sigterm_lets_a_running_request_finish(serving, exported):
    with serving(exported) as server, server.connect() as connection:
        begin_request(connection)
        version(server)  # By now the server has seen the first request too.
        server.process.terminate()
        time.sleep(0.5)
        connection.send(b"}")
        assert connection.getresponse().status == 200
        assert server.process.wait(30) == 0


def test_workers_end_with_a_killed_parent(serving, exported, tmp_path):
    with serving(exported, "--workers", "2", TMPDIR=str(tmp_path)) as server:
        version(server)
        server.process.kill()
        server.process.communicate(timeout=60)  # The workers hold its standard error too.
        with pytest.raises(ConnectionRefusedError):
            version(server)


def test_an_empty_token_is_refused(exported, monkeypatch):
    monkeypatch.setenv("DEEPCROSS_TOKEN", " ")
    command = [sys.executable, "-m", "deepcross", "serve", exported, "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "set but empty" in done.stderr) == (2, True)


def test_a_token_guards_all_but_health(serving, exported):
    with serving(exported, DEEPCROSS_TOKEN="open sesame") as server:
        assert server.ask("/predict", REQUEST, Authorization="Bearer open sesame")[0] == 200
        assert server.ask("/predict", REQUEST, Authorization="Bearer open")[0] == 401
        assert server.ask("/metrics")[0] == server.ask("/v2/models/ads")[0] == 401
        assert server.ask("/v2/health/ready")[0] == 200
