"""What the benchmarks share: the peers' environments, a run of deepcross, and Markdown tables."""

import json
import platform
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parent / ".peers"

# One list of arguments for each `pip install`, in order.
TORCH = ["torch==2.13.0"]
INSTALLS = {
    "classic": [["catboost", "lightgbm", "scikit-learn", "pandas", "pyarrow"]],
    "embedder": [TORCH, ["sentence-transformers"]],
    "fuxictr": [
        TORCH,
        ["fuxictr==2.3.9", "numpy<2", "polars<2", "pandas<3", "scikit-learn<1.5", "pyarrow<21"],
    ],
    "tabkit": [TORCH, ["pytabkit==1.8.0", "pyarrow"]],
    "torchrec": [
        TORCH,
        ["fbgemm-gpu-cpu==1.8.0", "tensordict", "torchmetrics==1.0.3", "tqdm"],
        ["pyre-extensions", "iopath"],
        ["--no-deps", "torchrec==1.8.0"],
    ],
}


def environment(name: str) -> Path:
    """The Python of a peer's own environment, which is made on first use."""
    folder = ENVIRONMENTS / name
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in INSTALLS[name]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return python


def run_peer(name: str, script: str, *args: object) -> dict[str, Any]:
    """Run a script of `peers/` in the named environment, and read its last line as JSON."""
    output, _ = run([environment(name), HERE / "peers" / script, *args])
    return json.loads(output.splitlines()[-1])


def train_and_test(folder: Path, seed: int = 0, **settings: object) -> dict[str, Any]:
    """Test figures of deepcross on a split, and the seconds from reading the files to a model."""
    import pyarrow.parquet as pq
    from peers.figures import figures

    from deepcross import DCNClassifier

    def read(*parts: str) -> tuple[Any, Any]:
        rows = pq.read_table([folder / f"{part}.parquet" for part in parts])
        return rows.drop_columns("label"), rows["label"].to_numpy()

    start = time.perf_counter()
    model = DCNClassifier(random_state=seed, **settings)
    if settings.get("time"):  # It holds out the latest rows itself, and learns from them last.
        model.fit(*read("train", "valid"))
    else:
        X_val, y_val = read("valid")
        model.fit(*read("train"), X_val=X_val, y_val=y_val)
    seconds = time.perf_counter() - start
    X, y = read("test")
    return figures(y, model.predict_proba(X)[:, 1]) | {"seconds": seconds}


def run_deepcross(*args: object) -> tuple[str, float]:
    """A command's standard output, and its seconds from start to exit."""
    return run([sys.executable, "-m", "deepcross", *args])


def run(command: Sequence[object]) -> tuple[str, float]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stderr}")
    return done.stdout, time.perf_counter() - start


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{len(names)} cores of {names[0]}" if names else platform.processor()


def cell(figures: dict[str, Any]) -> str:
    return "{log_loss:.4f} / {auc:.4f} / {seconds:.1f} s".format_map(figures)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
