"""The gate: whether some rows can judge a model, and whether the model passes on them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from deepcross._errors import DeepcrossError
from deepcross._evaluation.difference import CONFIDENCE, Verdict, shared_among
from deepcross._evaluation.evidence import Evidence
from deepcross._evaluation.groups import GroupMean
from deepcross._evaluation.kinds import LABEL
from deepcross._evaluation.output import OutputEvaluation, OutputSums
from deepcross._evaluation.slices import Slice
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
    output: str = ""  # Empty for a model's only one.

    @property
    def full_name(self) -> str:
        return f"{self.name}:{self.output}" if self.output else self.name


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


def refuse_too_few(outputs: Mapping[str, OutputSums], log_name: str, *, are_named: bool) -> None:
    """Refuse rows that can judge none of the compared outputs, or with no baseline, none at all."""
    deciding = [name for name, own in outputs.items() if own.has_baseline] or list(outputs)
    if any(can_judge(outputs[name].evidence) for name in deciding):
        return
    evidence = outputs[deciding[0]].evidence
    count, which = evidence.scarcest(), f' in "{deciding[0]}"' if are_named else ""
    raise DeepcrossError(
        f"{log_name} has too few {count.noun}{which} to judge a model: {count.rows}{count.caveat}, "
        f"where the gate needs {MIN_CLASS_ROWS}.\n"
        f"Give more rows, or wait for their {evidence.events} to arrive."
    )


def refuse_too_few_groups(outputs: Sequence[OutputEvaluation]) -> None:
    """Refuse a comparison in which no output's loss has an interval."""
    compared = [(own.kind, own.against.loss) for own in outputs if own.against]
    if compared and not any(loss.interval for _, loss in compared):
        few = "a single group" if all(kind is LABEL for kind, _ in compared) else "so few groups"
        raise DeepcrossError(
            f"{few} cannot tell two models apart.\n"
            'Give a --group column with many values, such as the user, or --group "" for none.'
        )


def can_judge(evidence: Evidence) -> bool:
    return evidence.scarcest().rows >= MIN_CLASS_ROWS


@dataclass(frozen=True)
class Gate:
    """The checks of one output."""

    evidence: Evidence  # Of the rows that judge it.
    calibration: Interval | None = None  # The user's range, which holds with no allowance.
    output: str = ""  # Its name, unless it is the model's only one.
    judged_outputs: int = 1  # They share the allowed chance of a false alarm.

    def checks(self, found: OutputEvaluation) -> list[Check]:
        """Every check that applies."""
        comparison = found.against
        baseline_calibration = comparison.baseline.calibration if comparison else None
        if not can_judge(self.evidence):
            return self._skipped(found)
        checks = [self.check_calibration(found.metrics.calibration, baseline_calibration)]
        if comparison:
            verdict = comparison.loss.verdict
            checks.append(Check(name=found.kind.loss_name, passed=_passes(verdict), detail=verdict))
            if found.ranking and found.kind is LABEL:
                checks.append(_check_group_auc(found.ranking.means["group_auc"]))
            if found.slices:
                checks.append(_check_slices(found.slices))
        for check in checks:
            if check.passed is None:
                logger.warning(f"the gate could not check {check.name}{self._of}: {check.detail}")
        return [replace(check, output=self.output) for check in checks]

    def check_calibration(self, calibration: float | None, baseline: float | None) -> Check:
        if calibration is None or (self.evidence.values_cancel and self.calibration is None):
            detail = "positive and negative values cancel, so a ratio of sums says little"
            return Check(name="calibration", passed=None, detail=detail)
        low, high = self.calibration or DEFAULT_CALIBRATION
        passed = low <= calibration <= high
        detail = f"{calibration:.4f} is {'within' if passed else 'outside'} {low:g} to {high:g}"
        if not passed and self.calibration is None:
            margin = self.evidence.chance_margin(shared_among(CONFIDENCE, self.judged_outputs))
            if abs(calibration - 1) <= margin * calibration:
                passed = True
                detail += f", but on so few {self.evidence.events} that may be chance"
            elif baseline is not None and min(baseline, 1) <= calibration <= max(baseline, 1):
                # The click rate moved, and to fail would keep a model that is further off.
                passed, detail = True, f"{detail}, but the baseline's {baseline:.4f} is no closer"
            if passed:
                logger.warning(f"the calibration{self._of} {detail}")
        return Check(name="calibration", passed=passed, detail=detail)

    @property
    def _of(self) -> str:
        return f' of "{self.output}"' if self.output else ""

    def _skipped(self, found: OutputEvaluation) -> list[Check]:
        count = self.evidence.scarcest()
        detail = f"too few {count.noun}: {count.rows}{count.caveat}, of the {MIN_CLASS_ROWS} needed"
        logger.warning(f'the gate skips "{self.output}", which has {detail}')
        names = ["calibration", found.kind.loss_name] if found.against else ["calibration"]
        return [Check(name=name, passed=None, detail=detail, output=self.output) for name in names]


def _passes(verdict: Verdict) -> bool | None:
    return None if verdict is Verdict.unjudged else verdict is not Verdict.worse


def _check_group_auc(group_auc: GroupMean) -> Check:
    verdict = group_auc.difference.verdict if group_auc.difference else Verdict.unjudged
    detail = f"{verdict}, over the {group_auc.groups:,} groups with both classes"
    return Check(name="group_auc", passed=_passes(verdict), detail=detail)


def _check_slices(slices: Sequence[Slice]) -> Check:
    verdicts = [(one, one.loss_difference.verdict) for one in slices if one.loss_difference]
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
