"""Hashes of a few training rows, by which a model can tell that it is being shown them again."""

import math

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.keys import combined_keys

HASHED_ROWS = 512


def row_hashes(encoder: Encoder, shuffled_rows: pa.RecordBatch) -> str:
    """The hashes of the first few rows, as hexadecimal text."""
    return _hashes(encoder, shuffled_rows[:HASHED_ROWS]).tobytes().hex()


def overlaps_training(encoder: Encoder, rows: pa.RecordBatch, training_hashes: str) -> bool:
    """Whether training rows turn up among these clearly more often than by chance.

    By chance, a training row equals one of these rows about as often as two of these are equal.
    """
    known = np.frombuffer(bytes.fromhex(training_hashes), "<u4")
    hashes, counts = np.unique(_hashes(encoder, rows), return_counts=True)
    chance = min(1, (counts[counts > 1].sum() + 2) / len(rows))
    standard_error = math.sqrt(chance * (1 / len(known) + 2 / len(rows)))
    return bool(np.isin(known, hashes).mean() > chance + 4 * standard_error + 1 / len(known))


def _hashes(encoder: Encoder, rows: pa.RecordBatch) -> np.ndarray:
    keys = [np.zeros(len(rows), np.int64)]  # A log of nothing but lists has no other key.
    keys += [encoder.fields[slot.name].ids(rows).to_numpy() for slot in encoder.layout.singles]
    for feature in encoder.features:
        keys += feature.dense_keys(rows)
    return np.asarray(combined_keys(keys) >> 32, "<u4")
