"""With a time column, a row sees what a served row would: the counts of earlier days."""

import numpy as np
import pytest

from deepcross._features.rows import STATISTICS, TIME
from deepcross._features.target_stats import COUNT_SCALE
from deepcross._pipeline import training

DAYS = np.random.default_rng(0).permutation(np.repeat(np.arange(5), 100))
LABELS = np.arange(500) % 3 == 0


def encoded(job, labels=LABELS, **changes):
    """One ad's statistics on each day, the days of the held-out rows, and the totals."""
    table = {"y": labels, "day": DAYS, "ad": ["a"] * 500}
    with training.build_dataset(job(table, time="day", categorical=["ad"], **changes)) as dataset:
        rows, held = dataset.shards[0].read(), dataset.valid.read()
    by_day = dict(zip(rows[TIME].to_pylist(), rows[STATISTICS].to_pylist(), strict=True))
    totals = dataset.encoder.statistics[0].totals[1]
    return np.array([by_day[day] for day in range(5)]), held[TIME].to_pylist(), totals


def test_the_latest_rows_are_held_out_and_counted_at_the_end(job):
    _, held, totals = encoded(job, half_life=1e12)
    assert held == [4] * 50
    assert totals == pytest.approx([LABELS.sum(), 500])


def test_a_days_labels_reach_only_later_days(job):
    before, after = encoded(job)[0], encoded(job, LABELS | (DAYS == 2))[0]
    assert (before == after).all(axis=1).tolist() == [True, True, True, False, False]


def test_old_counts_fade(job):
    assert encoded(job, half_life=1)[2][1] == pytest.approx(100 + 50 + 25 + 12.5 + 6.25)


def test_a_steady_values_count_does_not_grow_with_the_log(job):
    log_rows = encoded(job)[0][:, 1] / COUNT_SCALE
    assert np.expm1(log_rows) == pytest.approx([0, 100, 100, 100, 100], rel=1e-4)
