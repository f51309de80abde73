"""A paired interval of the difference between two models' log losses on the same test rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats


class Lead(NamedTuple):
    """How far our log loss is below the other's, with its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        verdict = "win" if self.low > 0 else "loss" if self.high < 0 else "tie"
        return f"{verdict}: {self.mean:+.4f} ({self.low:+.4f} to {self.high:+.4f})"


def lead(own: dict[str, Any], other: dict[str, Any]) -> Lead:
    """A paired t interval over blocks of rows, which allows for neighbours in time being alike."""
    test = stats.ttest_rel(other["block_losses"], own["block_losses"])
    mean = np.mean(other["block_losses"]) - np.mean(own["block_losses"])
    return Lead(float(mean), *test.confidence_interval(0.95))
