"""How well one output's scores order the rows within each group."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from deepcross._data import Batch
from deepcross._errors import DeepcrossError
from deepcross._evaluation.difference import Difference
from deepcross._evaluation.kinds import LABEL, Kind
from deepcross._evaluation.rows import Rows
from deepcross._features.keys import MISSING, KeyIndex, text_keys
from deepcross._metrics.groups import group_aucs
from deepcross._metrics.intervals import mean_interval
from deepcross._metrics.top_k import TopK

DEFAULT_TOP = 10

_TOP_MEASURES: dict[str, Callable[[TopK], np.ndarray]] = {
    "ndcg": TopK.ndcg,
    "mrr": TopK.reciprocal_rank,
    "recall": TopK.recall,
}


@dataclass(frozen=True, kw_only=True)
class GroupMean:
    """A measure's mean over the groups for which it is defined."""

    value: float | None = None
    groups: int = 0
    difference: Difference | None = None
    why_undefined: str = ""


@dataclass(frozen=True, kw_only=True)
class Ranking:
    top: int
    means: dict[str, GroupMean]  # By their names in JSON.


class Grouping:
    """The column of groups, and how many of each group's rows count as its top."""

    def __init__(self, column: str, top: Any, *, are_totals: bool) -> None:
        top = DEFAULT_TOP if top is None else top
        if not isinstance(top, Integral) or isinstance(top, bool) or int(top) < 1:
            raise DeepcrossError(
                f"the number for --top must be whole and at least 1, not {top!r}.\n"
                f"Give how many of a group's rows are seen, for example --top {DEFAULT_TOP}"
            )
        self.column = column
        self.top = int(top)
        self.are_totals = are_totals
        self._index = KeyIndex()

    def ids(self, batch: Batch) -> np.ndarray:
        """The id of each row's group, or 0 if it has none."""
        keys = text_keys(batch.categories(self.column))
        return np.where(keys != MISSING, self._index.add(keys), 0)


class Groups:
    """Keeps every row's score, since a group's rows may lie anywhere in the log."""

    def __init__(self, grouping: Grouping, kind: Kind, *, has_baseline: bool) -> None:
        self._grouping = grouping
        self._is_label = kind is LABEL
        self._has_baseline = has_baseline
        self._batches: list[list[np.ndarray]] = []

    def add(self, ids: np.ndarray, rows: Rows) -> None:
        kept = [ids, rows.labels, rows.weights, rows.scores]
        if self._has_baseline:
            kept.append(rows.baseline_scores)
        counts = (ids != 0) & ~np.isnan(rows.labels) & (rows.weights > 0)
        self._batches.append([column[counts] for column in kept])

    def compute(self, confidence: float) -> Ranking:
        # `scores` are the model's, and then any baseline's.
        ids, values, weights, *scores = map(np.concatenate, zip(*self._batches, strict=True))
        means = _auc_means(ids, values, weights, scores, confidence) if self._is_label else {}
        means |= self._top_means(ids, values, scores, confidence)
        return Ranking(top=self._grouping.top, means=means)

    def _top_means(
        self, ids: np.ndarray, gains: np.ndarray, scores: list[np.ndarray], confidence: float
    ) -> dict[str, GroupMean]:
        names = list(_TOP_MEASURES) if self._is_label else ["ndcg"]
        if reason := self._why_not_ranked(gains):
            return dict.fromkeys(names, GroupMean(why_undefined=reason))
        tops = [TopK(ids, gains, own, k=self._grouping.top) for own in scores]
        return {name: _mean(list(map(_TOP_MEASURES[name], tops)), confidence) for name in names}

    def _why_not_ranked(self, gains: np.ndarray) -> str:
        if self._grouping.are_totals:
            return "the rows are totals"
        if (gains < 0).any():
            return "some values are negative"
        if not gains.any():
            return f"no group has {'a click' if self._is_label else 'a value above 0'}"
        return ""


def _auc_means(
    ids: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    scores: list[np.ndarray],
    confidence: float,
) -> dict[str, GroupMean]:
    """In `group_auc`, each group counts by the total weight of its rows."""
    aucs, group_weights = zip(*(group_aucs(ids, labels, s, weights) for s in scores), strict=True)
    if not len(aucs[0]):
        undefined = GroupMean(why_undefined="no group has both classes")
        return {"group_auc": undefined, "mean_group_auc": undefined}
    return {
        "group_auc": _mean(list(aucs), confidence, group_weights[0]),
        "mean_group_auc": _mean(list(aucs), confidence),
    }


def _mean(
    measures: list[np.ndarray], confidence: float, weights: np.ndarray | None = None
) -> GroupMean:
    """`measures` has the model's for each group, and then any baseline's."""
    own, *baseline = measures
    weights = np.ones(len(own)) if weights is None else weights
    difference = None
    if baseline:
        gains = own - baseline[0]
        difference = Difference(
            float(np.average(gains, weights=weights)),
            mean_interval(gains * weights, weights, confidence=confidence),
            confidence=confidence,
            is_loss=False,
        )
    mean = float(np.average(own, weights=weights))
    return GroupMean(value=mean, groups=len(own), difference=difference)
