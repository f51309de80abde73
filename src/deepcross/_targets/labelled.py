"""A log together with its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deepcross._data import Batch, Log
from deepcross._targets.target import Target


class LabelledBatch(NamedTuple):
    batch: Batch
    labels: np.ndarray
    counts: np.ndarray | None = None  # The impressions that each half of a total stands for.


@dataclass(frozen=True)
class LabelledLog:
    """The labels are in the target's column, unless they are given apart, as `labels`.

    With `impressions`, each row is a total, and its label counts its clicks. It is then read as two
    rows, a click and a non-click, which `Weighting` weighs by their counts.
    """

    log: Log
    target: Target
    labels: np.ndarray | None = None
    impressions: str = ""

    @property
    def place(self) -> str:
        """Where the labels are, for the start of a message."""
        if self.labels is None:
            return f'{self.log.name}, column "{self.target.column}"'
        return self.log.name

    def batches(self, columns: Sequence[str]) -> Iterator[LabelledBatch]:
        """Each batch of those columns, with its labels."""
        is_apart = self.labels is not None
        wanted = [*columns] if is_apart else [self.target.column, *columns]
        if self.impressions:
            wanted.append(self.impressions)
        start = 0
        for batch in self.log.batches(list(dict.fromkeys(wanted)), labelled=not is_apart):
            given = None if self.labels is None else self.labels[start : start + len(batch)]
            start += len(batch)
            if self.impressions:
                if len((halves := self._split_totals(batch, given)).labels):
                    yield halves
            else:
                yield LabelledBatch(batch, self.target.read(batch) if given is None else given)

    def _split_totals(self, batch: Batch, given: np.ndarray | None) -> LabelledBatch:
        source = self.target.column if given is None else given
        clicks, others = batch.totals(source, self.impressions)
        counts = np.column_stack([others, clicks]).ravel()
        halves = np.flatnonzero(counts)
        rows, labels = np.divmod(halves, 2)
        return LabelledBatch(batch.take(rows), labels.astype(np.float32), counts[halves])

    def target_after_reading(self) -> Target:
        if self.impressions:
            return replace(self.target, classes=self.target.classes or (0, 1))
        return self.target.after_reading(self.log) if self.labels is None else self.target
