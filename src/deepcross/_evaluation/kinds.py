"""What measures a label, and what measures a target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from deepcross._evaluation.evidence import ClassWeights, Evidence, ValueSums
from deepcross._evaluation.overall import LabelOverall, NumberOverall, Overall
from deepcross._evaluation.paired import PairedLogLoss, PairedLoss, PairedSquaredError
from deepcross._metrics import ErrorAccumulator, MetricAccumulator
from deepcross._targets.label import LabelTarget
from deepcross._targets.target import Target

SLICE_CAPACITY = 2**14  # Distinct scores up to which a slice's AUC is exact.


@dataclass(frozen=True, kw_only=True)
class Kind:
    loss_name: str  # In JSON, and among the gate's checks.
    evidence: type[Evidence]
    overall: type[Overall]
    slice_accumulator: Callable[[], MetricAccumulator | ErrorAccumulator]
    paired_loss: type[PairedLoss]


LABEL = Kind(
    loss_name="log_loss",
    evidence=ClassWeights,
    overall=LabelOverall,
    slice_accumulator=partial(MetricAccumulator, SLICE_CAPACITY),
    paired_loss=PairedLogLoss,
)
NUMBER = Kind(
    loss_name="squared_error",
    evidence=ValueSums,
    overall=NumberOverall,
    slice_accumulator=ErrorAccumulator,
    paired_loss=PairedSquaredError,
)


def kind_of(target: Target) -> Kind:
    return LABEL if isinstance(target, LabelTarget) else NUMBER
