"""A log with its labels, and the weight of each row."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross._data import Batch, Label, Log

SAME_RATIO = 1.25  # Ratios within this factor are taken to be one.

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class LabelledLog:
    """A log, and how to get each batch's labels: from its `label` column, or from elsewhere."""

    log: Log
    label: Label | None
    labels: Callable[[Batch], np.ndarray]

    @classmethod
    def by_column(cls, log: Log, label: Label) -> Self:
        return cls(log, label, lambda batch: batch.labels(label))

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[Batch, np.ndarray]]:
        wanted = dict.fromkeys([self.label.name, *columns] if self.label else columns)
        for batch in self.log.batches(list(wanted), labelled=self.label is not None):
            yield batch, self.labels(batch)


@dataclass(frozen=True)
class Weighting:
    """How many rows of the unsampled world each row stands for."""

    column: str = ""
    non_click: float = 1.0

    @classmethod
    def find(cls, source: LabelledLog, column: str, negative_rate: float) -> Self:
        """Undo the sampling of non-clicks, unless the column's weights already do."""
        if column and negative_rate * SAME_RATIO < 1:
            sums, rows = np.zeros(2), np.zeros(2)
            for batch, labels in source.batches([column]):
                sums += np.bincount(labels.astype(int), batch.weights(column), 2)
                rows += np.bincount(labels.astype(int), minlength=2)
            non_click, click = sums / np.maximum(rows, 1)
            if click / SAME_RATIO < non_click * negative_rate < click * SAME_RATIO:
                logger.warning(
                    f'column "{column}" weighs a non-click {non_click / click:.3g} times a click, '
                    "so it already undoes the negative rate, which is not applied again"
                )
                return cls(column)
        return cls(column, 1 / negative_rate)

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else []

    def of(self, batch: Batch, labels: np.ndarray) -> np.ndarray | None:
        """None, if every row weighs 1."""
        if self == Weighting():
            return None
        weights = np.where(labels, 1.0, self.non_click)
        return weights * batch.weights(self.column) if self.column else weights
