"""The words for each kind of output, which the notes, the report and the terminal share."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from deepcross._explain.scales import LinearScale, LogitScale, scale_of
from deepcross._targets.target import Target


class Words(NamedTuple):
    truths: str  # What crosses are tested against.
    score: str  # What the columns move.
    strength: str  # What a strength of 0.1 does.
    comparison: str  # What a value pair's effect compares.
    effect: str  # The heading over those effects.
    observed: str  # The mean of the true values.
    fair_scores: str  # What calibrated scores can be taken as.


def words_for(target: Target) -> Words:
    scale, column = scale_of(target), target.column
    if isinstance(scale, LogitScale):
        is_only_label = not target.may_be_empty
        event = "a click" if is_only_label else column
        return Words(
            truths="clicks" if is_only_label else f"values of {column}",
            score="logit",
            strength="moves the odds by about 10%",
            comparison=f"odds of {event} with the odds",
            effect="Odds",
            observed="click rate" if is_only_label else f"rate of {column}",
            fair_scores="probabilities",
        )
    words = Words(
        truths=f"values of {column}",
        score="logarithm of the prediction",
        strength="moves the mean by about 10%",
        comparison=f"mean of {column} with the mean",
        effect="Ratio",
        observed=f"mean of {column}",
        fair_scores="means",
    )
    if isinstance(scale, LinearScale):
        tenth = amount(scale.effect(0.1))
        strength = f"moves the mean by about {tenth}, a tenth of the standard deviation of {column}"
        return words._replace(score="prediction", strength=strength, effect="Difference")
    return words


def effect_phrase(value_pair: Mapping[str, Any]) -> str:
    """A value pair's effect, for a line of text.

    >>> effect_phrase({"ratio": 1.5}), effect_phrase({"difference": -12.34})
    ('1.50x the mean', '-12.3 to the mean')
    """
    if "difference" in value_pair:
        return f"{amount(value_pair['difference'], sign='+')} to the mean"
    if "ratio" in value_pair:
        return f"{value_pair['ratio']:.2f}x the mean"
    return f"{value_pair['odds_ratio']:.2f}x the odds"


def amount(value: float, sign: str = "-", precision: float = 0.0) -> str:
    """A number in a column's own units, to three digits, or as many as show three of `precision`.

    >>> amount(12345.6), amount(0.012345, sign="+"), amount(2001.234, precision=5)
    ('12,346', '+0.0123', '2,001.23')
    """
    if not 1e-6 <= (size := precision or abs(value)) < 1e12:
        return f"{value:{sign}.3g}"
    return f"{value:{sign},.{max(0, 2 - math.floor(math.log10(size)))}f}"
