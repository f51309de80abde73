"""Members' figures on the validation rows."""

import logging

import numpy as np
import torch

from deepcross._dataset.dataset import Dataset
from deepcross._errors import DeepcrossError
from deepcross._metrics import Calibration, MetricAccumulator, Metrics
from deepcross._model.member import Member, mean_logits
from deepcross._threads import Threads

FEW_ROWS = 30

logger = logging.getLogger("deepcross")


class Diverged(DeepcrossError):
    """Training that cannot be resumed either."""


def scored(
    members: list[Member], dataset: Dataset, threads: Threads, dtype: torch.dtype = torch.float32
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The validation rows' logits, labels and weights."""
    blocks = [
        (mean_logits(members, x, threads, dtype), y, w) for x, y, w in dataset.validation(threads)
    ]
    logits, labels, weights = map(np.concatenate, zip(*blocks, strict=True))
    if not np.isfinite(logits).all():
        raise Diverged(
            "training diverged: the scores are no longer finite. "
            "Lower learning_rate or embedding_learning_rate."
        )
    if not weights.any():
        raise DeepcrossError("every validation row has the weight 0.\nCheck the --weight column.")
    return logits, labels, weights


def validate(
    members: list[Member], dataset: Dataset, threads: Threads, dtype: torch.dtype = torch.float32
) -> tuple[Calibration, Metrics]:
    logits, labels, weights = scored(members, dataset, threads, dtype)
    calibration, tally = Calibration.fit(logits, labels, weights), MetricAccumulator()
    tally.add(labels, calibration.probabilities(logits), weights)
    return calibration, tally.compute()


def warn_of_weakness(dataset: Dataset, figures: Metrics) -> None:
    if (rarer := dataset.rarer_valid_rows()) < FEW_ROWS:
        logger.warning(
            f"the rarer class has only {rarer} validation rows, so early stopping, calibration and "
            "the figures are rough. Give more rows, or raise valid_fraction."
        )
    if figures.auc is not None and figures.auc <= 0.5:
        logger.warning("the model ranks the validation rows no better than chance")
