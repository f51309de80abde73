"""Scored rows, and how much evidence they hold."""

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    baseline_scores: np.ndarray  # Those to compare with. With no baseline, `scores` again.
    weights: np.ndarray
    impressions: np.ndarray  # Among which each row's weight is shared: 1, unless it is a total.
    units: np.ndarray  # Rows that have the same integer are not independent of each other.

    def take(self, indices: np.ndarray) -> "Rows":
        return Rows(*(column[indices] for column in self))


class ClassWeights:
    """The sum of the impressions' weights and of their squares, for non-clicks and for clicks."""

    def __init__(self) -> None:
        self.sums = np.zeros(2)
        self.squares = np.zeros(2)

    def add(self, rows: Rows) -> None:
        classes = rows.labels.astype(int)
        squares = np.square(rows.weights) / np.maximum(rows.impressions, 1)
        self.sums += np.bincount(classes, rows.weights, minlength=2)
        self.squares += np.bincount(classes, squares, minlength=2)

    def effective_counts(self) -> tuple[float, float]:
        """The unweighted non-clicks and clicks that would say as much: ``(Σw)² / Σw²``."""
        non_clicks, clicks = np.square(self.sums) / np.where(self.squares, self.squares, 1)
        return float(non_clicks), float(clicks)
