"""The mean AUC within groups."""

from dataclasses import dataclass

import numpy as np

from deepcross._data import Batch
from deepcross._evaluation.difference import CONFIDENCE, Difference
from deepcross._evaluation.rows import Rows
from deepcross._features.keys import MISSING, KeyIndex, text_keys
from deepcross._metrics.groups import group_aucs
from deepcross._metrics.intervals import mean_interval


@dataclass(frozen=True, kw_only=True)
class GroupAuc:
    auc: float | None
    groups: int  # Those that have both classes.
    difference: Difference | None


class Groups:
    """Keeps every row's score, since a group's rows may lie anywhere in the log."""

    def __init__(self, column: str, *, has_baseline: bool) -> None:
        self._column = column
        self._has_baseline = has_baseline
        self._index = KeyIndex()
        self._batches: list[list[np.ndarray]] = []

    def ids(self, batch: Batch) -> np.ndarray:
        """The id of each row's group, or 0 if it has none."""
        keys = text_keys(batch.categories(self._column))
        return np.where(keys != MISSING, self._index.add(keys), 0)

    def add(self, ids: np.ndarray, rows: Rows) -> None:
        kept = [ids, rows.labels, rows.weights, rows.scores]
        if self._has_baseline:
            kept.append(rows.baseline_scores)
        has_group = ids != 0
        self._batches.append([column[has_group] for column in kept])

    def compute(self) -> GroupAuc:
        """Each group counts by the total weight of its rows."""
        ids, labels, weights, *scores = map(np.concatenate, zip(*self._batches, strict=True))
        aucs, group_weights = group_aucs(ids, labels, scores[0], weights)
        if not len(aucs):
            return GroupAuc(auc=None, groups=0, difference=None)
        difference = None
        if self._has_baseline:
            baseline_aucs, _ = group_aucs(ids, labels, scores[1], weights)
            gains = aucs - baseline_aucs
            difference = Difference(
                float(np.average(gains, weights=group_weights)),
                mean_interval(gains * group_weights, group_weights, confidence=CONFIDENCE),
                is_loss=False,
            )
        auc = float(np.average(aucs, weights=group_weights))
        return GroupAuc(auc=auc, groups=len(aucs), difference=difference)
