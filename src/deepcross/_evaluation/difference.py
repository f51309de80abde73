"""A paired difference between a model and its baseline."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum

from deepcross._metrics.intervals import Interval

LOSS_CONFIDENCE = 0.95  # Of the overall loss.
# Of the other checks. It is higher, so that together they add little to the chance of failing a
# good model.
CONFIDENCE = 0.99


def shared_among(confidence: float, intervals: int) -> float:
    """What each interval needs for all to hold together with `confidence`, after Bonferroni.

    >>> shared_among(0.95, 5)
    0.99
    """
    return 1 - (1 - confidence) / max(intervals, 1)


class Verdict(StrEnum):
    better = "better"
    worse = "worse"
    unclear = "not clearly different"
    unjudged = "too few to judge"


@dataclass(frozen=True)
class Difference:
    """The model's metric less the baseline's, on the same rows."""

    value: float
    interval: Interval | None
    _: KW_ONLY
    confidence: float  # The interval's.
    is_loss: bool  # Whether a lower metric is better.
    tolerance: float = 0.0  # A smaller difference does not count, however certain it is.

    @property
    def verdict(self) -> Verdict:
        if self.interval is None:
            return Verdict.unjudged
        low, high = self.interval
        if low <= 0 <= high or abs(self.value) < self.tolerance:
            return Verdict.unclear
        is_higher = low > 0
        return Verdict.worse if is_higher == self.is_loss else Verdict.better
