"""A paired difference between a model and its baseline."""

from dataclasses import dataclass
from enum import StrEnum

from deepcross._metrics.intervals import Interval

# Of the checks besides the overall log loss. It is higher than that one's 95%, so that together
# they add little to the chance of failing a good model.
CONFIDENCE = 0.99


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
