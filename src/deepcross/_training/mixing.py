"""Weigh two ensembles against each other on the validation rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deepcross._dataset.dataset import Dataset
from deepcross._targets.target import ScoredRows

SHARES = np.linspace(0, 1, 11)
# An ensemble costs time in every later score, so it must lower the loss by this share.
MIN_GAIN = 1e-3


@dataclass(frozen=True, kw_only=True)
class Mix:
    """The mixed output is the sum of each ensemble's output times its factor."""

    share: float  # Of the second ensemble, in the sum of their calibrated logits.
    first_factor: float
    second_factor: float

    @classmethod
    def fit(cls, dataset: Dataset, first: ScoredRows, second: ScoredRows) -> Self:
        targets = [dataset.targets.calibrated(rows) for rows in (first, second)]
        first_logits, second_logits = (
            targets[0].logits(first.outputs),
            targets[1].logits(second.outputs),
        )
        labels, weights = dataset.loss.prepared(first.labels, first.weights)
        losses = np.empty(len(SHARES))
        for number, share in enumerate(SHARES):
            logits = (1 - share) * first_logits + share * second_logits
            losses[number] = dataset.loss.total(logits, labels, weights)
        losses[1:-1] *= 1 + MIN_GAIN
        share = float(SHARES[losses.argmin()])
        if share in (0, 1):
            return cls(share=share, first_factor=1 - share, second_factor=share)
        return cls(  # A member has one weight for all its outputs, so the first one's slope serves.
            share=share,
            first_factor=(1 - share) * targets[0][0].calibration.slope,
            second_factor=share * targets[1][0].calibration.slope,
        )

    def apply(self, first: ScoredRows, second: ScoredRows) -> ScoredRows:
        outputs = self.first_factor * first.outputs + self.second_factor * second.outputs
        return first._replace(outputs=outputs)
