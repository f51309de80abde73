"""The false alarms and the power of the gate's checks, on simulated rows whose truth is known."""

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import Label, open_log
from deepcross._errors import DeepcrossError
from deepcross._evaluation.gate import Gate
from deepcross._evaluation.rows import ClassWeights, Rows
from deepcross._evaluation.slices import PairedLoss, Slices
from deepcross._evaluation.slicing import Slicing
from deepcross._targets.label import LabelTarget


def simulated(rng, count, rate, *, factor=1.0, baseline_factor=1.0):
    """Rows whose scores are their true click rates times a factor."""
    truth = rate * rng.uniform(0.2, 1.8, count)
    labels, ones = (rng.random(count) < truth) * 1.0, np.ones(count)
    units = rng.integers(0, 512, count)
    return Rows(labels, truth * factor, truth * baseline_factor, ones, ones, units)


def classes_of(rows):
    classes = ClassWeights()
    classes.add(rows)
    return classes


def slice_difference(rows):
    paired = PairedLoss()
    paired.add(rows)
    return paired.compute(classes_of(rows), confidence=0.999)


def test_heavy_weights_count_as_few_rows_and_totals_as_their_impressions():
    rows = simulated(np.random.default_rng(0), 2000, 0.2)
    Gate(classes_of(rows._replace(weights=rows.weights / 1000))).refuse_too_few("log")
    weights = np.where(np.arange(2000) < 100, 1e4, 1)
    heavy_clicks = int(rows.labels[:100].sum())
    with pytest.raises(DeepcrossError, match=f"clicks to judge a model: {heavy_clicks} in effect"):
        Gate(classes_of(rows._replace(weights=weights))).refuse_too_few("log")
    totals = classes_of(rows._replace(weights=weights, impressions=weights))
    assert totals.effective_counts()[1] == pytest.approx(weights @ rows.labels)


def test_the_default_range_tells_a_good_model_from_one_that_lost_30_percent():
    rng, failures = np.random.default_rng(0), []
    for _ in range(300):
        rows = simulated(rng, 3000, 0.05)
        gate, calibration = Gate(classes_of(rows)), rows.scores.sum() / rows.labels.sum()
        checks = [gate.check_calibration(share * calibration, 1.0) for share in (1, 0.7)]
        failures.append([not check.passed for check in checks])
    good, lost = np.mean(failures, axis=0)
    assert good < 0.02
    assert lost > 0.9


@pytest.mark.parametrize(
    ("clicks", "calibration", "baseline", "passed"),
    [
        (100, 1.3, 1.0, True),
        (1000, 1.3, 1.0, False),
        (1000, 1.3, 1.4, True),
        (1000, 0.7, 0.7, True),
        (1000, 0.7, 0.75, False),
        (1000, 0.7, 2.0, False),
    ],
)
def test_the_default_ranges_allowances(clicks, calibration, baseline, passed):
    classes = ClassWeights()
    classes.sums = classes.squares = np.array([1e5, clicks])
    assert Gate(classes).check_calibration(calibration, baseline).passed is passed
    assert not Gate(classes, (0.8, 1.25)).check_calibration(calibration, baseline).passed


@pytest.mark.parametrize(("rate", "rows_in_slice"), [(0.005, 100), (0.2, 300)])
def test_many_slices_do_not_fail_an_equally_good_model(rate, rows_in_slice):
    """The two are about equally far off, in opposite directions. At 0.5%, most have no click."""
    rng, count = np.random.default_rng(0), 400 * rows_in_slice
    rows = simulated(rng, count, rate, factor=1.2, baseline_factor=0.82)
    slices, start = Slices([Slicing("part")], LabelTarget(Label("y")), has_baseline=True), 0
    for batch in open_log(pa.table({"part": np.arange(count) % 400})).batches(["part"]):
        slices.add(batch, rows.take(np.arange(start, start + len(batch))))
        start += len(batch)
    verdicts = [one.log_loss_difference.verdict for one in slices.compute(classes_of(rows))]
    assert verdicts == ["not clearly different"] * 400


def test_a_slice_that_lost_30_percent_is_worse_and_a_certain_trifle_is_not():
    rng = np.random.default_rng(0)
    assert slice_difference(simulated(rng, 200_000, 0.01, factor=0.7)).verdict == "worse"
    trifle = slice_difference(simulated(rng, 200_000, 0.2, factor=0.93))
    assert trifle.interval[0] > 0
    assert trifle.verdict == "not clearly different"
