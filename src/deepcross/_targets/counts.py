"""How many rows each class has, and whether that is enough to train and validate on."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np

from deepcross._errors import DeepcrossError

MAX_ODDS_CHANGE = 1.5  # From the earlier rows to the latest. A clearly greater one gets a warning.
MIN_VALIDATION_ROWS = 30  # Of the rarer class. Fewer get a warning.

logger = logging.getLogger("deepcross")


@dataclass
class ClassCounts:
    """The rows and the total weight of the negatives and of the positives, in that order."""

    rows: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    weights: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def add(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        classes = labels.astype(int)
        self.rows += np.bincount(classes, minlength=2)
        self.weights += np.bincount(classes, weights, minlength=2)

    @property
    def mean_weight(self) -> float:
        return float(self.weights.sum() / self.rows.sum())

    def check(self, place: str, *, will_hold_out: bool = False) -> None:
        """Refuse rows that lack a class. The error starts with `place`."""
        if not self.rows.all():
            raise DeepcrossError(
                f"{place}: {'every' if self.rows[1] else 'no'} row is a click, and training and "
                "validation both need both classes.\n"
                "Check the label column, and --positive if you gave it."
            )
        if will_hold_out and self.rows.min() < 2:
            raise DeepcrossError(
                f"{place}: one class has a single row, so none can be held out for validation.\n"
                "Give more rows."
            )
        if not self.weights.all():
            raise DeepcrossError(
                f"{place}: every row of one class has the weight 0.\nCheck the --weight column."
            )

    def check_latest(self, latest: "ClassCounts") -> None:
        """Compare the latest rows with the rest, since they set the level of all scores."""
        late, early = latest.rows, self.rows - latest.rows
        fact = (
            f"the latest {late.sum():,} rows have a click rate of {late[1] / late.sum():.2%}, "
            f"and the earlier ones {early[1] / early.sum():.2%}"
        )
        if not (late.all() and early.all()):
            raise DeepcrossError(
                f"{fact}, but each part needs both classes.\n"
                "Leave out rows whose clicks have yet to arrive, or raise valid_fraction."
            )
        log_odds_ratio = math.log(late[1] / late[0] * early[0] / early[1])
        standard_error = math.sqrt((1 / late + 1 / early).sum())
        if abs(log_odds_ratio) > max(math.log(MAX_ODDS_CHANGE), 3 * standard_error):
            logger.warning(
                f"{fact}. Scores will follow the latest. If their clicks have yet to arrive, leave "
                "them out."
            )

    def warn_if_too_few_to_validate(self) -> None:
        if self.rows.min() < MIN_VALIDATION_ROWS:
            logger.warning(
                f"the rarer class has only {self.rows.min()} validation rows, so early stopping, "
                "calibration and the figures are rough. Give more rows, or raise valid_fraction."
            )
