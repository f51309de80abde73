"""The peers' test figures. Some are slow, so each runs once and results/peers.jsonl keeps it."""

import json
from pathlib import Path
from typing import Any

from harness import HERE, run_peer
from splits import SPLITS

PEERS = {
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "logistic": "Logistic regression",
    "fuxictr": "FuxiCTR DCNv2",
    "realmlp": "RealMLP",
    "tabm": "TabM",
}
KEPT = HERE / "results" / "peers.jsonl"
# FuxiCTR's embedding L2 is 10 to a power. The search starts at this one, and ends within these.
FIRST_POWER, POWERS = -2, range(-7, 4)

Figures = dict[str, Any]


def kept(peer: str, name: str) -> Figures | None:
    lines = map(json.loads, KEPT.read_text().splitlines())
    return next((line for line in lines if (line["peer"], line["set"]) == (peer, name)), None)


def keep(peer: str, name: str, figures: Figures) -> None:
    # Times from different runs do not compare, so none is kept.
    untimed = {key: value for key, value in figures.items() if key not in ("seconds", "start_up")}
    with KEPT.open("a") as file:
        print(json.dumps({"set": name, "peer": peer} | untimed), file=file)


def measure(peer: str, folder: Path) -> Figures:
    split = SPLITS[folder.name]
    numeric = ["--numeric", *split.numeric]
    if peer == "fuxictr":
        return _best_fuxictr(folder, numeric)
    if peer in ("realmlp", "tabm"):
        return run_peer("tabkit", "tabkit.py", peer, folder, *numeric)
    refit = ["--refit"] if split.time and peer == "catboost" else []
    return run_peer("classic", "classic.py", peer, folder, *refit, *numeric)


def _best_fuxictr(folder: Path, numeric: list[str]) -> Figures:
    """Widen the search until both neighbours of the best L2 are worse on validation rows."""
    runs: dict[int, Figures] = {}
    best = FIRST_POWER
    while untried := [p for p in (best, best + 1, best - 1) if p in POWERS and p not in runs]:
        l2 = 10.0 ** untried[0]
        runs[untried[0]] = run_peer("fuxictr", "fuxi_accuracy.py", folder, "--l2", l2, *numeric)
        best = min(runs, key=lambda power: runs[power]["valid_log_loss"])
    searched = {f"{run['l2']:g}": round(run["valid_log_loss"], 5) for run in runs.values()}
    return runs[best] | {"searched": searched}
