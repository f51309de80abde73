"""Hashes of a few training rows, by which a model can tell that it is being shown them again."""

import math

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.keys import combined_keys, number_keys, scrambled
from deepcross._features.rows import IDS, NUMBERS
from deepcross._settings import Role

MARKS = 512


def marks_of(encoder: Encoder, shuffled: pa.RecordBatch) -> str:
    return _hashes(encoder, shuffled[:MARKS]).tobytes().hex()


def holds_marked(encoder: Encoder, rows: pa.RecordBatch, marks: str) -> bool:
    """Whether training rows turn up among these clearly more often than chance would have it.

    By chance, a marked row has a twin here about as often as one of these rows does.
    """
    marked = np.frombuffer(bytes.fromhex(marks), "<u4")
    hashes, counts = np.unique(_hashes(encoder, rows), return_counts=True)
    chance = min(1, (counts[counts > 1].sum() + 2) / len(rows))
    spread = math.sqrt(chance * (1 / len(marked) + 2 / len(rows)))
    return bool(np.isin(marked, hashes).mean() > chance + 4 * spread + 1 / len(marked))


def _hashes(encoder: Encoder, rows: pa.RecordBatch) -> np.ndarray:
    ids = (rows[IDS(f.name)].to_numpy() for f in encoder.fields if f.role is not Role.multi)
    numbers = (rows[NUMBERS(scale.column)].to_numpy().astype(float) for scale in encoder.scales)
    keys = [np.zeros(len(rows), np.int64), *ids, *(scrambled(number_keys(x)) for x in numbers)]
    return np.asarray(combined_keys(keys) >> 32, "<u4")
