"""Check that a refactoring changed no result: train with two revisions, and compare bit for bit.

    python benchmarks/unchanged.py REVISION [--cache DIR]

Each case is trained by REVISION and by the working tree, on the same synthetic logs. The weights,
vocabularies, statistics, scores, ONNX outputs, server replies and reports must be identical.
Rounding differs between CPUs, which is why both sides run here and no figure is stored.
"""

import argparse
import contextlib
import io
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from harness import HERE, table

SMALL = "small.parquet --label click --config small.toml"
# The arguments of `train` in each case. An update comes after the model that it starts from.
CASES = {
    "default": "small.parquet --label click --ignore weight",
    "v1": f"{SMALL} --cross v1",
    "v2": f"{SMALL} --cross v2 --structure stacked",
    "low-rank": f"{SMALL} --structure cross-only --valid later.parquet",
    "mix": f"{SMALL} --cross mix",
    "gated": f"{SMALL} --cross gated --weight weight --negative-rate 0.5",
    "plain": "small.parquet --label click --plain --epochs 2",
    "time": f"{SMALL} --time time --weight weight --negative-rate 0.5",
    "from": "later.parquet --from ../models/time --negative-rate 0.5",
    "from-plain": "later.parquet --from ../models/plain",
    "workers": f"{SMALL} --workers 2",
    "workers-gated": f"{SMALL} --workers 2 --cross gated",
    "shards": "large.parquet --label click --config capped.toml",
}
CONFIGS = {
    "small.toml": "members = 2\nepochs = 2\nhidden = [16]\n",
    "capped.toml": "epochs = 1\nmax_values = 1000\n",
}
SERVED_ROWS = 200


def write_logs(folder: Path) -> None:
    from deepcross._data.synthetic import ad_log

    folder.mkdir(parents=True)
    logs = [("small", 6000, 0), ("later", 3000, 6), ("new", 1000, 9), ("large", 300_000, 0)]
    for seed, (name, rows, first_day) in enumerate(logs):
        rng = np.random.default_rng(seed)
        minutes = 1440 * first_day + np.sort(rng.integers(0, 1440 * 3 + rows // 2, rows))
        log = ad_log(rows, seed)
        log = log.append_column("time", [(np.datetime64("2024-03-04T00:00") + minutes).astype(str)])
        log = log.append_column("weight", [rng.integers(1, 4, rows)])
        pq.write_table(log, folder / f"{name}.parquet")
    for name, text in CONFIGS.items():
        (folder / name).write_text(text)


def deepcross(line: str) -> str:
    """Run a command in this process, which saves importing torch each time. Return its output."""
    from deepcross._cli import main

    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            main(shlex.split(line))
        except SystemExit as ending:
            if ending.code:
                raise
    return output.getvalue()


def record(case: str) -> dict[str, Any]:
    """Train one case, and return everything that must not change."""
    model = Path(f"../models/{case}")
    deepcross(f"train {CASES[case]} --out {model}")
    deepcross(f"predict {model} new.parquet --out {model}.parquet")
    deepcross(f"export {model} --out {model}.onnx")
    deepcross(f"export {model} --out {model}-int8.onnx --quantize")
    manifest = json.loads((model / "manifest.json").read_text())
    weights = safetensors.numpy.load_file(model / manifest["files"]["weights"])
    rows = pq.read_table("new.parquet")[:SERVED_ROWS]
    reports = [deepcross(f"evaluate {model} new.parquet --by site --group user_id --json")]
    if case in ("default", "time", "plain"):
        reports.append(deepcross(f"explain {model} new.parquet --json"))
    return {
        "weights": {name: tensor.tobytes().hex() for name, tensor in weights.items()},
        "tables": [  # The order of the fields in a file is free.
            sorted(map(str, pq.read_table(model / manifest["files"][part]).to_pylist()))
            for part in ("vocabularies", "statistics")
        ],
        "manifest": [manifest[key] for key in ("calibration", "history", "experience", "columns")],
        "scores": pq.read_table(f"{model}.parquet")["probability"].to_pylist(),
        "ONNX": [onnx_outputs(f"{model}{ending}.onnx", rows) for ending in ("", "-int8")],
        "server": server_replies(f"{model}.onnx", rows),
        "reports": reports,
    }


def onnx_outputs(path: str, rows: pa.Table) -> list[Any]:
    session, feed = onnxruntime.InferenceSession(path), {}
    for entry in session.get_inputs():
        if entry.type == "tensor(double)":
            feed[entry.name] = rows[entry.name].to_numpy().astype(float)
        else:
            feed[entry.name] = rows[entry.name].cast(pa.string()).fill_null("").to_numpy()
    return [output.tolist() for output in session.run(None, feed)]


def server_replies(path: str, rows: pa.Table) -> list[Any]:
    """The replies without the model's version, which is a hash of the file's bytes."""
    objects = rows.to_pylist()
    tensors = [
        {"name": name, "datatype": "BYTES", "shape": [len(rows)], "data": rows[name].to_pylist()}
        for name in rows.column_names
    ]
    requests = {
        "/predict": {"rows": objects},
        "/rank": {"context": objects[0], "candidates": rows.select(["ad_id"]).to_pylist()},
        "/v2/models/ads/infer": {"inputs": tensors},
        "/v2/models/ads": None,
        "/openapi.json": None,
    }
    command = [sys.executable, "-m", "deepcross", "serve", path, "--port", "0", "--name", "ads"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            replies = []
            for route, body in requests.items():
                data = json.dumps(body).encode() if body else None
                with urllib.request.urlopen(address + route, data) as reply:
                    replies.append(re.sub(r'"[0-9a-f]{12}"', "VERSION", reply.read().decode()))
        finally:
            server.terminate()
    return replies


def results_of(source: Path, folder: Path) -> dict[str, Any]:
    """Record every case with the package in `source`, unless `folder` already has the results."""
    results = folder / "results.json"
    if not results.exists():
        write_logs(folder / "logs")
        command = [sys.executable, Path(__file__).resolve(), "--record", results]
        environment = os.environ | {"PYTHONPATH": str(source)}
        done = subprocess.run(
            command, cwd=folder / "logs", env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr[-4000:])
    return json.loads(results.read_text())


def check_out(revision: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=HERE.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default="HEAD")
    parser.add_argument("--cache", type=Path, help="keep REVISION's results here for the next run")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.record:
        args.record.write_text(json.dumps({case: record(case) for case in CASES}))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.cache or Path(scratch)).resolve() / args.revision
        before = results_of(check_out(args.revision, folder), folder)
        after = results_of(HERE.resolve().parent / "src", Path(scratch) / "working-tree")
    parts = list(before["default"])
    verdicts = {
        case: ["same" if before[case][part] == after[case][part] else "DIFFERS" for part in parts]
        for case in CASES
    }
    print(table(["Case", *parts], ([case, *row] for case, row in verdicts.items())))
    sys.exit(before != after)


if __name__ == "__main__":
    main()
