"""A model's figures on labelled rows: overall, by slice, within groups and against another."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from deepcross._data import Batch, Log, names
from deepcross._dataset.labelled import LabelledLog, Weighting
from deepcross._errors import DeepcrossError
from deepcross._features.keys import MISSING, KeyIndex, text_keys
from deepcross._features.rows import labels_of
from deepcross._metrics import MetricAccumulator, Metrics
from deepcross._metrics.bootstrap import BUCKETS, Bootstrap, interval
from deepcross._metrics.groups import group_auc
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._threads import Threads

MAX_SLICES = 1000

logger = logging.getLogger("deepcross")

Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Comparison:
    """The other model's figures, and this model's less those."""

    figures: Metrics
    log_loss_difference: float
    log_loss_interval: tuple[float, float]
    auc_difference: float | None
    auc_interval: Interval

    @property
    def verdict(self) -> str:
        low, high = self.log_loss_interval
        return "worse" if low > 0 else "better" if high < 0 else "not clearly different"


@dataclass
class Evaluation:
    figures: Metrics
    auc_interval: Interval
    slices: dict[str | None, Metrics] | None = None  # Largest first.
    group_auc: tuple[float | None, int] | None = None  # With the number of groups behind it.
    against: Comparison | None = None


def evaluate(
    model: Model,
    log: Log,
    *,
    by: str | None = None,
    group: str | None = None,
    negative_rate: float = 1.0,
    against: Model | None = None,
) -> Evaluation:
    weighting = _weighting(model, log, negative_rate)
    own, other, slices, groups = _Scores(), _Scores(), _Slices(), _Groups()
    also = [*filter(None, (by, group)), *weighting.columns, *(against.features if against else ())]
    rng, threads, total = np.random.default_rng(0), Threads(), 0.0
    for batch, rows in model.encoded(log, also, labelled=True):
        labels, units = labels_of(rows), (rng.random(len(batch)) * BUCKETS).astype(int)
        weights = weighting.of(batch, labels)
        weights = np.ones(len(batch)) if weights is None else weights
        scored, total = (labels, model.probabilities(rows), weights), total + weights.sum()
        if group:
            units = groups.add(batch, group, scored, units)
        if by:
            slices.add(batch, by, scored)
        if against:
            theirs = against.probabilities(against.encoder.encode(batch, threads))
            other.add(units, labels, theirs, weights)
        own.add(units, *scored)
    if not total:
        raise DeepcrossError(f"{log.name} has no row with a label and a weight.\nGive it some.")

    figures, spread = own.tally.compute(), own.bootstrap.deviations()
    ends = interval(figures.auc, spread.auc)
    return Evaluation(
        figures,
        ends and (max(ends[0], 0.0), min(ends[1], 1.0)),
        slices.figures() if by else None,
        groups.auc() if group else None,
        own.compared_with(other) if against else None,
    )


def _weighting(model: Model, log: Log, negative_rate: float) -> Weighting:
    column = next((c.name for c in model.columns if c.role is Role.weight), "")
    if column and not names.match([column], log.columns):
        logger.warning(f'{log.name} has no column "{column}", so every row has the weight 1')
        column = ""
    if model.settings.negative_rate < 1 == negative_rate and not column:
        logger.info(
            "the model was trained on a sampled log. If these rows are sampled too, give "
            "--negative-rate."
        )
    return Weighting.find(LabelledLog.by_column(log, model.label), column, negative_rate)


class _Scores:
    def __init__(self) -> None:
        self.tally, self.bootstrap = MetricAccumulator(), Bootstrap()

    def add(self, units: np.ndarray, *scored: np.ndarray) -> None:
        self.tally.add(*scored)
        self.bootstrap.add(units, *scored)

    def compared_with(self, other: "_Scores") -> Comparison:
        mine, theirs = self.tally.compute(), other.tally.compute()
        spread, their_spread = self.bootstrap.deviations(), other.bootstrap.deviations()
        loss = mine.log_loss - theirs.log_loss
        auc = None if mine.auc is None or theirs.auc is None else mine.auc - theirs.auc
        if not (ends := interval(loss, spread.log_loss - their_spread.log_loss)):
            raise DeepcrossError(
                "a single row or group cannot tell two models apart.\n"
                "Give more rows, or a --group column with many values, such as the user."
            )
        return Comparison(theirs, loss, ends, auc, interval(auc, spread.auc - their_spread.auc))


class _Slices:
    def __init__(self) -> None:
        self._tallies: defaultdict[str | None, MetricAccumulator] = defaultdict(
            lambda: MetricAccumulator(capacity=2**14)
        )

    def add(self, batch: Batch, column: str, scored: tuple[np.ndarray, ...]) -> None:
        encoded = batch.categories(column).dictionary_encode(null_encoding="encode")
        values = encoded.dictionary.to_pylist()
        if len({*values, *self._tallies}) > MAX_SLICES:
            raise DeepcrossError(
                f'column "{column}" has more than {MAX_SLICES:,} values, the limit for --by.\n'
                "Slice by a coarser column, or give this one to --group."
            )
        numbers = encoded.indices.to_numpy()
        parts = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
        for value, rows in zip(values, parts, strict=True):
            self._tallies[value].add(*(array[rows] for array in scored))

    def figures(self) -> dict[str | None, Metrics]:
        found = [(value, tally.compute()) for value, tally in self._tallies.items() if tally.weight]
        return dict(sorted(found, key=lambda pair: -pair[1].rows))


class _Groups:
    """Keeps every row's score, since a group's rows may lie anywhere in the log."""

    def __init__(self) -> None:
        self._index, self._parts = KeyIndex(), list[tuple[np.ndarray, ...]]()

    def add(
        self, batch: Batch, column: str, scored: tuple[np.ndarray, ...], alone: np.ndarray
    ) -> np.ndarray:
        """Give each row's unit of resampling. A row with no group stands `alone`."""
        keys = text_keys(batch.categories(column))
        ids, has_group = self._index.add(keys), keys != MISSING
        self._parts.append(tuple(array[has_group] for array in (ids, *scored)))
        return np.where(has_group, ids, alone)

    def auc(self) -> tuple[float | None, int]:
        return group_auc(*map(np.concatenate, zip(*self._parts, strict=True)))
