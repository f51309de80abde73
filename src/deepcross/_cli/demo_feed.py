"""The demo's second part: a story becomes popular, and rises in a running server's ranking."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from deepcross._cli.output import show
from deepcross._data.synthetic_feed import START, STORIES, feed_log
from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write
from deepcross._text import table

TRAINING_ROWS, TRAINING_DAYS = 30_000, 3
ROUNDS, ROUND_MINUTES = 4, 20
ROUND_ROWS = 140  # As many as the training log has in that time.
ARRIVAL_SECONDS = 1.5  # The server has read a new file by then.


def show_feed(out: Path, run: Callable[..., None]) -> None:
    """`run` shows and runs a command of deepcross."""
    log, model, exported, live = (out / name for name in ("feed.csv", "feed", "feed.onnx", "live"))
    write_csv(feed_log(TRAINING_ROWS, days=TRAINING_DAYS), log)
    live.mkdir(exist_ok=True)
    for old in live.glob("round-*.csv"):
        old.unlink()
    show(f"\nGenerated a synthetic news feed, whose stories' appeal changes by the hour, in {log}.")
    history = "--time", "time", "--user", "user_id", "--item", "story"
    run("train", log, "--label", "click", *history, "--out", model)
    run("export", model, "--out", exported)

    with _serving(exported, live) as port:
        ranking = _after_round(0, live, port, popular=None)
        story = list(ranking)[-1]
        show(f"{story} is last in /rank. Now readers start to click it, and the events arrive.")
        lines = [("minutes", "place", "probability")]
        for number in range(ROUNDS):
            if number:
                ranking = _after_round(number, live, port, popular=story)
            place = f"{1 + list(ranking).index(story)} of {len(ranking)}"
            lines.append((str(number * ROUND_MINUTES), place, f"{ranking[story]:.3f}"))
    show(table(lines))


def write_csv(rows: pa.Table, path: Path) -> None:
    with atomic_write(path) as draft, draft.open("wb") as file:
        pyarrow.csv.write_csv(rows, file)


@contextmanager
def _serving(model: Path, events: Path) -> Iterator[int]:
    """Run the server on a free port of this machine, and yield that port."""
    args = ["serve", str(model), "--events", str(events), "--port", "0"]
    show(f"\n$ deepcross {shlex.join(args)}")
    command = [sys.executable, "-P", "-m", "deepcross", *args]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                if address := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield int(address[1])
                    return
            raise DeepcrossError("the server did not start.\nRun that command to see why.")
        finally:
            server.terminate()


def _after_round(number: int, live: Path, port: int, popular: str | None) -> dict[str, float]:
    """Write one round's events, and return each story's probability once they count, best first."""
    days = ROUND_MINUTES / 1440
    events = feed_log(ROUND_ROWS, first_day=TRAINING_DAYS + number * days, days=days)
    clicks = events["click"].to_numpy() | (np.array(events["story"]) == popular)
    write_csv(events.set_column(0, "click", pa.array(clicks)), live / f"round-{number}.csv")
    time.sleep(ARRIVAL_SECONDS)

    now = START + np.timedelta64(1440 * TRAINING_DAYS + (number + 1) * ROUND_MINUTES + 5, "m")
    request = {
        "context": {"time": str(now), "user_id": 100_000, "device": "phone"},
        "candidates": [{"story": story} for story in STORIES],
    }
    headers = {"Authorization": f"Bearer {os.environ.get('DEEPCROSS_TOKEN', '').strip()}"}
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/rank", json.dumps(request), headers)
        ranking = json.load(connection.getresponse())["ranking"]
    return {STORIES[entry["index"]]: entry["probability"] for entry in ranking}
