import numpy as np
import pytest
from scipy import stats

from deepcross._metrics.intervals import mean_interval, student_quantile


@pytest.mark.parametrize("probability", [0.975, 0.995, 0.999995])
def test_student_quantiles_are_close_and_never_much_too_small(probability):
    degrees = [1, 4, 10, 500]
    ratios = [student_quantile(probability, n) / stats.t.ppf(probability, n) for n in degrees]
    assert min(ratios) > 0.999
    assert max(ratios[2:]) < 1.01


def test_equal_weights_give_the_t_interval():
    values = np.random.default_rng(0).normal(size=40)
    wanted = stats.ttest_1samp(values, 0).confidence_interval(0.99)
    found = mean_interval(3 * values, np.full(40, 3.0), confidence=0.99)
    assert found == pytest.approx(tuple(wanted), abs=1e-3)


def test_heavy_weights_keep_the_confidence():
    rng, misses = np.random.default_rng(0), 0
    for _ in range(500):
        weights = rng.lognormal(0, 2, 50)
        low, high = mean_interval(weights * rng.normal(size=50), weights, confidence=0.95)
        misses += not low < 0 < high
    assert misses <= 25
