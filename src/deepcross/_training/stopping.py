"""When to validate, and when to stop."""

import math
from collections.abc import Sequence

from deepcross._training.plan import TrainingPlan

VALIDATION_GROWTH = 1.12  # Each validation comes after at least this many times the last's epochs.
MIN_GAIN = 5e-4  # The share of the log loss that `patience` validations must gain between them.
# A second recipe goes on while those validations close this share of its gap to the first.
MIN_CATCH_UP = 0.5


def next_validation(plan: TrainingPlan, *, last_epoch: float, valid_rows: int) -> float:
    # Every row of an update should count, so it is not stopped inside an epoch.
    min_gap = 1 if plan.is_update else min(2 * valid_rows / plan.rows, 0.5)
    return min(max(last_epoch * VALIDATION_GROWTH, last_epoch + min_gap), plan.epochs)


def has_stalled(losses: Sequence[float], patience: int) -> bool:
    """
    >>> has_stalled([0.5, 0.4, 0.41], patience=2), has_stalled([0.5, 0.4, 0.41], patience=1)
    (False, True)
    """
    return min(losses) > min(losses[:-patience], default=math.inf) * (1 - MIN_GAIN)


def is_catching_up(losses: Sequence[float], patience: int, *, rival: float) -> bool:
    """Whether losses fall fast enough to reach a rival's soon, though they add nothing to it yet.

    >>> is_catching_up([0.5, 0.4], 1, rival=0.3), is_catching_up([0.5, 0.4], 1, rival=0.1)
    (True, False)
    """
    gain = min(losses[:-patience], default=math.inf) - min(losses)
    return not has_stalled(losses, patience) and gain > MIN_CATCH_UP * (min(losses) - rival)
