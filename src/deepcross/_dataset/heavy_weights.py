"""Where to cap weights so uneven that a few rows would decide the model.

This is truncated importance sampling. Weights that are spread alike in both classes mostly stress
some rows over others, so a low cap changes click rates little. Weights that differ between the
classes do set click rates, so only their far tail is cut.
"""

import math
from typing import NamedTuple

import numpy as np

from deepcross._dataset.spool import Spool
from deepcross._features.rows import labels_of, weights_of
from deepcross._targets.counts import ClassCounts

MIN_EFFECTIVE_SHARE = 0.25  # Of a class's rows that have a weight.
ENOUGH_ROWS = 20_000  # So many effective rows in a class are enough, however uneven its weights.
LOW_CAP_QUANTILE = 0.7
COMPARED_QUANTILES = (0.3, 0.7, 0.9, 0.97, 0.99, 0.998)
MAX_LEVEL_VARIANCE = 0.025  # Of the log odds of a click. With more, the heavy rows tell too little.
MAX_Z_SCORE = 4.5
SAMPLE_ROWS = 2**17


class Caps(NamedTuple):
    """For the non-clicks and the clicks: the greatest weight, and what then multiplies each."""

    limits: np.ndarray
    factors: np.ndarray


def are_heavy(counts: ClassCounts) -> bool:
    wanted = np.minimum(MIN_EFFECTIVE_SHARE * counts.weighted_rows, ENOUGH_ROWS)
    return bool((counts.effective_rows < wanted).any())


def choose_caps(
    keys: Spool, counts: ClassCounts, class_weights: np.ndarray, rng: np.random.Generator
) -> Caps:
    """`class_weights` are known factors of the weights, such as the one for a negative rate."""
    samples = [
        _sample(keys, label, SAMPLE_ROWS / counts.weighted_rows[label], rng) / class_weights[label]
        for label in (0, 1)
    ]
    if _are_alike(samples):
        cap = np.quantile(np.concatenate(samples), LOW_CAP_QUANTILE, method="higher")
        limits = cap * class_weights
        # Heavy rows may yet click more than light ones. That moves the level, if it is measurable.
        shift = float(np.diff(np.log(counts.weights / _capped(keys, limits).weights))[0])
        variance = float((1 / counts.effective_rows).sum())
        is_clear = variance < min(shift**2, MAX_LEVEL_VARIANCE)
        kept_shift = shift - variance / shift if is_clear else 0.0  # James and Stein's shrinkage.
        return Caps(limits=limits, factors=np.exp([0, kept_shift]))
    tails = [min(0.2, 3 / math.sqrt(rows)) for rows in counts.weighted_rows]  # The usual 3√n rows.
    limits = class_weights * [
        np.quantile(sample, 1 - tail, method="lower")
        for sample, tail in zip(samples, tails, strict=True)
    ]
    factors = counts.weights / _capped(keys, limits).weights  # The click rate stays.
    return Caps(limits=limits, factors=factors)


def _capped(keys: Spool, limits: np.ndarray) -> ClassCounts:
    counts = ClassCounts()
    for block in keys.blocks():
        labels = labels_of(block).astype(int)
        counts.add(labels, np.minimum(weights_of(block, float), limits[labels]))
    return keys.world.sum(counts)


def _sample(keys: Spool, label: int, share: float, rng: np.random.Generator) -> np.ndarray:
    parts = [np.empty(0)]
    for block in keys.blocks():
        weights = weights_of(block, float)
        is_kept = (labels_of(block) == label) & (weights > 0) & (rng.random(len(block)) < share)
        parts.append(weights[is_kept])
    return keys.world.concatenate(np.concatenate(parts))


def _are_alike(samples: list[np.ndarray]) -> bool:
    """Whether both classes have about the same share of their rows above each of some weights."""
    pooled = np.concatenate(samples)
    for threshold in np.quantile(pooled, COMPARED_QUANTILES, method="lower"):
        share = np.mean(pooled > threshold)
        error = math.sqrt(share * (1 - share) * sum(1 / len(sample) for sample in samples))
        if (
            abs(np.mean(samples[0] > threshold) - np.mean(samples[1] > threshold))
            > MAX_Z_SCORE * error
        ):
            return False
    return True
