"""What a model has been trained on, as far as a later update or a warning needs to know."""

import logging
from dataclasses import dataclass, field

import numpy as np

from deepcross._checks.drift import Shares
from deepcross._errors import DeepcrossError

MIN_HALF_LIFE = 7.0
LONGEST_GAP = 366  # Days between a model and its update.


@dataclass(frozen=True)
class TrainingMetadata:
    rows: int = 0
    files: tuple[str, ...] = ()  # Their digests.
    marks: str = ""  # Of the rows that it was last trained on.
    latest: float | None = None  # The day on which the last counted period began.
    half_life: float = MIN_HALF_LIFE
    mean_weight: float = 1.0  # Of the first log. Every weight is divided by it.
    usual: Shares = field(default_factory=dict)  # Of unknown and missing values.

    def fading(self, days: float = 1.0) -> float:
        """What is left of a count after so many days."""
        return float(0.5 ** (max(days, 0) / self.half_life))

    def check_times(self, starts: np.ndarray, column: str) -> None:
        """A misdated update would wipe out the counts, and stop later ones from fading."""
        if self.latest is None:
            return
        gap = float(np.abs(starts - self.latest).max())
        if gap > max(LONGEST_GAP, 20 * self.half_life):
            raise DeepcrossError(
                f'column "{column}" has times {gap:,.0f} days from the latest that the model has '
                "seen.\nWrite them as in its training log, or train a new model."
            )
        if starts[-1] <= self.latest - 1:
            logging.getLogger("deepcross").warning(
                f'column "{column}": these rows are older than the latest that the model has seen, '
                "and will count as its newest"
            )
