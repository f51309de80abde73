"""From a model, labelled rows and the user's choices to figures and the gate's checks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from deepcross._data import Log, column_with_role, names
from deepcross._dataset.events import Events
from deepcross._errors import DeepcrossError
from deepcross._evaluation.baseline import Baseline, LoggedScores, OtherModel
from deepcross._evaluation.gate import (
    Check,
    Gate,
    can_judge,
    refuse_learnt_rows,
    refuse_too_few,
    refuse_too_few_groups,
)
from deepcross._evaluation.groups import Grouping
from deepcross._evaluation.output import OutputEvaluation, OutputSums
from deepcross._evaluation.scan import Scan
from deepcross._evaluation.scores import note_missing_position
from deepcross._evaluation.slicing import Slicing
from deepcross._metrics.intervals import Interval
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.targets import Targets
from deepcross._targets.weights import Weighting

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    outputs: dict[str, OutputEvaluation]  # Those that the rows have, by their columns in training.
    has_several_outputs: bool  # Of the model, whatever the rows have.
    checks: list[Check]  # The gate's. Empty unless there is a baseline or a calibration range.

    @property
    def first(self) -> OutputEvaluation:
        return next(iter(self.outputs.values()))

    @property
    def failed(self) -> list[str]:
        return [check.full_name for check in self.checks if check.passed is False]


def evaluate(
    model: Model,
    data: Log | LabelledLog,
    *,
    by: Sequence[str] = (),
    group: str | None = None,
    top: int | None = None,
    negative_rate: float = 1.0,
    against: Model | None = None,
    against_column: str | None = None,
    calibration: Interval | None = None,
    files: Mapping[str, str] | None = None,
    allow_seen: bool = False,
    events: Events | None = None,
) -> Evaluation:
    """Measure a model's outputs. With a baseline or `calibration`, also put it through the gate.

    The baseline is another model, or a column of logged scores for the first output. `group` is by
    default the model's own group column, if the log has it; "" is none. `files` names the log's
    files, by digest. With `allow_seen`, the gate does not refuse training rows. Both models get
    the `events`.
    """
    if against and against_column is not None:
        raise DeepcrossError(
            "both --against and --against-column name a baseline.\nGive one, or run evaluate twice."
        )
    labelled = data if isinstance(data, LabelledLog) else model.labelled(data)
    labelled = _without_absent_outputs(model.joined(labelled))
    source, weighting = _weighted_source(model, labelled, negative_rate)
    log, files = source.log, files or {}
    measured = Targets((model.target, *source.others))  # The first keeps its name under --label.
    grouping = _grouping(model, source, group, top, negative_rate)
    slicings = _slicings(model, log, by)
    note_missing_position("the model", model, log)
    baseline: Baseline | None = None
    if against:
        baseline = OtherModel(
            against, measured, source, files=files, events=events, will_rank=bool(grouping)
        )
    elif against_column is not None:
        baseline = LoggedScores(against_column, model.target)

    scan = Scan(
        model=model,
        measured=measured,
        weighting=weighting,
        slicings=slicings,
        grouping=grouping,
        baseline=baseline,
        learnt=LearntRows(model, files),
    )
    outputs = scan.run(source, events)
    if not outputs[model.target.column].evidence.has_weight:
        raise DeepcrossError(f"{log.name} has no row with a label and a weight.\nGive it some.")

    is_gate, are_named = bool(baseline or calibration), len(model.targets) > 1
    if is_gate and not allow_seen:
        refuse_learnt_rows("the model", scan.learnt.found)
        refuse_learnt_rows("the --against model", baseline.learnt_from if baseline else None)
    if is_gate:
        refuse_too_few(outputs, log.name, are_named=are_named)
    if scan.learnt.found:
        logger.warning(
            f"the model was trained on {scan.learnt.found}, so these figures flatter it. "
            "Measure it on newer rows."
        )
    found = _computed(outputs, log.name)
    checks = []
    if is_gate:
        refuse_too_few_groups(list(found.values()))
        judged = sum(can_judge(own.evidence) for own in outputs.values())
        for name, own in found.items():
            gate = Gate(outputs[name].evidence, calibration, name if are_named else "", judged)
            checks += gate.checks(own)
    return Evaluation(outputs=found, has_several_outputs=are_named, checks=checks)


def _computed(outputs: Mapping[str, OutputSums], log_name: str) -> dict[str, OutputEvaluation]:
    compared = sum(own.has_baseline and can_judge(own.evidence) for own in outputs.values())
    found = {}
    for name, own in outputs.items():
        if not own.evidence.has_weight:
            logger.warning(
                f'{log_name}, column "{name}": no row has a value and a weight, so that output is '
                "not measured"
            )
            continue
        computed = own.compute(compared_outputs=compared)
        found[name] = computed if can_judge(own.evidence) else computed.unjudged()
    return found


def _without_absent_outputs(rows: LabelledLog) -> LabelledLog:
    present = names.match([other.column for other in rows.others], rows.log.columns)
    for other in rows.others:
        if other.column not in present:
            logger.warning(
                f'{rows.log.name} has no column "{other.column}", so that output is not measured'
            )
    return replace(rows, others=tuple(other for other in rows.others if other.column in present))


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


def _grouping(
    model: Model, source: LabelledLog, group: str | None, top: int | None, negative_rate: float
) -> Grouping | None:
    column = model.column_in(source.log, Role.group) if group is None else group
    if not column:
        if top is not None:
            raise DeepcrossError(
                "there are no groups for --top to rank.\n"
                "Give --group the column of the rows that were shown together."
            )
        return None
    if negative_rate < 1 and not source.impressions:
        logger.info("sampled groups lack some non-clicks, so NDCG, MRR and recall come out high")
    return Grouping(column, top, are_totals=bool(source.impressions))
