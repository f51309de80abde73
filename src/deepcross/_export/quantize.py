"""Embedding tables in int8."""

import numpy as np

from deepcross._features.encoder import Encoder


def quantize(table: np.ndarray, encoder: Encoder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table in int8, the step of each embedding input, and the table that those two stand for.

    A step belongs to a coordinate of a field, so the steps take next to no room.
    """
    small, rounded = np.zeros(table.shape, np.int8), np.zeros_like(table)
    steps, first = [np.empty(0, np.float32)], 0
    for field in encoder.fields:
        part = np.s_[first : first + field.num_embeddings, : field.size]
        steps.append(np.maximum(np.abs(table[part]).max(axis=0) / 127, 1e-20))
        small[part] = np.rint(table[part] / steps[-1])
        rounded[part] = small[part] * steps[-1]
        first += field.num_embeddings
    return small, np.concatenate(steps), rounded
