"""One pass over labelled rows, which scores them and gathers every output's sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._data import Batch
from deepcross._dataset.events import Events
from deepcross._evaluation.baseline import Baseline
from deepcross._evaluation.groups import Grouping
from deepcross._evaluation.output import OutputSums
from deepcross._evaluation.rows import Rows
from deepcross._evaluation.scores import scores_of
from deepcross._evaluation.slicing import Slicing
from deepcross._features.rows import IMPRESSIONS, ROW_KEY, outputs_of
from deepcross._metrics.bootstrap import BUCKETS
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._targets.labelled import LabelledBatch, LabelledLog
from deepcross._targets.targets import Targets
from deepcross._targets.weights import Weighting

MAX_UNITS = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Scan:
    model: Model
    measured: Targets  # The model's outputs that the rows have.
    weighting: Weighting
    slicings: Sequence[Slicing]
    grouping: Grouping | None
    baseline: Baseline | None
    learnt: LearntRows  # It is shown every row.

    def run(self, source: LabelledLog, events: Events | None) -> dict[str, OutputSums]:
        compared = self.baseline.outputs if self.baseline else ()
        outputs = {
            target.column: OutputSums(target, self.grouping, has_baseline=target.column in compared)
            for target in self.measured
        }
        columns = [*(slicing.column for slicing in self.slicings), *self.weighting.columns]
        columns += [self.grouping.column] if self.grouping else []
        columns += self.baseline.columns(source.log) if self.baseline else []
        rng = np.random.default_rng(0)
        for batch, encoded in self.model.encoded(source, columns, events):
            self._add(outputs, batch, encoded, (rng.random(len(batch)) * BUCKETS).astype(int))
        return outputs

    def _add(
        self,
        outputs: dict[str, OutputSums],
        batch: Batch,
        encoded: pa.RecordBatch,
        units: np.ndarray,
    ) -> None:
        """`units` are for the rows that belong with no other."""
        values = dict(zip(outputs, outputs_of(encoded).T, strict=True))
        scores = scores_of(self.model, encoded, will_rank=bool(self.grouping))
        weights, counts = self._weights_and_counts(batch, encoded, values[self.measured[0].column])
        baseline_scores = self.baseline.scores(batch, values, counts) if self.baseline else {}
        if counts is not None:  # The two halves of a total are one unit.
            units = encoded[ROW_KEY].to_numpy() % MAX_UNITS
        ids = self.grouping.ids(batch) if self.grouping else None
        if ids is not None:  # So is a group.
            units = np.where(ids, ids, units)
        self.learnt.add(encoded, counts)
        splits = {slicing: slicing.split(batch) for slicing in self.slicings}
        for name, sums in outputs.items():
            ours, theirs = scores[name], baseline_scores.get(name, scores[name])
            rows = Rows(
                labels=values[name],
                scores=ours.as_shown,
                baseline_scores=theirs.as_shown,
                weights=weights,
                impressions=np.ones(len(batch)) if counts is None else counts,
                units=units,
            )
            sums.add(rows, splits)
            if ids is not None:
                ranked = rows._replace(scores=ours.for_ranking, baseline_scores=theirs.for_ranking)
                sums.add_to_groups(ids, ranked)

    def _weights_and_counts(
        self, batch: Batch, encoded: pa.RecordBatch, first_values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's weight, and if the rows are totals, the impressions that it stands for."""
        counts = encoded[IMPRESSIONS].to_numpy() if IMPRESSIONS in encoded.schema.names else None
        weights = self.weighting.weights(LabelledBatch(batch, first_values != 0, counts))
        if self.weighting.column and (unit := self.model.metadata.impression_weight):
            counts = np.round(batch.weights(self.weighting.column) / unit)
        return np.ones(len(batch)) if weights is None else weights, counts
