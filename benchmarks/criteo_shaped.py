"""A synthetic log in Criteo's shape: 13 counts and 26 Zipf-distributed hexadecimal categories."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

COUNTS = [f"I{i}" for i in range(1, 14)]
CATEGORIES = [f"C{i}" for i in range(1, 27)]
SIZES = [
    1460, 583, 400_000, 300_000, 305, 24, 12_517, 633, 3, 93_145, 5683, 400_000, 3194,
    27, 14_992, 400_000, 10, 5652, 2173, 4, 400_000, 18, 15, 286_181, 105, 142_572,
]  # fmt: skip
MAX_COUNT = 1000
CHUNK = 250_000
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def draw(
    rows: int, rng: np.random.Generator, max_values: int = max(SIZES)
) -> tuple[np.ndarray, np.ndarray]:
    """Labels, and ids of shape (39, rows). A value of rank k has a chance of about 1 / k."""
    sizes = np.minimum([MAX_COUNT] * len(COUNTS) + SIZES, max_values)
    ids = np.stack([((size + 1.0) ** rng.random(rows)).astype(np.int64) - 1 for size in sizes])
    return (rng.random(rows) < probabilities(ids)).astype(np.int8), ids


def probabilities(ids: np.ndarray) -> np.ndarray:
    """The true click probabilities: every value has an effect, and two pairs of columns cross."""
    effects = np.sin((ids * 12.9898 + np.arange(len(ids))[:, None]).astype(np.float32))
    logits = -1.3 + 0.2 * effects.sum(0) + effects[13] * effects[14] + effects[0] * effects[18]
    return 1 / (1 + np.exp(-logits))


def write_parquet(
    path: Path,
    rows: int,
    seed: int,
    max_values: int = max(SIZES),
    names: Sequence[str] = (*COUNTS, *CATEGORIES),
) -> None:
    """Write a Parquet file in which no cell is missing, so that the truth can be reached."""
    rng = np.random.default_rng(seed)
    types = {name: pa.int64() if name in COUNTS else pa.string() for name in names}
    schema = pa.schema({"label": pa.int8()} | types)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, CHUNK):
            labels, ids = draw(min(CHUNK, rows - start), rng, max_values)
            by_name = dict(zip([*COUNTS, *CATEGORIES], ids, strict=True))
            columns = [by_name[n] if n in COUNTS else _hexadecimal(by_name[n]) for n in names]
            writer.write_table(pa.table([labels, *columns], schema=schema))


def write(path: Path, rows: int, seed: int = 0, *, unique_column: bool = False) -> Path:
    """Write a CSV file, gzipped if its name says so. `unique_column` makes C26 hardly repeat."""
    rng = np.random.default_rng(seed)
    with path.open("wb") as file:
        for start in range(0, rows, CHUNK):
            labels, ids = draw(min(CHUNK, rows - start), rng)
            if unique_column:
                ids[-1] = rng.integers(0, 2**32, len(labels))
            counts = [pa.array(i, mask=rng.random(len(i)) < 0.1) for i in ids[: len(COUNTS)]]
            columns = [labels, *counts, *map(_hexadecimal, ids[len(COUNTS) :])]
            text = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, ["label", *COUNTS, *CATEGORIES]), text, options)
            data = text.getvalue()
            file.write(pa.Codec("gzip", 1).compress(data) if path.suffix == ".gz" else data)
    return path


def _hexadecimal(ids: np.ndarray) -> pa.Array:
    codes = ((ids + 1) * 0x9E3779B1).astype(np.uint32).view(np.uint8)
    digits = _HEX[np.stack([codes >> 4, codes & 15], axis=1)]
    bounds = np.arange(0, 8 * len(ids) + 1, 8, dtype=np.int32)
    return pa.StringArray.from_buffers(len(ids), pa.py_buffer(bounds), pa.py_buffer(digits))
