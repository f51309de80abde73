"""A log together with its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from deepcross._data import Batch, Log
from deepcross._targets.target import Target


@dataclass(frozen=True)
class LabelledLog:
    """The labels are in the target's column, unless they are given apart, as `labels`."""

    log: Log
    target: Target
    labels: np.ndarray | None = None

    @property
    def place(self) -> str:
        """Where the labels are, for the start of a message."""
        if self.labels is None:
            return f'{self.log.name}, column "{self.target.column}"'
        return self.log.name

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each batch of those columns, with its labels."""
        if self.labels is None:
            wanted = list(dict.fromkeys([self.target.column, *columns]))
            for batch in self.log.batches(wanted, labelled=True):
                yield batch, self.target.read(batch)
            return
        start = 0
        for batch in self.log.batches(list(dict.fromkeys(columns))):
            yield batch, self.labels[start : start + len(batch)]
            start += len(batch)

    def target_after_reading(self) -> Target:
        return self.target.after_reading(self.log) if self.labels is None else self.target
