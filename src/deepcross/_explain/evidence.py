"""The test of whether the true values bear out an interaction."""

import math
from typing import NamedTuple, Self

import numpy as np

from deepcross._explain.scales import LogitScale, Scale

MAX_ROWS = 8192
MIN_EVIDENCE = 3.3  # The z-score at which a cross is borne out.


class EvidenceRows(NamedTuple):
    """The labelled rows on which crosses are tested, with the commoner class downsampled.

    `residuals` are their true values less the model's means, and `slopes` are those means'
    derivatives by the logit. Both are corrected for the downsampling.
    """

    rows: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    min_detectable_strength: float  # Roughly that of the weakest cross that the test can detect.

    @classmethod
    def choose(cls, scale: Scale, logits: np.ndarray, values: np.ndarray) -> Self:
        """Choose up to `MAX_ROWS` of the rows whose value is not NaN."""
        choose = cls._of_label if isinstance(scale, LogitScale) else cls._of_number
        return choose(scale, logits, values)

    @classmethod
    def _of_label(cls, scale: Scale, logits: np.ndarray, labels: np.ndarray) -> Self:
        rows, negatives_kept, positives_kept = _balanced(labels == 0, labels == 1)
        shifted = logits[rows] + math.log(positives_kept / negatives_kept)
        p = scale.means(shifted)
        detectable = MIN_EVIDENCE / math.sqrt(max(float(p @ (1 - p)), 1e-12))
        return cls(rows, labels[rows] - p, scale.slopes(shifted), detectable)

    @classmethod
    def _of_number(cls, scale: Scale, logits: np.ndarray, values: np.ndarray) -> Self:
        """Zeros are downsampled if they are most of the rows, and weighted to make up for it."""
        is_known = ~np.isnan(values)
        is_common_zero = (values == 0) & (np.mean(values[is_known] == 0) > 0.5)
        rows, zeros_kept, others_kept = _balanced(is_common_zero, is_known & ~is_common_zero)
        weights = 1 / np.where(is_common_zero[rows], zeros_kept, others_kept)
        slopes = weights * scale.slopes(logits[rows])
        residuals = weights * (values[rows] - scale.means(logits[rows]))
        error = float(np.linalg.norm(residuals) / slopes.sum())
        if is_common_zero.any():  # Zeros alone have small residuals, and yet show nothing.
            error = max(error, 1 / math.sqrt(max(int(np.count_nonzero(values[rows])), 1)))
        unit = slopes.mean()  # So that the test is the same in any units.
        return cls(rows, residuals / unit, slopes / unit, MIN_EVIDENCE * error)

    def evidence(self, d: np.ndarray) -> float:
        """Return the z-score of a score test of the model without an interaction against with it.

        `d` is the interaction's d₁ and d₂ on these rows, without main effects.
        """
        terms = d.mean(axis=0) * self.residuals + self.slopes * d[0] * d[1]
        if len(terms) < 2:  # One term has no spread to be measured against.
            return 0.0
        return float(terms.mean() * math.sqrt(len(terms)) / max(terms.std(), 1e-12))


def _balanced(is_one: np.ndarray, is_other: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Up to `MAX_ROWS` rows of two classes, as balanced as can be, and the share kept of each."""
    one, other = np.flatnonzero(is_one), np.flatnonzero(is_other)
    limit = max(MAX_ROWS // 2, MAX_ROWS - min(len(one), len(other)))
    rows = np.sort(np.concatenate([one[:limit], other[:limit]]))
    return rows, limit / max(len(one), limit), limit / max(len(other), limit)
