"""How many rows each class has, and whether that is enough to train and validate on."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np

from deepcross._errors import DeepcrossError
from deepcross._metrics.accumulator import constant_loss

MAX_ODDS_CHANGE = 1.5  # From the earlier rows to the latest. A clearly greater one gets a warning.
MIN_VALIDATION_ROWS = 30  # Of the rarer class. Fewer get a warning.

logger = logging.getLogger("deepcross")


@dataclass
class ClassCounts:
    """The rows and the total weight of the negatives and of the positives, in that order."""

    rows: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    weights: np.ndarray = field(default_factory=lambda: np.zeros(2))
    squares: np.ndarray = field(default_factory=lambda: np.zeros(2))  # Of the weights, summed.
    weighted_rows: np.ndarray = field(default_factory=lambda: np.zeros(2, int))  # Not of weight 0.

    @staticmethod
    def strata(labels: np.ndarray) -> np.ndarray:
        """Each row's place in the counts. A random split keeps the share of each."""
        return labels.astype(int)

    def add(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        classes = self.strata(labels)
        self.rows += np.bincount(classes, minlength=2)
        self.weights += np.bincount(classes, weights, minlength=2)
        self.weighted_rows += np.bincount(
            classes if weights is None else classes[weights > 0], minlength=2
        )
        squares = None if weights is None else np.square(weights, dtype=float)
        self.squares += np.bincount(classes, squares, minlength=2)

    def __add__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(
            rows=self.rows + other.rows,
            weights=self.weights + other.weights,
            squares=self.squares + other.squares,
            weighted_rows=self.weighted_rows + other.weighted_rows,
        )

    @property
    def click_rate(self) -> float:
        return float(self.weights[1] / self.weights.sum())

    @property
    def effective_rows(self) -> np.ndarray:
        """For each class, how many rows of equal weight would tell as much: (Σw)² / Σw²."""
        return np.asarray(self.weights**2 / np.where(self.squares > 0, self.squares, np.inf))

    @property
    def constant_loss(self) -> float:
        """The summed log loss of a constant, where an effective row of the rarer class weighs 1."""
        if not self.weights.all():
            return 0.0
        rare = self.weights.argmin()
        negatives, positives = self.weights / self.weights[rare] * self.effective_rows[rare]
        return float(constant_loss(positives, negatives))

    @property
    def design_effect(self) -> float:
        """By how much uneven weights within the classes multiply the variance of a mean."""
        return round(
            float(np.average(self.rows / self.effective_rows.clip(min=1), weights=self.rows)), 6
        )

    @property
    def mean_weight(self) -> float:
        return float(self.weights.sum() / self.rows.sum())

    @property
    def click_weight(self) -> float:
        """The mean weight of a click. Only a number's rows may all be low, and have none."""
        return float(self.weights[1] / self.rows[1]) if self.weights[1] else self.mean_weight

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

    def check_groups(self, held_out: "ClassCounts", column: str) -> None:
        if not (held_out.rows.all() and (self.rows - held_out.rows).all()):
            raise DeepcrossError(
                f'column "{column}" has too few groups to hold some out, with both classes on each '
                "side.\nGive --group a finer column, or give --valid."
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

    def warn_if_too_few_to_validate(self, prefix: str) -> None:
        if self.rows.min() < MIN_VALIDATION_ROWS:
            logger.warning(
                f"{prefix}the rarer class has only {self.rows.min()} validation rows, so early "
                "stopping, calibration and the figures are rough. Give more rows, or raise "
                "valid_fraction."
            )
