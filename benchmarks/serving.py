"""Latency of an exported model: in process, through /rank, and under load across a model swap.

    python benchmarks/serving.py [DATA] [--seconds 60]
    python benchmarks/serving.py --only-rank [--against 66a2c10] [--cache DIR]

The models are trained on a synthetic log in Criteo's shape. The server listens on loopback.
For /rank, the working tree and an earlier revision each train, export and serve their own default
model, and the two servers take turns.
With DATA, as for accuracy.py, it also measures what --quantize costs on the real sets.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import criteo_shaped
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
from harness import HERE, cpu_name, run, run_deepcross, run_peer, table
from sklearn.metrics import roc_auc_score
from splits import CORE_SETS
from steps import RANK_64
from unchanged import check_out

from deepcross._runtime import Scorer
from deepcross._settings import Settings

ROWS, CANDIDATES, CONNECTIONS = 100_000, 500, 64
ROUNDS = 7
RANK_ROUNDS, RANK_REPEATS = 11, 40
SOURCE = HERE.resolve().parent / "src"
PLAIN = RANK_64 | {"categorical": criteo_shaped.COUNTS, "statistics": 0}
HEADER = ["Work", "deepcross", "Against", "Ratio"]


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def ratio(others: Sequence[float], own: Sequence[float]) -> str:
    """The median over the rounds, and the range."""
    ratios = np.divide(others, own)
    return f"{median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"


def exported(log: Path, name: str, settings: dict[str, object]) -> Path:
    folder, config = log.with_name(name), log.with_name(f"{name}.toml")
    config.write_text(Settings().updated(settings | {"epochs": 1}).to_toml())
    run_deepcross("train", log, "--label", "label", "--config", config, "--out", folder)
    run_deepcross("export", folder, "--out", f"{folder}.onnx")
    return folder.with_suffix(".onnx")


def feed_of(scorer: Scorer, rows: list[dict[str, object]]) -> dict[str, np.ndarray]:
    feed = {}
    for entry in scorer.inputs:
        values = [row[entry.column] for row in rows]
        texts = ["" if value is None else str(value) for value in values]
        feed[entry.name] = np.array(texts if entry.dtype is object else values, entry.dtype)
    return feed


def bare(path: Path, rows: list[dict[str, object]], repeats: int) -> float:
    feed = feed_of(scorer := Scorer(path), rows)
    return milliseconds(lambda: scorer.session.run(None, feed), repeats)


def one_row(log: Path, models: dict[str, Path], row: dict[str, object]) -> Iterator[list[str]]:
    """The peer and the models take turns, since a shared machine drifts from minute to minute."""
    peer, own = [], {name: [] for name in models}
    for _ in range(ROUNDS):
        peer.append(run_peer("fuxictr", "fuxi_latency.py", log)["milliseconds"])
        for name, path in models.items():
            own[name].append(bare(path, [row], 2000))
    against = f"{median(peer):.2f} ms in FuxiCTR, ids encoded"
    for name, times in own.items():
        yield [f"One raw row, {name}", f"{median(times):.2f} ms", against, ratio(peer, times)]


def quantized(folder: Path, scratch: Path) -> list[str]:
    model, path, aucs, sizes = scratch / folder.name, scratch / "real.onnx", [], []
    run_deepcross("train", folder / "train.parquet", "--label", "label", "--out", model)
    rows = pq.read_table(folder / "test.parquet").to_pylist()
    for flags in ([], ["--quantize"]):
        run_deepcross("export", model, "--out", path, *flags)
        scorer = Scorer(path)
        scores, _ = scorer.score(feed_of(scorer, rows))
        aucs.append(roc_auc_score([row["label"] for row in rows], scores))
        sizes.append(f"{path.stat().st_size / 1e6:.1f} MB")
    return [folder.name, *sizes, f"{aucs[1] - aucs[0]:+.6f}"]


def command_of(source: Path, *args: object) -> list[str]:
    """A command of the package that lies in `source`."""
    return ["env", f"PYTHONPATH={source}", sys.executable, "-m", "deepcross", *map(str, args)]


@contextmanager
def serving(path: Path, *flags: object, source: Path = SOURCE) -> Iterator[tuple[int, int]]:
    command = command_of(source, "serve", path, "--port", "0", *flags)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stderr.readline().rpartition(":")[2]), process.pid
        finally:
            process.terminate()


def default_models(log: Path, sources: dict[str, Path], cache: Path) -> list[Path]:
    """Each package's file of a model trained with no flags. Those in `cache` are exported anew."""

    def make(name: str) -> Path:
        folder, path = cache / name, log.with_name(f"{name}.onnx")
        if not folder.exists():
            run(command_of(sources[name], "train", log, "--label", "label", "--out", folder))
        run(command_of(sources[name], "export", folder, "--out", path))
        return path

    return list(map(make, sources))


def rank_requests(rows: list[dict[str, object]]) -> dict[str, bytes]:
    """A third of the columns describe the candidate, or else a few categories and numbers do."""
    own_columns = {
        "13 of 39 columns": criteo_shaped.CATEGORIES[:13],
        "4 categories and 2 numbers": [*criteo_shaped.CATEGORIES[:4], *criteo_shaped.COUNTS[:2]],
    }
    requests = {}
    for name, columns in own_columns.items():
        candidates = [{column: row[column] for column in columns} for row in rows]
        request = {"context": rows[0], "candidates": candidates, "top": 10}
        requests[name] = json.dumps(request).encode()
    return requests


def rank_milliseconds(port: int, body: bytes) -> float:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:

        def ask() -> None:
            connection.request("POST", "/rank", body)
            assert len(json.load(connection.getresponse())["ranking"]) == 10

        return milliseconds(ask, RANK_REPEATS)


def rank(
    log: Path, rows: list[dict[str, object]], revision: str, cache: Path
) -> Iterator[list[str]]:
    source = check_out(revision, log.with_name("revision"))
    own, earlier = default_models(log, {"working-tree": SOURCE, revision: source}, cache)
    with serving(own) as (own_port, _), serving(earlier, source=source) as (earlier_port, _):
        for name, body in rank_requests(rows).items():
            rounds = [
                [rank_milliseconds(port, body) for port in (own_port, earlier_port)]
                for _ in range(RANK_ROUNDS)
            ]
            times, earlier_times = np.transpose(rounds)
            yield [
                f"`/rank`, default, {CANDIDATES} candidates with {name}",
                f"{median(times):.1f} ms",
                f"{median(earlier_times):.1f} ms at {revision}",
                ratio(earlier_times, times),
            ]


async def load(port: int, pid: int, row: object, seconds: float, swap: Callable[[], object]) -> str:
    body, end = json.dumps({"rows": [row]}), time.monotonic() + seconds
    request = f"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    times, versions, memory = [], Counter(), []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.monotonic()) < end:
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            versions[json.loads(reply).get("model_version")] += 1
            times.append(1000 * (time.monotonic() - start))
        writer.close()

    async def watch() -> None:
        for tenth in range(1, 10):
            await asyncio.sleep(seconds / 10)
            status = Path(f"/proc/{pid}/status").read_text()
            memory.append(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) // 1024)
            if tenth == 4:
                swap()

    await asyncio.gather(watch(), *(client() for _ in range(CONNECTIONS)))
    errors, (p50, p99) = versions.pop(None, 0), np.percentile(times, [50, 99])
    return (
        f"{CONNECTIONS} connections for {seconds:.0f} s, across {len(versions)} versions: "
        f"{len(times):,} requests, {errors} errors, p50 {p50:.0f} ms, p99 {p99:.0f} ms, "
        f"slowest {max(times):.0f} ms. Memory in MiB at each tenth: {memory}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--only-rank", action="store_true", help="measure nothing but /rank")
    parser.add_argument("--against", default="66a2c10", help="the revision to compare /rank with")
    parser.add_argument("--cache", type=Path, help="keep the models of /rank here for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        log = criteo_shaped.write(Path(scratch) / "log.csv", ROWS)
        rows = pyarrow.csv.read_csv(log)[:CANDIDATES].to_pylist()
        ranked = list(rank(log, rows, args.against, args.cache or Path(scratch)))
        if args.only_rank:
            print(cpu_name(), table(HEADER, ranked), sep="\n\n")
            return
        plain, default = exported(log, "plain", PLAIN), exported(log, "default", {})
        other = exported(log, "other", PLAIN | {"seed": 1})
        lines = list(one_row(log, {"plain rank-64": plain, "default": default}, rows[0])) + ranked
        with serving(plain) as (port, pid):
            loaded = asyncio.run(
                load(port, pid, rows[0], args.seconds, lambda: other.replace(plain))
            )
        print(cpu_name(), table(HEADER, lines), loaded, sep="\n\n", flush=True)
        if args.data:
            lines = [quantized(args.data / name, Path(scratch)) for name in CORE_SETS]
            print("", table(["Set", "File", "With int8", "Change in AUC"], lines), sep="\n")


if __name__ == "__main__":
    main()
