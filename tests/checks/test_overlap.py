"""Training rows are told from fresh ones, by their hashes and labels."""

import numpy as np
import pytest

from deepcross._checks.overlap import OverlapCheck
from deepcross._checks.row_sample import KeyedRows, RowSample

RNG = np.random.default_rng(0)
KEYS = RNG.integers(-(2**63), 2**63, 10**6)


def draw(rows, distinct):
    return KEYS[RNG.integers(0, distinct, rows)], RNG.random(rows) < 0.2


def share(seen, *parts):
    check = OverlapCheck(RowSample.of([KeyedRows(*seen)]))
    for part in parts:
        check.add(KeyedRows(*part))
    return check.share


@pytest.mark.parametrize("distinct", [10, 1000, 5000, 30_000, 10**6])
@pytest.mark.parametrize("rows", [100, 5000, 50_000])
def test_fresh_rows_are_never_taken_for_training_rows(distinct, rows):
    assert share(draw(5000, distinct), draw(rows, distinct)) == 0


@pytest.mark.parametrize("max_keys", [2**18, 2000])
def test_the_share_of_training_rows_is_estimated(max_keys, monkeypatch):
    monkeypatch.setattr("deepcross._checks.row_sample.MAX_KEYS", max_keys)
    keys, labels = seen = draw(20_000, 200_000)
    found = share(seen, (keys[:3000], labels[:3000]), draw(7000, 200_000))
    assert found == pytest.approx(0.3, abs=0.05)


def test_rows_are_known_though_one_side_lost_some_clicks():
    keys, labels = draw(5000, 10**6)
    fewer = labels & (RNG.random(5000) < 0.7)
    assert min(share((keys, fewer), (keys, labels)), share((keys, labels), (keys, fewer))) > 0.95


def test_the_same_users_on_another_day_are_no_overlap():
    rates = RNG.beta(2, 8, 5000)
    monday, tuesday = ((KEYS[:5000], RNG.random(5000) < rates) for _ in range(2))
    assert share(monday, tuesday) == 0


@pytest.mark.parametrize(("ads", "shown"), [(5, 1000), (400, 2), (400, 50)])
def test_totals_are_known_by_their_very_counts(ads, shown):
    def totals():
        clicks = RNG.binomial(shown, 0.3, ads)
        return np.tile(KEYS[:ads], 2), np.repeat([1, 0], ads), np.append(clicks, shown - clicks)

    monday = totals()
    assert (share(monday, monday), share(monday, totals())) == (1, 0)
