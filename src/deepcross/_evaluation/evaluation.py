"""One pass over labelled rows, which gathers every metric that was asked for."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deepcross._data import Log, column_with_role, names
from deepcross._dataset.events import Events
from deepcross._errors import DeepcrossError
from deepcross._evaluation.baseline import Baseline, LoggedScores, OtherModel
from deepcross._evaluation.gate import Check, Gate, refuse_learnt_rows
from deepcross._evaluation.groups import GroupAuc, Groups
from deepcross._evaluation.overall import Comparison, Overall
from deepcross._evaluation.rows import ClassWeights, Rows
from deepcross._evaluation.slices import Slice, Slices
from deepcross._evaluation.slicing import Slicing
from deepcross._features.rows import IMPRESSIONS, ROW_KEY, labels_of
from deepcross._metrics import Metrics
from deepcross._metrics.bootstrap import BUCKETS
from deepcross._metrics.intervals import Interval
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledBatch, LabelledLog
from deepcross._targets.weights import Weighting

MAX_UNITS = 2**31 - 1

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    metrics: Metrics
    auc_interval: Interval | None
    slices: list[Slice]
    group_auc: GroupAuc | None
    against: Comparison | None
    checks: list[Check]  # The gate's. Empty unless there is a baseline or a calibration range.

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.checks if check.passed is False]


def evaluate(
    model: Model,
    data: Log | LabelledLog,
    *,
    by: Sequence[str] = (),
    group: str | None = None,
    negative_rate: float = 1.0,
    against: Model | None = None,
    against_column: str | None = None,
    calibration: Interval | None = None,
    files: Mapping[str, str] | None = None,
    allow_seen: bool = False,
    events: Events | None = None,
) -> Evaluation:
    """Measure a model. With a baseline or `calibration`, also put it through the gate.

    The baseline is another model, or a column of logged scores. `group` is by default the model's
    own group column, if the log has it; "" is none. `files` names the log's files, by digest.
    With `allow_seen`, the gate does not refuse training rows. Both models get the `events`.
    """
    if against and against_column is not None:
        raise DeepcrossError(
            "both --against and --against-column name a baseline.\nGive one, or run evaluate twice."
        )
    labelled = data if isinstance(data, LabelledLog) else LabelledLog(data, model.target)
    source, weighting = _weighted_source(model, model.joined(labelled), negative_rate)
    log = source.log
    group = model.column_in(log, Role.group) if group is None else group
    slicings = _slicings(model, log, by)
    learnt, baseline = (
        LearntRows(model, files or {}),
        _baseline(against or against_column, files or {}, source, events),
    )
    other_columns = [*(slicing.column for slicing in slicings), *weighting.columns]
    other_columns += [group] if group else []
    other_columns += baseline.columns(log) if baseline else []

    assert isinstance(model.target, LabelTarget)
    classes, overall, baseline_overall = (
        ClassWeights(),
        Overall(model.target),
        Overall(model.target),
    )
    slices = Slices(slicings, model.target, has_baseline=baseline is not None)
    groups = Groups(group, has_baseline=baseline is not None) if group else None
    rng = np.random.default_rng(0)
    for batch, encoded in model.encoded(source, other_columns, events):
        labels, scores = labels_of(encoded), model.predict(encoded)[:, 0]
        counts = encoded[IMPRESSIONS].to_numpy() if source.impressions else None
        weights = weighting.weights(LabelledBatch(batch, labels, counts))
        if weighting.column and (unit := model.metadata.impression_weight):
            counts = np.round(batch.weights(weighting.column) / unit)
        rows = Rows(
            labels=labels,
            scores=scores,
            baseline_scores=baseline.scores(batch, labels, counts) if baseline else scores,
            weights=np.ones(len(batch)) if weights is None else weights,
            impressions=np.ones(len(batch)),
            units=(rng.random(len(batch)) * BUCKETS).astype(int),
        )
        if counts is not None:  # The two halves of a total are one unit.
            rows = rows._replace(impressions=counts, units=encoded[ROW_KEY].to_numpy() % MAX_UNITS)
        if groups:
            ids = groups.ids(batch)
            groups.add(ids, rows)
            rows = rows._replace(units=np.where(ids, ids, rows.units))  # A group is one unit.
        learnt.add(encoded, counts)
        classes.add(rows)
        slices.add(batch, rows)
        overall.add(rows, rows.scores)
        if baseline:
            baseline_overall.add(rows, rows.baseline_scores)
    if not classes.sums.any():
        raise DeepcrossError(f"{log.name} has no row with a label and a weight.\nGive it some.")

    gate = Gate(classes, calibration) if baseline or calibration else None
    if gate and not allow_seen:
        refuse_learnt_rows("the model", learnt.found)
        refuse_learnt_rows("the --against model", baseline.learnt_from if baseline else None)
    if gate:
        gate.refuse_too_few(log.name)
    if learnt.found:
        logger.warning(
            f"the model was trained on {learnt.found}, so these figures flatter it. "
            "Measure it on newer rows."
        )
    metrics = overall.metrics()
    comparison = overall.compared_with(baseline_overall) if baseline else None
    group_auc = groups.compute() if groups else None
    sliced = slices.compute(classes)
    return Evaluation(
        metrics=metrics,
        auc_interval=overall.auc_interval(),
        slices=sliced,
        group_auc=group_auc,
        against=comparison,
        checks=gate.checks(metrics, comparison, group_auc, sliced) if gate else [],
    )


def _weighted_source(
    model: Model, rows: LabelledLog, negative_rate: float
) -> tuple[LabelledLog, Weighting]:
    log = rows.log
    source = replace(rows, impressions=model.column_in(log, Role.impressions))
    column = column_with_role(model.columns, Role.weight)
    if column and not names.match([column], log.columns):
        logger.warning(f'{log.name} has no column "{column}", so every row has the weight 1')
        column = ""
    if model.settings.negative_rate < 1 and negative_rate == 1 and not column:
        logger.info(
            "the model was trained on a sampled log. If these rows are sampled too, give "
            "--negative-rate."
        )
    return source, Weighting.find(source, column, negative_rate)


def _slicings(model: Model, log: Log, by: Sequence[str]) -> list[Slicing]:
    """One for each column, however often and in whatever spelling it was named."""
    roles = {column.name: column.role for column in model.columns}
    columns = dict.fromkeys(names.match([name], log.columns).get(name, name) for name in by if name)
    return [Slicing.find(log, column, roles.get(column, Role.ignored)) for column in columns]


def _baseline(
    against: Model | str | None,
    files: Mapping[str, str],
    source: LabelledLog,
    events: Events | None,
) -> Baseline | None:
    if against is None:
        return None
    if isinstance(against, str):
        return LoggedScores(against)
    return OtherModel(against, files, against.replayed(source, events))
