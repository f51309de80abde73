import numpy as np
import pytest

from deepcross._features.standardizer import Standardizer

NORMAL = np.random.default_rng(0).normal(size=5000)


def standardized(numbers, probes):
    out = np.empty((len(probes), 1), np.float32)
    Standardizer.fit(np.float64(numbers), flags_missing=False).fill(np.float64(probes), out, 0)
    return out[:, 0]


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (1e12, 3), (0, 1e-200), (0, 1e200)])
def test_a_normal_number_of_any_scale_is_about_its_z_score(mean, deviation):
    z = np.array([-1.0, 0, 2])
    found = standardized(mean + deviation * NORMAL, mean + deviation * z)
    assert found == pytest.approx(2 * np.arcsinh(z / 2), abs=0.06)


@pytest.mark.parametrize(
    ("numbers", "probes"),
    [
        ([*NORMAL[:300], *[-999] * 700], [-999, -1, 1]),
        ([*range(28), *[999] * 700], [0, 14, 27, 999]),
        ([*range(1990, 2020), *[0] * 700], [0, 1995, 2015]),
        ([0] * 900 + [1] * 100 + [9999], [0, 1]),
        ([0] * 999 + [1], [0, 1]),
        ([1, 2, 3] * 300 + [-999], [1, 2, 3]),
    ],
)
def test_no_placeholder_or_outlier_hides_the_other_values(numbers, probes):
    found = standardized(numbers, probes)
    assert np.diff(found).min() > 0.5
    assert np.abs(found).max() < 8


def test_a_constant_gives_zero_for_any_value():
    assert standardized([7] * 10, [7, -np.inf, 1e300, np.nan]).tolist() == [0] * 4
