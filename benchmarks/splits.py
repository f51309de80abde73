"""The real sets. Each is a folder of train.parquet, valid.parquet and test.parquet.

Most lie in DATA as they are. The others are cut from DATA on first use, and kept under build/.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

DERIVED = Path(__file__).parent.parent / "build" / "splits"
PARTS = ("train", "valid", "test")

Parts = tuple[pa.Table, pa.Table, pa.Table]


@dataclass(frozen=True)
class Split:
    # The peers cannot find roles themselves, so they are told which columns are numbers.
    numeric: list[str] = field(default_factory=list)
    time: str = ""  # If it is given, the three parts follow each other in this column's order.
    recipe: str = "small"  # The one that deepcross trains first. Only the ablations are told it.
    cut: Callable[[Path], Parts] | None = None


def folder(data: Path, name: str) -> Path:
    if not (cut := SPLITS[name].cut):
        return data / name
    made = DERIVED / name
    if not (made / "test.parquet").exists():
        made.mkdir(parents=True, exist_ok=True)
        for part, rows in zip(PARTS, cut(data), strict=True):
            pq.write_table(rows, made / f"{part}.parquet")
    return made


def _small_covertype(data: Path) -> Parts:
    train, valid, test = (pq.read_table(data / "covertype" / f"{part}.parquet") for part in PARTS)
    return train[:10_000], valid[:2_000], test


def _kuairand(data: Path) -> Parts:
    def labelled(part: str) -> pa.Table:
        rows = pq.read_table(data / "logs" / "kuairand" / f"{part}.parquet")
        features = rows.select(["user_id", "video_id", "time_ms", "tab", "duration_ms"])
        return features.append_column("label", rows["is_click"])

    return *_latest_tenth_apart(labelled("train"), "time_ms"), labelled("test")


def _movielens(data: Path) -> Parts:
    def labelled(part: str) -> pa.Table:
        rows = pq.read_table(data / "logs" / "movielens-1m" / f"{part}.parquet")
        rows = rows.filter(pc.field("rating") != 3)
        label = pc.greater(rows["rating"], 3).cast(pa.int8())
        return rows.drop_columns("rating").append_column("label", label)

    return *_latest_tenth_apart(labelled("train"), "timestamp"), labelled("test")


def _latest_tenth_apart(rows: pa.Table, time: str) -> tuple[pa.Table, pa.Table]:
    rows, earlier = rows.sort_by(time), len(rows) * 9 // 10
    return rows[:earlier], rows[earlier:]


_BANK = [
    "age", "campaign", "pdays", "previous", "emp.var.rate", "cons.price.idx", "cons.conf.idx",
    "euribor3m", "nr.employed",
]  # fmt: skip
_CENSUS = [
    "age", "wage_per_hour", "capital_gains", "capital_losses", "dividends", "employer_size",
    "weeks_worked",
]  # fmt: skip
_COVERTYPE = [
    "Elevation", "Aspect", "Slope", "HDistHydrology", "VDistHydrology", "HDistRoadways",
    "Hillshade9am", "HillshadeNoon", "Hillshade3pm", "HDistFirePoints",
    *(f"Wilderness{i}" for i in range(1, 5)), *(f"Soil{i}" for i in range(1, 41)),
]  # fmt: skip

SPLITS = {
    "movielens-1m": Split(),
    "frappe": Split(),
    "criteo": Split(numeric=[f"I{i}" for i in range(1, 14)]),
    "amazon": Split(),
    "bank": Split(numeric=_BANK),
    "covertype": Split(numeric=_COVERTYPE, recipe="large"),
    "covertype-10k": Split(numeric=_COVERTYPE, recipe="large", cut=_small_covertype),
    "census": Split(numeric=_CENSUS),
    "airlines": Split(numeric=["DepTime", "Distance"]),
    "kuairand-by-time": Split(numeric=["time_ms", "duration_ms"], time="time_ms", cut=_kuairand),
    "movielens-by-time": Split(numeric=["timestamp"], time="timestamp", cut=_movielens),
}
CORE_SETS = ["movielens-1m", "frappe", "criteo", "amazon", "bank"]  # For the shorter benchmarks.
