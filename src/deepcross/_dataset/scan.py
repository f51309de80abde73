"""The pass over a raw log that spools its rows, with each text replaced by a hash key."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._dataset.spool import Spool
from deepcross._features.encoder import join_columns
from deepcross._features.history.spec import HistorySpec
from deepcross._features.keys import text_keys
from deepcross._features.positions import Positions
from deepcross._features.rows import GROUP, LABEL, OUTPUTS, POSITION, SHARES, TIME, WEIGHT, to_lists
from deepcross._progress import progress
from deepcross._targets.counts import ClassCounts
from deepcross._targets.labelled import LabelledBatch, LabelledLog
from deepcross._targets.targets import Targets
from deepcross._targets.weights import Weighting
from deepcross._threads import Threads

ReadKeys = Callable[[Batch], dict[str, pa.Array]]  # Of one feature.


@dataclass(frozen=True, kw_only=True)
class Scanner:
    source: LabelledLog
    feature_columns: Sequence[str]
    weighting: Weighting
    negative_rate: float  # The share of the non-clicks that the log kept.
    time: Column | None  # The column that orders the rows.
    group: str  # The column of groups, or "".
    positions: Positions | None
    history: HistorySpec | None
    history_group: str  # Validation rows have groups only for this.
    threads: Threads

    def spool_rows(self, readers: Sequence[ReadKeys], spool: Spool) -> ClassCounts:
        """Spool what the readers make of each batch, with its labels, weights and times."""
        columns = [*self.feature_columns, *self.weighting.columns]
        if self.time:
            columns.append(self.time.name)
        if self.group:
            columns.append(self.group)
        if self.positions:
            columns.append(self.positions.column)
        if self.history:
            columns += filter(None, [*self.history.columns, self.history_group])
        counts = ClassCounts()
        writing: Future[None] | None = None  # A batch is written while the next one is read.
        try:
            with progress("Reading") as advance:
                for labelled in spool.world.keeping_in_touch(self.source.batches(columns)):
                    batch, labels, *_ = labelled
                    self._check_outputs(labelled)
                    weights = self.weighting.weights(labelled)
                    rows = self._rows(batch, labels, weights, readers)
                    if self.group:
                        groups = text_keys(batch.categories(self.group))
                        rows = rows.append_column(GROUP, pa.array(groups))
                    rows = with_outputs(rows, self.source.targets, labelled.outputs)
                    if self.positions:
                        rows = rows.append_column(POSITION, self.positions.read(batch))
                    rows = self._with_events(rows, labelled)
                    if writing:
                        writing.result()
                    writing = self.threads.submit(spool.append, rows)
                    counts.add(labels, weights)
                    advance(len(batch))
        finally:
            if writing:
                writing.result()
        self.source.log.merge_findings()
        return counts

    def _check_outputs(self, rows: LabelledBatch) -> None:
        if rows.outputs is not None:
            for target, values in zip(self.source.targets, rows.outputs.T, strict=True):
                target.check_for_training(rows.batch, values)

    def _with_events(self, rows: pa.RecordBatch, labelled: LabelledBatch) -> pa.RecordBatch:
        """History counts impressions, as a live feed would, so it ignores a column of weights."""
        if not self.history:
            return rows
        counts = Weighting(negative_weight=1 / self.negative_rate).weights(labelled)
        if labelled.outputs is not None:  # A row whose first output is empty is no event.
            counts = ~np.isnan(labelled.outputs[:, 0]) * (1.0 if counts is None else counts)
        events = self.history.read_events(
            labelled.batch, labelled.labels, counts, self.history_group
        )
        names = [*rows.schema.names, *events.schema.names]
        return pa.record_batch([*rows.columns, *events.columns], names=names)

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


def with_outputs(
    rows: pa.RecordBatch, targets: Targets, outputs: np.ndarray | None
) -> pa.RecordBatch:
    """The rows with the true values of a `LabelledBatch`, if it has more than its labels."""
    if outputs is None:
        return rows
    shares = [target.shares(own) for target, own in zip(targets, outputs.T, strict=True)]
    rows = rows.append_column(OUTPUTS, to_lists(outputs))
    return rows.append_column(SHARES, to_lists(np.column_stack(shares).astype(np.float32)))
