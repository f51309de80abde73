"""The gate: whether some rows can judge a model, and whether the model passes on them."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from deepcross._errors import DeepcrossError
from deepcross._evaluation.difference import CONFIDENCE, Verdict
from deepcross._evaluation.groups import GroupAuc
from deepcross._evaluation.overall import Comparison
from deepcross._evaluation.rows import ClassWeights
from deepcross._evaluation.slices import Slice
from deepcross._metrics import Metrics
from deepcross._metrics.intervals import Interval

# Of each class. A count of 50 varies by 14%, so fewer could not show a loss of 30% of the clicks.
MIN_CLASS_ROWS = 50
DEFAULT_CALIBRATION = (0.8, 1.25)
NAMED_SLICES = 5

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Check:
    """One of the gate's checks. Users see these names."""

    name: str
    passed: bool | None  # None if the rows are too few to tell, which does not fail the gate.
    detail: str


def read_range(given: Any) -> Interval:
    """The user's range for the calibration, from a pair or from text.

    >>> read_range("0.9,1.1") == read_range([0.9, 1.1]) == (0.9, 1.1)
    True
    """
    with suppress(TypeError, ValueError):
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
        if 0 <= low < high:
            return low, high
    raise DeepcrossError(
        f'the range of --calibration takes two numbers from 0 up, the lower first, not "{given}".\n'
        "Give for example --calibration 0.9,1.1"
    )


def refuse_learnt_rows(who: str, learnt_from: str | None) -> None:
    if learnt_from:
        raise DeepcrossError(
            f"{who} was trained on {learnt_from}, and rows that a model has learnt cannot judge "
            "it.\nGive only rows that are new to it, such as the next day's. If these are "
            "new and only look alike, give --allow-seen."
        )


@dataclass(frozen=True)
class Gate:
    classes: ClassWeights  # Of the rows that judge the model.
    calibration: Interval | None = None  # The user's range, which holds with no allowance.

    def refuse_too_few(self, log_name: str) -> None:
        non_clicks, clicks = map(round, self.classes.effective_counts())
        if min(non_clicks, clicks) >= MIN_CLASS_ROWS:
            return
        is_weighted = (self.classes.sums != self.classes.squares).any()
        raise DeepcrossError(
            f"{log_name} has too few {'clicks' if clicks <= non_clicks else 'non-clicks'} to judge "
            f"a model: {min(non_clicks, clicks)}"
            f"{' in effect, given their weights' if is_weighted else ''}, where the gate needs "
            f"{MIN_CLASS_ROWS}.\nGive more rows, or wait for their clicks to arrive."
        )

    def checks(
        self,
        metrics: Metrics,
        comparison: Comparison | None,
        group_auc: GroupAuc | None,
        slices: Sequence[Slice],
    ) -> list[Check]:
        """Every check that applies. The rows must have passed `refuse_too_few`."""
        assert metrics.calibration is not None
        baseline_calibration = comparison.baseline.calibration if comparison else None
        checks = [self.check_calibration(metrics.calibration, baseline_calibration)]
        if comparison:
            verdict = comparison.log_loss.verdict
            checks.append(Check(name="log_loss", passed=_passes(verdict), detail=verdict))
            if group_auc:
                checks.append(_check_group_auc(group_auc))
            if slices:
                checks.append(_check_slices(slices))
        for check in checks:
            if check.passed is None:
                logger.warning(f"the gate could not check {check.name}: {check.detail}")
        return checks

    def check_calibration(self, calibration: float, baseline: float | None) -> Check:
        low, high = self.calibration or DEFAULT_CALIBRATION
        passed = low <= calibration <= high
        detail = f"{calibration:.4f} is {'within' if passed else 'outside'} {low:g} to {high:g}"
        if not passed and self.calibration is None:
            if abs(calibration - 1) <= self._chance_margin() * calibration:
                passed, detail = True, f"{detail}, but on so few clicks that may be chance"
            elif baseline is not None and min(baseline, 1) <= calibration <= max(baseline, 1):
                # The click rate moved, and to fail would keep a model that is further off.
                passed, detail = True, f"{detail}, but the baseline's {baseline:.4f} is no closer"
            if passed:
                logger.warning(f"the calibration {detail}")
        return Check(name="calibration", passed=passed, detail=detail)

    def _chance_margin(self) -> float:
        """How far chance may move the observed click rate, as a share of it."""
        non_clicks, clicks = self.classes.effective_counts()
        non_click_share = float(self.classes.sums[0] / self.classes.sums.sum())
        standard_error = non_click_share * math.sqrt(1 / clicks + 1 / non_clicks)
        return NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * standard_error


def _passes(verdict: Verdict) -> bool | None:
    return None if verdict is Verdict.unjudged else verdict is not Verdict.worse


def _check_group_auc(group_auc: GroupAuc) -> Check:
    verdict = group_auc.difference.verdict if group_auc.difference else Verdict.unjudged
    detail = f"{verdict}, over the {group_auc.groups:,} groups with both classes"
    return Check(name="group_auc", passed=_passes(verdict), detail=detail)


def _check_slices(slices: Sequence[Slice]) -> Check:
    verdicts = [(one, one.log_loss_difference.verdict) for one in slices if one.log_loss_difference]
    judged = sum(verdict is not Verdict.unjudged for _, verdict in verdicts)
    worse = [f"{one.column} {one.name}" for one, verdict in verdicts if verdict is Verdict.worse]
    if not judged:
        return Check(name="slices", passed=None, detail="each has too few rows or groups")
    detail = f"{len(worse):,} of {judged:,} clearly worse"
    if worse:
        detail += f": {'; '.join(worse[:NAMED_SLICES])}{'; ...' if worse[NAMED_SLICES:] else ''}"
    if judged < len(slices):
        detail += f" ({len(slices) - judged:,} more with too few rows or groups to judge)"
    return Check(name="slices", passed=not worse, detail=detail)
