"""Weigh randomly held-out rows for calibration, so that their luck does not move every score."""

import numpy as np

from deepcross._dataset.dataset import Dataset
from deepcross._features.rows import GROUP
from deepcross._metrics import Calibration
from deepcross._targets.target import ScoredRows


def for_calibration(dataset: Dataset, valid: ScoredRows) -> ScoredRows:
    """The validation rows, with the classes weighted to the rate that those rows should have.

    Their own click rate differs from the log's by chance, and by their features. Only the share of
    the difference that the features explain is kept.
    """
    if dataset.click_rate is None:
        return valid
    clicks = valid.labels[:, 0] == 1
    own_rate = np.average(clicks, weights=valid.weights)
    if not 0 < own_rate < 1:
        return valid
    groups, predicted = _groups(dataset), Calibration().probabilities(valid.outputs[:, 0])
    explained, unexplained = (
        np.square(np.bincount(groups, valid.weights * differences)).sum()
        for differences in (predicted - dataset.click_rate, clicks - predicted)
    )
    share = explained / (explained + unexplained) if explained else 0.0
    rate = dataset.click_rate + share * (own_rate - dataset.click_rate)
    factors = np.where(clicks, rate / own_rate, (1 - rate) / (1 - own_rate))
    return valid._replace(weights=valid.weights * factors)


def _groups(dataset: Dataset) -> np.ndarray:
    """A number for each validation row, which it shares with the rows held out together with it."""
    if GROUP not in dataset.valid.columns:
        return np.arange(dataset.valid.rows)
    keys = np.concatenate([block[GROUP].to_numpy() for block in dataset.valid.blocks()])
    return np.unique(keys, return_inverse=True)[1]
