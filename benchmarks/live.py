"""What history costs at scale: memory in training, and the time of /rank beside a busy feed.

    python benchmarks/live.py memory [--rows 20000000] [--users 5000000] [--scratch DIR]
    python benchmarks/live.py rank [--seconds 60] [--rate 5000]

The logs are synthetic: users of equal weight, and items whose popularity follows a power law and
whose appeal swings within hours. The training log is not sorted. The server listens on loopback.
"""

import argparse
import json
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from cost import measure
from harness import cpu_name, run_deepcross, table
from serving import CANDIDATES, serving

ITEMS, WEEK, CHUNK = 100_000, 7 * 86_400, 250_000
BACKLOG_SECONDS = 600  # Of events, which are in the folder before the server starts.
FILE_SECONDS = 0.5
TRAIN = "--label", "click", "--time", "time"
HISTORY = "--user", "user_id", "--item", "item_id"


def log(rows: int, users: int, start: float, seconds: float, rng: np.random.Generator) -> pa.Table:
    times, user = start + seconds * rng.random(rows), rng.integers(users, size=rows)
    item = ((ITEMS + 1.0) ** rng.random(rows)).astype(np.int64)
    site = rng.integers(20, size=rows)
    logits = -2 + np.sin(item + times / 7200) + 0.5 * np.sin(user) + 0.3 * np.sin(site)
    columns = {
        "click": (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(np.int8),
        "time": (1000 * times).astype(np.int64),
        "user_id": user,
        "item_id": item,
        "category_id": item % 50,
        "site_id": site,
        "device_id": user % 3,
        "price": (item % 997) / 10,
    }
    return pa.table(columns)


def write_log(path: Path, rows: int, users: int, end: float) -> Path:
    rng = np.random.default_rng(0)
    with pq.ParquetWriter(path, log(1, users, 0, 1, rng).schema) as writer:
        for start in range(0, rows, CHUNK):
            writer.write_table(log(min(CHUNK, rows - start), users, end - WEEK, WEEK, rng))
    return path


def memory(args: argparse.Namespace, folder: Path) -> str:
    path = write_log(folder / "log.parquet", args.rows, args.users, end=time.time())
    cost = measure("train", path, *TRAIN, *HISTORY, "--out", folder / "model", "--scratch", folder)
    return f"`train` on {args.rows:,} rows of {args.users:,} users: {cost}"


def write_events(folder: Path, args: argparse.Namespace, start: float, seconds: float) -> None:
    events = log(round(args.rate * seconds), args.users, start, seconds, np.random.default_rng())
    pyarrow.csv.write_csv(events, draft := folder / "events.tmp")
    draft.rename(folder / f"{start:.3f}.csv")


def keep_writing(folder: Path, args: argparse.Namespace, start: float) -> None:
    while True:
        time.sleep(max(0, start + FILE_SECONDS - time.time()))
        write_events(folder, args, start, FILE_SECONDS)
        start += FILE_SECONDS


def ranker(port: int, users: int) -> Callable[[], float]:
    """A function that ranks popular items for a random user, and gives its milliseconds."""
    connection, rng = HTTPConnection("127.0.0.1", port), np.random.default_rng(0)

    def rank() -> float:
        rows = log(CANDIDATES, users, time.time(), 0, rng).drop_columns("click")
        candidates = rows.select(["item_id", "category_id", "price"])
        context = rows.drop_columns(candidates.column_names)[:1].to_pylist()[0]
        body = json.dumps({"context": context, "candidates": candidates.to_pylist(), "top": 10})
        start = time.perf_counter()
        connection.request("POST", "/rank", body.encode())
        reply = json.load(connection.getresponse())
        assert len(reply["ranking"]) == 10
        assert "warnings" not in reply, reply["warnings"]
        return 1000 * (time.perf_counter() - start)

    return rank


def rank(args: argparse.Namespace, folder: Path) -> str:
    """The two servers take turns for a second each, while the events arrive."""
    path = write_log(folder / "log.parquet", 1_000_000, args.users, end=time.time() - 3600)
    for name, flags in (("plain", ()), ("history", HISTORY)):
        run_deepcross("train", path, *TRAIN, *flags, "--epochs", 1, "--out", folder / name)
        run_deepcross("export", folder / name, "--out", folder / f"{name}.onnx")
    (live := folder / "live").mkdir()
    now = time.time()
    for start in np.arange(now - BACKLOG_SECONDS, now, 10):
        write_events(live, args, start, 10)
    writer = multiprocessing.get_context("spawn").Process(
        target=keep_writing, args=(live, args, now)
    )
    writer.start()
    try:
        with (
            serving(folder / "history.onnx", "--events", live) as (port, pid),
            serving(folder / "plain.onnx") as (plain_port, _),
        ):
            times = {ranker(port, args.users): [], ranker(plain_port, args.users): []}
            for _ in range(args.seconds // 2):
                for ask, own in times.items():
                    end = time.monotonic() + 1
                    while time.monotonic() < end:
                        own.append(ask())
            (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/metrics")
            metrics = connection.getresponse().read().decode()
            peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    finally:
        writer.terminate()
    own, plain = ([np.median(ms), np.mean(ms), np.percentile(ms, 99)] for ms in times.values())
    lines = [
        [name, f"{a:.1f} ms", f"{b:.1f} ms", f"{a / b:.2f}×"]
        for name, a, b in zip(["Median", "Mean", "99th percentile"], own, plain, strict=True)
    ]
    lag = float(re.search(r"^deepcross_feed_lag_seconds (\S+)", metrics, re.MULTILINE)[1])
    header = [f"`/rank` of {CANDIDATES}", "With history", "Without", "Ratio"]
    return (
        f"{table(header, lines)}\n\nThe feed's lag was {lag:.1f} s. Peak memory: {peak >> 10} MiB."
    )


def main() -> None:
    parts = {"memory": memory, "rank": rank}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--users", type=int, default=5_000_000)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rate", type=int, default=5000, help="events each second")
    parser.add_argument("--scratch", help="folder for the logs and the scratch files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        print(cpu_name(), parts[args.part](args, Path(scratch)), sep="\n\n")


if __name__ == "__main__":
    main()
