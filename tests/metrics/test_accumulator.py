import subprocess
import sys
import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from deepcross._metrics import MetricAccumulator
from deepcross._metrics.ranking import StreamingAuc


def metrics_of(labels, probabilities, weights=None, batch=1 << 16):
    """Return the metrics of rows that are added `batch` at a time."""
    accumulator = MetricAccumulator()
    for start in range(0, len(labels), batch):
        rows = slice(start, start + batch)
        accumulator.add(
            labels[rows], probabilities[rows], None if weights is None else weights[rows]
        )
    return accumulator.compute()


def scored_rows(count, shift=-2.0):
    """Labels, and probabilities that are calibrated at the default shift."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=count)
    labels = rng.random(count) < 1 / (1 + np.exp(2 - signal))
    return labels, 1 / (1 + np.exp(-shift - signal))


def streaming_auc(labels, probabilities, capacity, batch):
    auc = StreamingAuc(capacity)
    for start in range(0, len(labels), batch):
        positives = labels[start : start + batch].astype(float)
        auc.add(probabilities[start : start + batch], positives, 1 - positives)
    return auc.compute()


@pytest.mark.parametrize("digits", [0, 1, 15])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_match_scikit_learn(digits, weighted):
    y, p = scored_rows(3000)
    p = p.round(digits)
    w = np.random.default_rng(1).exponential(size=len(y)) if weighted else None
    rate = np.average(y, weights=w)
    loss = log_loss(y, p, sample_weight=w)
    expected = (
        3000,
        roc_auc_score(y, p, sample_weight=w),
        loss,
        loss / log_loss(y, np.full(len(y), rate), sample_weight=w),
        np.average(p, weights=w) / rate,
    )
    assert astuple(metrics_of(y, p, w, batch=700)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("batch", [1, 7, 499])
def test_batches_do_not_change_the_metrics(batch):
    y, p = scored_rows(500)
    whole, cut = metrics_of(y, p.round(2)), metrics_of(y, p.round(2), batch=batch)
    assert cut.auc == whole.auc
    assert astuple(cut) == pytest.approx(astuple(whole), rel=1e-13)


@pytest.mark.parametrize("low", [0.0, 0.25, np.nextafter(0.5, 0), 0.5, np.nextafter(1, 0)])
def test_neighbouring_floats_are_not_a_tie(low):
    assert metrics_of([0, 1], [low, np.nextafter(low, 1)]).auc == 1


def test_the_two_zeros_are_a_tie():
    assert metrics_of([0, 1], [-0.0, 0.0]).auc == 0.5


def test_certain_and_wrong_scores_have_a_finite_loss():
    result = metrics_of([0, 1], [1.0, 0.0])
    assert (result.auc, result.log_loss) == (0, pytest.approx(52 * np.log(2)))


@pytest.mark.parametrize(
    ("labels", "weights", "calibration"),
    [([0, 0], None, None), ([1, 1], None, 0.5), ([0, 1], [1, 0], None)],
)
def test_one_class_leaves_some_metrics_undefined(labels, weights, calibration):
    result = metrics_of(labels, [0.5, 0.5], weights)
    assert astuple(result) == (2, None, pytest.approx(np.log(2)), None, calibration)


def test_rows_may_be_added_after_compute_and_the_caller_may_reuse_its_arrays():
    accumulator = MetricAccumulator()
    y, p = np.array([0.0, 1.0]), np.array([0.1, 0.3])
    accumulator.add(y, p)
    p[:] = 0.4, 0.2
    assert accumulator.compute().auc == 1
    accumulator.add([], [])
    accumulator.add(y, p)
    assert accumulator.compute().auc == 0.5


def test_auc_is_exact_at_capacity_however_many_rows():
    y, p = scored_rows(20_000)
    p = p.round(3)
    auc = streaming_auc(y, p, capacity=len(np.unique(p)), batch=300)
    assert auc == pytest.approx(roc_auc_score(y, p), abs=1e-14)


@pytest.mark.parametrize("shift", [-15.0, -2.0, 15.0])
def test_rounding_is_as_fine_near_one_as_near_zero_and_ignores_batches(shift):
    y, p = scored_rows(20_000, shift)
    p[:2] = 0.0, 1.0
    auc = streaming_auc(y, p, capacity=1000, batch=300)
    assert auc == pytest.approx(roc_auc_score(y, p), abs=5e-5)
    assert auc == streaming_auc(y[::-1], p[::-1], capacity=1000, batch=20_000)


def test_auc_past_the_real_capacity():
    y, p = scored_rows(1_500_000)
    outranked = np.searchsorted(np.sort(p[~y]), np.sort(p[y]))
    assert metrics_of(y, p).auc == pytest.approx(outranked.mean() / (~y).sum(), abs=1e-8)


def test_memory_does_not_grow_with_rows():
    def peak(rows):
        y, p = scored_rows(rows)
        tracemalloc.start()
        try:
            streaming_auc(y, p, capacity=2000, batch=500)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200_000) < 2 * peak(10_000)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (([0, 1], [0.5]), r"one length, got shapes \(2,\), \(1,\)"),
        (([0, 1], [[0.5], [0.5]]), "must be flat"),
        (([1, -1], [0.5, 0.5]), "labels .* got -1"),
        (([0, 1], [0.5, 1.5]), "probabilities .* got 1.5"),
        (([0, 1], [0.5, np.nan]), "probabilities .* got nan"),
        (([0, 1], [0.5, 0.5], [1, -2]), "weights .* got -2"),
        (([0, 1], [0.5, 0.5], [0, 0]), "need a row with weight"),
        (([], []), "need a row with weight"),
    ],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        metrics_of(*rows)


def test_importing_loads_no_heavy_library():
    code = "import sys, deepcross._metrics; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "sklearn", "scipy"} & set(loaded)
