"""Weights, and logs that kept only some of their non-clicks."""

import numpy as np
import pytest

from deepcross._errors import DeepcrossError
from deepcross._pipeline import training

RNG = np.random.default_rng(0)
Y, AD = np.arange(20_000) % 2, RNG.choice(list("abc"), 20_000)
ADS = {"ad": list("abc")}


def test_a_half_at_a_rate_of_a_tenth_is_one_in_eleven(train, score):
    model = train({"y": Y, "ad": AD}, negative_rate=0.1)
    assert score(model, ADS) == pytest.approx([1 / 11] * 3, rel=0.1)


@pytest.mark.parametrize("rate", [1, 0.1])
def test_weights_that_undo_the_sampling_are_not_counted_twice(train, score, rate, caplog):
    model = train({"y": Y, "ad": AD, "w": np.where(Y, 1, 10)}, weight="w", negative_rate=rate)
    assert score(model, ADS) == pytest.approx([1 / 11] * 3, rel=0.1)
    assert ("already undoes the negative rate" in caplog.text) == (rate < 1)


def test_other_weights_and_the_rate_both_apply(train, score):
    weights = np.where(Y, np.select([AD == "a", AD == "b"], [1, 3], 9), 1)
    model = train({"y": Y, "ad": AD, "w": weights}, weight="w", negative_rate=0.5, epochs=10)
    assert score(model, ADS) == pytest.approx([1 / 3, 3 / 5, 9 / 11], abs=0.04)


def test_statistics_count_weights(job):
    table = {"y": Y, "ad": AD, "w": np.where(Y, 1, 3)}
    with training.build_dataset(job(table, weight="w")) as dataset:
        clicks, rows = dataset.encoder.statistics[0].totals[0]
    assert (clicks / rows, rows) == (0.25, 18_000)


def test_only_the_ratios_of_weights_matter(train, score):
    weights = RNG.integers(1, 5, 20_000)
    one, other = (train({"y": Y, "ad": AD, "w": weights * k}, weight="w") for k in (1, 1024))
    assert np.array_equal(score(one, ADS), score(other, ADS))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_reported_with_its_row(train, weight):
    with pytest.raises(DeepcrossError, match=r'row 19999 .*column "w": a weight must be'):
        train({"y": Y, "ad": AD, "w": [1.0] * 19_999 + [weight]}, weight="w")
