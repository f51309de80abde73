"""``deepcross demo``."""

import itertools
import shlex
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from deepcross._cli.output import show
from deepcross._errors import DeepcrossError
from deepcross._stores import local_path
from deepcross._text import table

TRAINING_ROWS, NEW_ROWS, DAILY_ROWS = 50_000, 10_000, 6_000
SERVER_PACKAGES = ("httptools", "onnx", "onnxruntime", "prometheus_client", "starlette", "uvicorn")
MARKER = ".deepcross-demo"  # Shows that a folder is the demo's own, and may be written again.


def demo(
    context: Context,
    folder: Annotated[
        str, Option("--out", metavar="DIR", help="Folder for the demo's files.")
    ] = "demo",
) -> None:
    """Train, evaluate, predict and explain, on a synthetic ad log. Then rank a live feed."""
    from deepcross._cli.demo_feed import show_feed, write_csv
    from deepcross._data.synthetic import PLANTED, ad_log
    from deepcross._data.synthetic_warehouse import write_warehouse

    out = local_path(folder, "--out")
    _claim(out)
    out = out.absolute() if str(out).startswith("-") else out  # Or its files would pass for flags.
    log, new = out / "clicks.csv", out / "new.csv"
    model, scores = out / "model", out / "scores.csv"
    for seed, (path, rows) in enumerate([(log, TRAINING_ROWS), (new, NEW_ROWS)]):
        write_csv(ad_log(rows, seed), path)
    write_warehouse(out / "warehouse", DAILY_ROWS)  # For the tutorial.
    show(
        f"Generated a synthetic ad log: {TRAINING_ROWS:,} rows in {log}, {NEW_ROWS:,} in {new}.\n"
        f"Its planted crosses are {', '.join(' x '.join(pair) for pair in PLANTED)}.\n"
        "The figures below say nothing about real data. A first run also compiles some kernels."
    )

    _run(context, "train", log, "--label", "click", "--out", model)
    _run(context, "evaluate", model, new)
    _run(context, "predict", model, new, "--out", scores, "--keep", "user_id,ad_id")
    with scores.open() as lines:
        show(table([line.strip().split(",") for line in itertools.islice(lines, 4)]))
    _run(context, "explain", model, new, "--out", out / "report.html")
    if all(map(find_spec, SERVER_PACKAGES)):
        show_feed(out, partial(_run, context))
    else:
        show('\nWith the "serve" extra installed, the demo goes on to rank a live feed.')
    show(f"\nOpen {out / 'report.html'}. The same commands work on a log of your own.")


def _claim(folder: Path) -> None:
    """Mark a folder as the demo's, unless it holds something else."""
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_free and not (folder / MARKER).exists():
        raise DeepcrossError(
            f"{folder} exists and is not the demo's own, so it will not be written to.\n"
            "Choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()


def _run(context: Context, *words: str | Path) -> None:
    """Show a command, and run exactly what was shown."""
    args = list(map(str, words))
    program = context.find_root().command
    show(f"\n$ deepcross {shlex.join(args)}")
    with program.make_context("deepcross", args) as parsed:
        program.invoke(parsed)
