"""The weight of each row: from a column, and from the sampling of negatives."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross._targets.counts import ClassCounts
from deepcross._targets.labelled import LabelledBatch, LabelledLog

RATIO_TOLERANCE = 1.25  # Two ratios within this factor are taken to be the same.

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class Weighting:
    """How many rows of the unsampled log each row stands for."""

    column: str = ""
    negative_weight: float = 1.0  # Multiplies the weight of each negative row.

    @classmethod
    def find(cls, source: LabelledLog, column: str, negative_rate: float) -> Self:
        """Undo the sampling of negatives, unless the column's weights already do.

        To tell, it reads the whole column, but only where both a column and a rate are given.
        """
        if column and negative_rate * RATIO_TOLERANCE < 1:
            counts = ClassCounts()
            for rows in source.batches([column]):
                counts.add(~rows.is_negative, rows.batch.weights(column))
            counts = source.log.world.sum(counts)
            negative, positive = counts.weights / np.maximum(counts.rows, 1)
            if positive / RATIO_TOLERANCE < negative * negative_rate < positive * RATIO_TOLERANCE:
                logger.warning(
                    f'column "{column}" weighs a non-click {negative / positive:.3g} times a '
                    "click, so it already undoes the negative rate, which is not applied again"
                )
                return cls(column)
        return cls(column, negative_weight=1 / negative_rate)

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else []

    def weights(self, rows: LabelledBatch) -> np.ndarray | None:
        """The weight of each row, or None if every row weighs 1."""
        if self == Weighting():
            return rows.counts
        weights = np.where(rows.is_negative, self.negative_weight, 1.0)
        if rows.counts is not None:
            weights *= rows.counts
        return weights * rows.batch.weights(self.column) if self.column else weights
