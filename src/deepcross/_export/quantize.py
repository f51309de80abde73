"""Embedding tables in int8."""

from typing import NamedTuple

import numpy as np

from deepcross._features.layout import Layout


class QuantizedTable(NamedTuple):
    integers: np.ndarray
    scales: np.ndarray  # One for each coordinate of each slot, so they take next to no room.
    dequantized: np.ndarray  # The float table that those two stand for.


def quantize(table: np.ndarray, layout: Layout) -> QuantizedTable:
    integers, dequantized = np.zeros(table.shape, np.int8), np.zeros_like(table)
    scales = np.empty(layout.starts[-1], np.float32)
    for slot in layout.embeddings:
        part = layout.table_rows(slot), slice(slot.size)
        scale = np.maximum(np.abs(table[part]).max(axis=0) / 127, 1e-20)
        integers[part] = np.rint(table[part] / scale)
        dequantized[part] = integers[part] * scale
        scales[layout.inputs(slot)] = scale
    return QuantizedTable(integers, scales, dequantized)
