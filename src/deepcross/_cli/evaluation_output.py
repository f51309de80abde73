"""An evaluation as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from deepcross._cli.output import format_metric, metric_rows
from deepcross._evaluation import Evaluation
from deepcross._evaluation.difference import CONFIDENCE, Difference
from deepcross._evaluation.slices import Slice
from deepcross._metrics.intervals import Interval
from deepcross._text import table

_OUTCOMES = {True: "passed", False: "FAILED", None: "skipped"}


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    result = asdict(evaluation.metrics) | {"auc_interval": evaluation.auc_interval}
    if grouped := evaluation.group_auc:
        result |= {"group_auc": grouped.auc, "groups": grouped.groups}
    if evaluation.slices:
        result["slices"] = [_slice_json(one) for one in evaluation.slices]
    if comparison := evaluation.against:
        result["against"] = {
            "figures": asdict(comparison.baseline),
            **_difference_json("log_loss", comparison.log_loss),
            **_difference_json("auc", comparison.auc),
            **(_difference_json("group_auc", grouped.difference) if grouped else {}),
            "verdict": comparison.log_loss.verdict,
        }
    if evaluation.checks:
        result["checks"] = [asdict(check) for check in evaluation.checks]
        result["failed"] = evaluation.failed
    return result


def _slice_json(one: Slice) -> dict[str, Any]:
    result = {"column": one.column, "value": one.value} | asdict(one.metrics)
    if difference := one.log_loss_difference:
        against = _difference_json("log_loss", difference) | {"verdict": difference.verdict}
        return result | {"against": against}
    return result


def _difference_json(metric: str, difference: Difference | None) -> dict[str, Any]:
    return {
        f"{metric}_difference": difference.value if difference else None,
        f"{metric}_interval": difference.interval if difference else None,
    }


def as_text(evaluation: Evaluation, *, baseline_name: str) -> str:
    tables = [_overall_table(evaluation, baseline_name)]
    for column, slices in groupby(evaluation.slices, key=lambda one: one.column):
        tables.append(_slice_table(column, list(slices)))
    if evaluation.checks:
        tables.append(_gate_table(evaluation))
    return "\n\n".join(tables)


def _overall_table(evaluation: Evaluation, baseline_name: str) -> str:
    overall = evaluation.metrics
    lines = dict(metric_rows(overall))
    lines["AUC"] += _interval(evaluation.auc_interval)
    unit = " (predicted clicks over observed)"
    lines["calibration"] = format_metric(overall.calibration, overall, unit)
    if grouped := evaluation.group_auc:
        lines["group AUC"] = (
            f"{grouped.auc:.4f} (over the {grouped.groups:,} groups with both classes)"
            if grouped.groups
            else "undefined: no group has both classes"
        )
    if comparison := evaluation.against:
        lines[f"against {baseline_name}"] = comparison.log_loss.verdict
        lines["  log loss"] = _difference(comparison.log_loss)
        if comparison.auc:
            lines["  AUC"] = _difference(comparison.auc)
        if grouped and grouped.difference:
            lines["  group AUC"] = _difference(grouped.difference, CONFIDENCE)
    return table(list(lines.items()))


def _slice_table(column: str, slices: Sequence[Slice]) -> str:
    header = [column, "rows", "AUC", "log loss", "normalised entropy", "calibration"]
    if slices[0].log_loss_difference:
        header += ["log loss against", "interval", "verdict"]
    rows = [header]
    for one in slices:
        metrics = one.metrics
        numbers = metrics.auc, metrics.log_loss, metrics.normalized_entropy, metrics.calibration
        cells = ["undefined" if number is None else f"{number:.4f}" for number in numbers]
        if difference := one.log_loss_difference:
            ends = _ends(difference.interval, "+") if difference.interval else ""
            cells += [f"{difference.value:+.4f}", ends, difference.verdict]
        rows.append([one.name, f"{metrics.rows:,}", *cells])
    return table(rows)


def _gate_table(evaluation: Evaluation) -> str:
    rows = [("gate", _OUTCOMES[not evaluation.failed], "")]
    for check in evaluation.checks:
        name = check.name.replace("_auc", " AUC").replace("_", " ")
        rows.append((f"  {name}", _OUTCOMES[check.passed], check.detail))
    return table(rows)


def _difference(difference: Difference, confidence: float = 0.95) -> str:
    return f"{difference.value:+.4f}{_interval(difference.interval, '+', confidence)}"


def _interval(ends: Interval | None, sign: str = "", confidence: float = 0.95) -> str:
    return f" ({confidence:.0%} interval {_ends(ends, sign)})" if ends else ""


def _ends(ends: Interval, sign: str) -> str:
    return f"{ends[0]:{sign}.4f} to {ends[1]:{sign}.4f}"
