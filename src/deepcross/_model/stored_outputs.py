"""A model's outputs in its manifest."""

from dataclasses import asdict

from msgspec import structs

from deepcross._data import Label
from deepcross._metrics import Calibration, ErrorMetrics, Metrics
from deepcross._model import manifest as schema
from deepcross._model.model import Validation
from deepcross._targets.label import LabelTarget
from deepcross._targets.number import NumberTarget
from deepcross._targets.target import AnyMetrics, Target
from deepcross._targets.targets import Targets

Entry = schema.LabelEntry | schema.TargetEntry


def to_entry(target: Target, metrics: AnyMetrics) -> Entry:
    calibration = schema.CalibrationEntry(target.calibration.slope, target.calibration.intercept)
    if isinstance(target, NumberTarget):
        errors = schema.TargetValidationEntry(**asdict(metrics))
        return schema.TargetEntry(target.name, target.scaling, calibration, errors)
    assert isinstance(target, LabelTarget)
    figures = schema.LabelValidationEntry(**asdict(metrics))
    label = target.label
    return schema.LabelEntry(label.name, label.positive, target.classes, calibration, figures)


def from_entries(entries: list[Entry]) -> tuple[Targets, Validation]:
    targets: list[Target] = []
    validations: Validation = {}
    for entry in entries:
        calibration = Calibration(entry.calibration.slope, entry.calibration.intercept)
        figures = structs.asdict(entry.validation)
        if isinstance(entry, schema.TargetEntry):
            targets.append(NumberTarget(entry.name, entry.scaling, calibration=calibration))
            validations[entry.name] = ErrorMetrics(**figures)
        else:
            label, is_one_of_several = Label(entry.name, entry.positive), len(entries) > 1
            targets.append(
                LabelTarget(
                    label, entry.classes, calibration=calibration, may_be_empty=is_one_of_several
                )
            )
            validations[entry.name] = Metrics(**figures)
    return Targets(targets), validations
