"""A model's outputs, in the graph and in the metadata. Each formula repeats `Target.predict`."""

import numpy as np

from deepcross._data import column_with_role
from deepcross._export.graph import Graph, Value
from deepcross._model.model import Model
from deepcross._runtime.metadata import HistoryEntry, OutputEntry
from deepcross._settings import Role
from deepcross._targets.label import LabelTarget
from deepcross._targets.loss import MAX_TRAINED_LOG
from deepcross._targets.number import NumberTarget
from deepcross._targets.target import Target
from deepcross._targets.targets import Targets


def add(graph: Graph, targets: Targets, logits: Value, members: int) -> None:
    """Declare each output, from the members' weighted logits: `(n, members × outputs)`."""
    logits, count = logits.cast(np.float64), len(targets)
    for k, (name, target) in enumerate(zip(targets.output_names, targets, strict=True)):
        own = logits if count == 1 else logits.columns(range(k, count * members, count))
        graph.output(name, _predict(target, own.op("ReduceMean", [1], keepdims=0)), np.float64)


def entries(targets: Targets) -> tuple[OutputEntry, ...]:
    return tuple(
        OutputEntry(name, target.column, "label" if isinstance(target, LabelTarget) else "target")
        for name, target in zip(targets.output_names, targets, strict=True)
    )


def history_entry(model: Model, input_name: str) -> HistoryEntry:
    """How the server is to read the first output of an event."""
    first = model.target
    return HistoryEntry(
        name=input_name,
        label=first.column,
        positive=first.label.positive if isinstance(first, LabelTarget) else (),
        impressions=column_with_role(model.columns, Role.impressions),
        may_be_empty=first.may_be_empty,
        threshold=first.scaling.threshold if isinstance(first, NumberTarget) else None,
    )


def _predict(target: Target, mean: Value) -> Value:
    slope, intercept = float(target.calibration.slope), float(target.calibration.intercept)
    if not isinstance(target, NumberTarget):
        odds_against = (mean * -slope - intercept).op("Exp")
        return mean.graph.op("Div", 1.0, odds_against + 1.0)
    logits, scaling = mean * slope + intercept, target.scaling
    means = logits.op("Min", MAX_TRAINED_LOG).op("Exp") if scaling.is_logarithmic else logits
    return means * float(scaling.scale) + float(scaling.center)
