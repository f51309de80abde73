"""All of a model's outputs together. Their arrays have a column for each."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from deepcross._errors import DeepcrossError
from deepcross._targets.counts import ClassCounts
from deepcross._targets.label import LabelTarget
from deepcross._targets.loss import JointLoss
from deepcross._targets.target import AnyMetrics, ScoredRows, Target


class Targets(tuple[Target, ...]):
    """The first is the one whose clicks decide how rows are sampled and split, and history."""

    __slots__ = ()

    @property
    def is_one_label(self) -> bool:
        return len(self) == 1 and self.starts_with_label

    @property
    def starts_with_label(self) -> bool:
        return isinstance(self[0], LabelTarget)

    @property
    def columns(self) -> list[str]:
        return [target.column for target in self]

    @property
    def output_names(self) -> list[str]:
        """What scores, ONNX outputs and replies call them."""
        if len(self) == 1:
            return [self[0].output_name]
        return [f"{target.output_name}_{target.column}" for target in self]

    def loss(
        self, counts: Sequence[ClassCounts], *, negative_rate: float, unit_weight: float
    ) -> JointLoss:
        """Rows were sampled by the first output, so the others see only their weights."""
        each = [
            target.loss(own, negative_rate=1 if k else negative_rate, unit_weight=unit_weight)
            for k, (target, own) in enumerate(zip(self, counts, strict=True))
        ]
        return JointLoss(each, design_effect=counts[0].design_effect)

    def calibrated(self, rows: ScoredRows, *, is_update: bool = False) -> Self:
        return self._fitted(rows, lambda target, own: target.calibrated(own, is_update=is_update))

    def recentered(self, rows: ScoredRows) -> Self:
        return self._fitted(rows, lambda target, own: target.recentered(own))

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return np.column_stack([t.logits(own) for t, own in zip(self, outputs.T, strict=True)])

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return np.column_stack([t.predict(own) for t, own in zip(self, outputs.T, strict=True)])

    def metrics(self, rows: ScoredRows) -> list[AnyMetrics]:
        return [target.metrics(rows.of(k)) for k, target in enumerate(self)]

    def mean_loss(self, rows: ScoredRows) -> float:
        """The sum of the outputs' mean losses, each for the share of the rows that have it."""
        owns = list(map(rows.of, range(len(self))))
        shares = [len(own.labels) / len(rows.labels) for own in owns]
        return sum(s * t.mean_loss(own) for t, own, s in zip(self, owns, shares, strict=True))

    def _fitted(self, rows: ScoredRows, fit: Callable[[Target, ScoredRows], Target]) -> Self:
        fitted = []
        for k, target in enumerate(self):
            if not (own := rows.of(k)).weights.any():
                raise DeepcrossError(
                    f'column "{target.column}" is empty in every validation row, so it cannot be '
                    "calibrated.\nGive more rows that have it, or raise valid_fraction."
                )
            fitted.append(fit(target, own))
        return type(self)(fitted)
