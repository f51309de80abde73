"""A log together with its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deepcross._data import Batch, Log
from deepcross._errors import DeepcrossError
from deepcross._targets.label import LabelTarget
from deepcross._targets.target import Target
from deepcross._targets.targets import Targets


class LabelledBatch(NamedTuple):
    batch: Batch
    labels: np.ndarray  # The first output's clicks.
    counts: np.ndarray | None = None  # The impressions that each half of a total stands for.
    outputs: np.ndarray | None = None  # The true values of all, unless there is only one label.

    @property
    def is_negative(self) -> np.ndarray:
        """The rows that a negative rate has thinned: those whose first output is exactly 0."""
        return np.asarray((self.labels if self.outputs is None else self.outputs[:, 0]) == 0)


@dataclass(frozen=True)
class LabelledLog:
    """The first output is in its target's column, unless its values are given apart, as `labels`.

    With `impressions`, each row is a total, and its label counts its clicks. It is then read as two
    rows, a click and a non-click, which `Weighting` weighs by their counts.
    """

    log: Log
    target: Target
    labels: np.ndarray | None = None
    impressions: str = ""
    others: tuple[Target, ...] = ()  # Further outputs, which are always columns of the log.

    def __post_init__(self) -> None:
        if self.impressions and not self.targets.is_one_label:
            raise DeepcrossError(
                "a total counts the clicks of one label, and has no room for other outputs.\n"
                "Give one row to an impression, or leave out --impressions."
            )

    @property
    def targets(self) -> Targets:
        return Targets((self.target, *self.others))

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
        wanted += [other.column for other in self.others]
        if self.impressions:
            wanted.append(self.impressions)
        start = 0
        for batch in self.log.batches(list(dict.fromkeys(wanted)), labelled=not is_apart):
            given = None if self.labels is None else self.labels[start : start + len(batch)]
            start += len(batch)
            if self.impressions:
                if len((halves := self._split_totals(batch, given)).labels):
                    yield halves
                continue
            values = self.target.read(batch) if given is None else given
            if self.target.may_be_empty:
                outputs = np.column_stack([values, *(other.read(batch) for other in self.others)])
                yield LabelledBatch(
                    batch, self.target.clicks(values), outputs=outputs.astype(float)
                )
            else:
                yield LabelledBatch(batch, values)

    def _split_totals(self, batch: Batch, given: np.ndarray | None) -> LabelledBatch:
        source = self.target.column if given is None else given
        clicks, others = batch.totals(source, self.impressions)
        counts = np.column_stack([others, clicks]).ravel()
        halves = np.flatnonzero(counts)
        rows, labels = np.divmod(halves, 2)
        return LabelledBatch(batch.take(rows), labels.astype(np.float32), counts[halves])

    def targets_after_reading(self) -> Targets:
        first = self.target
        if self.impressions and isinstance(first, LabelTarget):
            first = replace(first, classes=first.classes or (0, 1))
        elif self.labels is None:
            first = first.after_reading(self.log)
        return Targets((first, *(other.after_reading(self.log) for other in self.others)))
