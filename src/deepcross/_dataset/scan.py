"""The pass over a raw log that spools its rows, with each text replaced by a hash key."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._dataset.spool import Spool
from deepcross._features.encoder import join_columns
from deepcross._features.keys import text_keys
from deepcross._features.rows import GROUP, LABEL, TIME, WEIGHT
from deepcross._progress import progress
from deepcross._targets.counts import ClassCounts
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.weights import Weighting
from deepcross._threads import Threads

ReadKeys = Callable[[Batch], dict[str, pa.Array]]  # Of one feature.


@dataclass(frozen=True, kw_only=True)
class Scanner:
    source: LabelledLog
    feature_columns: Sequence[str]
    weighting: Weighting
    time: Column | None  # The column that orders the rows.
    group: str  # The column of groups, or "".
    threads: Threads

    def spool_rows(self, readers: Sequence[ReadKeys], spool: Spool) -> ClassCounts:
        """Spool what the readers make of each batch, with its labels, weights and times."""
        columns = [*self.feature_columns, *self.weighting.columns]
        if self.time:
            columns.append(self.time.name)
        if self.group:
            columns.append(self.group)
        counts = self.source.target.counts()
        writing: Future[None] | None = None  # A batch is written while the next one is read.
        try:
            with progress("Reading") as advance:
                for labelled in self.source.batches(columns):
                    batch, labels, _ = labelled
                    weights = self.weighting.weights(labelled)
                    rows = self._rows(batch, labels, weights, readers)
                    if self.group:
                        groups = text_keys(batch.categories(self.group))
                        rows = rows.append_column(GROUP, pa.array(groups))
                    if writing:
                        writing.result()
                    writing = self.threads.submit(spool.append, rows)
                    counts.add(labels, weights)
                    advance(len(batch))
        finally:
            if writing:
                writing.result()
        return counts

    def _rows(
        self,
        batch: Batch,
        labels: np.ndarray,
        weights: np.ndarray | None,
        readers: Sequence[ReadKeys],
    ) -> pa.RecordBatch:
        columns = {LABEL: labels}
        if weights is not None:
            columns[WEIGHT] = weights
        if self.time:
            columns[TIME] = batch.days_since_epoch(self.time.name, self.time.form)
        return join_columns([columns, *self.threads.map(lambda read: read(batch), readers)])
