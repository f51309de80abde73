"""The false alarms and the power of the gate's checks, on simulated rows whose truth is known."""

import numpy as np
import pytest

from deepcross._data import Label
from deepcross._errors import DeepcrossError
from deepcross._evaluation.evidence import ClassWeights
from deepcross._evaluation.gate import Gate, refuse_too_few
from deepcross._evaluation.output import OutputSums
from deepcross._evaluation.paired import PairedLogLoss
from deepcross._evaluation.rows import Rows
from deepcross._evaluation.slices import TOLERANCE
from deepcross._evaluation.slicing import Slicing
from deepcross._targets.label import LabelTarget
from deepcross._targets.number import NumberTarget

CLICK, SPEND = LabelTarget(Label("click")), NumberTarget("spend")


def simulated(rng, count, rate, *, factor=1.0, baseline_factor=1.0):
    """Rows whose scores are their true click rates times a factor."""
    truth = rate * rng.uniform(0.2, 1.8, count)
    labels, ones = (rng.random(count) < truth) * 1.0, np.ones(count)
    units = rng.integers(0, 512, count)
    return Rows(labels, truth * factor, truth * baseline_factor, ones, ones, units)


def sales(rng, count, rate, **factors):
    """Likewise for a target that is mostly 0, and skewed otherwise, with prices that vary."""
    rows, prices = simulated(rng, count, rate, **factors), rng.lognormal(3, 0.5, count)
    return rows._replace(
        labels=rows.labels * prices * rng.exponential(size=count),
        scores=rows.scores * prices,
        baseline_scores=rows.baseline_scores * prices,
    )


def sums_of(target, rows, parts=None):
    sums = OutputSums(target, None, has_baseline=True)
    indices = np.array_split(np.arange(len(rows.labels)), parts or 1)
    sums.add(rows, {Slicing("part"): dict(enumerate(indices))} if parts else {})
    return sums


def classes_of(rows):
    classes = ClassWeights()
    classes.add(rows)
    return classes


def slice_difference(rows):
    paired = PairedLogLoss()
    paired.add(rows)
    return paired.compute(classes_of(rows), confidence=0.999, tolerance=TOLERANCE)


def test_heavy_weights_count_as_few_rows_and_totals_as_their_impressions():
    rows = simulated(np.random.default_rng(0), 2000, 0.2)

    def refuse(weights):
        sums = sums_of(CLICK, rows._replace(weights=weights))
        refuse_too_few({"click": sums}, "log", are_named=False)

    refuse(rows.weights / 1000)
    weights = np.where(np.arange(2000) < 100, 1e4, 1)
    heavy_clicks = int(rows.labels[:100].sum())
    with pytest.raises(DeepcrossError, match=f"clicks to judge a model: {heavy_clicks} in effect"):
        refuse(weights)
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
    slices = sums_of(CLICK, rows, parts=400).compute(compared_outputs=1).slices
    verdicts = [one.loss_difference.verdict for one in slices]
    assert verdicts == ["not clearly different"] * 400


def test_a_slice_that_lost_30_percent_is_worse_and_a_certain_trifle_is_not():
    rng = np.random.default_rng(0)
    assert slice_difference(simulated(rng, 200_000, 0.01, factor=0.7)).verdict == "worse"
    trifle = slice_difference(simulated(rng, 200_000, 0.2, factor=0.93))
    assert trifle.interval[0] > 0
    assert trifle.verdict == "not clearly different"


def test_slices_with_no_sale_do_not_fail_an_equally_good_model():
    rows = sales(np.random.default_rng(0), 40_000, 0.01, factor=1.2, baseline_factor=0.8)
    slices = sums_of(SPEND, rows, parts=400).compute(compared_outputs=1).slices
    assert "worse" not in [one.loss_difference.verdict for one in slices]


def test_a_targets_checks_tell_a_good_model_from_one_that_lost_half():
    rng = np.random.default_rng(0)

    def failures(**factors):
        sums = sums_of(SPEND, sales(rng, 3000, 0.3, **factors))
        checks = Gate(sums.evidence).checks(sums.compute(compared_outputs=1))
        return [check.passed is False for check in checks]

    good = np.mean([failures(factor=1.1, baseline_factor=0.9) for _ in range(200)], axis=0)
    assert good.max() < 0.05
    assert np.mean([failures(factor=0.5) for _ in range(50)], axis=0).min() > 0.9


def test_six_outputs_fail_an_equal_model_no_more_often_than_one():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(6 * 200):
        sums = sums_of(SPEND, sales(rng, 600, 0.5, factor=1.1, baseline_factor=0.9))
        verdicts = [sums.compute(compared_outputs=n).against.loss.verdict for n in (1, 6)]
        alarms.append([verdict == "worse" for verdict in verdicts])
    uncorrected, corrected = np.reshape(alarms, (200, 6, 2)).any(axis=1).mean(axis=0)
    assert corrected < 0.06 < uncorrected
