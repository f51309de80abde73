"""A model's metrics on labelled rows: overall, by slice, within groups and against another."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deepcross._data import Batch, Log, names
from deepcross._errors import DeepcrossError
from deepcross._features.keys import MISSING, KeyIndex, text_keys
from deepcross._features.rows import labels_of
from deepcross._metrics import MetricAccumulator, Metrics
from deepcross._metrics.bootstrap import BUCKETS, Bootstrap, interval
from deepcross._metrics.groups import group_auc
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._targets.labelled import LabelledBatch, LabelledLog
from deepcross._targets.target import Target
from deepcross._targets.weights import Weighting
from deepcross._threads import Threads

MAX_SLICES = 1000
SLICE_CAPACITY = 2**14  # Distinct scores up to which a slice's AUC is exact.

logger = logging.getLogger("deepcross")

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Another model's metrics. Each difference is this model's metric less the other's."""

    metrics: Metrics
    log_loss_difference: float
    log_loss_interval: Interval
    auc_difference: float | None
    auc_interval: Interval | None

    @property
    def verdict(self) -> str:
        low, high = self.log_loss_interval
        if low > 0:
            return "worse"
        return "better" if high < 0 else "not clearly different"


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    metrics: Metrics
    auc_interval: Interval | None
    slices: dict[str | None, Metrics] | None  # Largest first.
    group_auc: tuple[float | None, int] | None  # With the number of groups behind it.
    against: Comparison | None


class _Rows(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray

    def take(self, indices: np.ndarray) -> "_Rows":
        return _Rows(self.labels[indices], self.scores[indices], self.weights[indices])


def evaluate(
    model: Model,
    log: Log,
    *,
    by: str | None = None,
    group: str | None = None,
    negative_rate: float = 1.0,
    against: Model | None = None,
) -> Evaluation:
    source = LabelledLog(log, model.target)
    weighting = _weighting(model, source, negative_rate)
    other_columns = [name for name in (by, group) if name] + weighting.columns
    if against:
        other_columns += against.encoder.columns

    overall, other_overall = _Overall(model.target), _Overall(model.target)
    slices, groups = _Slices(model.target), _Groups()
    rng, threads = np.random.default_rng(0), Threads()
    for batch, encoded in model.encoded(source, other_columns):
        labels = labels_of(encoded)
        weights = weighting.weights(LabelledBatch(batch, labels))
        if weights is None:
            weights = np.ones(len(batch))
        rows = _Rows(labels, model.predict(encoded), weights)
        # The bootstrap resamples the rows of one unit together. A group is one unit.
        units = (rng.random(len(batch)) * BUCKETS).astype(int)
        if group:
            group_ids = groups.add(batch, group, rows)
            units = np.where(group_ids, group_ids, units)
        if by:
            slices.add(batch, by, rows)
        if against:
            other_scores = against.predict(against.encoder.encode(batch, threads))
            other_overall.add(units, rows._replace(scores=other_scores))
        overall.add(units, rows)
    if not overall.accumulator.weight:
        raise DeepcrossError(f"{log.name} has no row with a label and a weight.\nGive it some.")

    metrics = overall.accumulator.compute()
    auc_interval = interval(metrics.auc, overall.bootstrap.deviations().auc)
    if auc_interval:
        auc_interval = max(auc_interval[0], 0.0), min(auc_interval[1], 1.0)
    return Evaluation(
        metrics=metrics,
        auc_interval=auc_interval,
        slices=slices.metrics() if by else None,
        group_auc=groups.auc() if group else None,
        against=overall.compared_with(other_overall) if against else None,
    )


def _weighting(model: Model, source: LabelledLog, negative_rate: float) -> Weighting:
    log = source.log
    column = next((c.name for c in model.columns if c.role is Role.weight), "")
    if column and not names.match([column], log.columns):
        logger.warning(f'{log.name} has no column "{column}", so every row has the weight 1')
        column = ""
    if model.settings.negative_rate < 1 and negative_rate == 1 and not column:
        logger.info(
            "the model was trained on a sampled log. If these rows are sampled too, give "
            "--negative-rate."
        )
    return Weighting.find(source, column, negative_rate)


class _Overall:
    """One model's metrics on all the rows, and their bootstrap."""

    def __init__(self, target: Target) -> None:
        self.accumulator = target.accumulator()
        self.bootstrap = Bootstrap()

    def add(self, units: np.ndarray, rows: _Rows) -> None:
        self.accumulator.add(rows.labels, rows.scores, rows.weights)
        self.bootstrap.add(units, rows.labels, rows.scores, rows.weights)

    def compared_with(self, other: "_Overall") -> Comparison:
        """The intervals are paired, since both bootstraps draw the same resamples."""
        ours, theirs = self.accumulator.compute(), other.accumulator.compute()
        our_spread, their_spread = self.bootstrap.deviations(), other.bootstrap.deviations()
        loss = ours.log_loss - theirs.log_loss
        loss_interval = interval(loss, our_spread.log_loss - their_spread.log_loss)
        if not loss_interval:
            raise DeepcrossError(
                "a single row or group cannot tell two models apart.\n"
                "Give more rows, or a --group column with many values, such as the user."
            )
        auc = None if ours.auc is None or theirs.auc is None else ours.auc - theirs.auc
        return Comparison(
            metrics=theirs,
            log_loss_difference=loss,
            log_loss_interval=loss_interval,
            auc_difference=auc,
            auc_interval=interval(auc, our_spread.auc - their_spread.auc),
        )


class _Slices:
    """The metrics for each value of a column."""

    def __init__(self, target: Target) -> None:
        self._accumulators: defaultdict[str | None, MetricAccumulator] = defaultdict(
            lambda: target.accumulator(capacity=SLICE_CAPACITY)
        )

    def add(self, batch: Batch, column: str, rows: _Rows) -> None:
        encoded = batch.categories(column).dictionary_encode(null_encoding="encode")
        values = encoded.dictionary.to_pylist()
        if len({*values, *self._accumulators}) > MAX_SLICES:
            raise DeepcrossError(
                f'column "{column}" has more than {MAX_SLICES:,} values, the limit for --by.\n'
                "Slice by a coarser column, or give this one to --group."
            )
        codes = encoded.indices.to_numpy()
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for value, indices in zip(values, parts, strict=True):
            part = rows.take(indices)
            self._accumulators[value].add(part.labels, part.scores, part.weights)

    def metrics(self) -> dict[str | None, Metrics]:
        slices = [(value, a.compute()) for value, a in self._accumulators.items() if a.weight]
        return dict(sorted(slices, key=lambda pair: -pair[1].rows))


class _Groups:
    """Keeps every row's score, since a group's rows may lie anywhere in the log."""

    def __init__(self) -> None:
        self._index = KeyIndex()
        self._ids: list[np.ndarray] = []
        self._rows: list[_Rows] = []

    def add(self, batch: Batch, column: str, rows: _Rows) -> np.ndarray:
        """Return the id of each row's group, or 0 if it has none."""
        keys = text_keys(batch.categories(column))
        ids, has_group = self._index.add(keys), keys != MISSING
        self._ids.append(ids[has_group])
        self._rows.append(rows.take(has_group))
        return np.where(has_group, ids, 0)

    def auc(self) -> tuple[float | None, int]:
        labels, scores, weights = map(np.concatenate, zip(*self._rows, strict=True))
        return group_auc(np.concatenate(self._ids), labels, scores, weights)
