"""Metrics and evaluations as tables of text, for a terminal or a notebook."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from deepcross._evaluation.difference import CONFIDENCE, Difference
from deepcross._evaluation.evaluation import Evaluation
from deepcross._evaluation.slices import Slice
from deepcross._metrics import ErrorMetrics, Metrics
from deepcross._metrics.intervals import Interval
from deepcross._model.model import Validation

_OUTCOMES = {True: "passed", False: "FAILED", None: "skipped"}


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]
    has_header: bool = False


def evaluation_tables(evaluation: Evaluation, *, baseline_name: str) -> list[Table]:
    tables = [_overall_table(evaluation, baseline_name)]
    for column, slices in groupby(evaluation.slices, key=lambda one: one.column):
        tables.append(_slice_table(column, list(slices)))
    if evaluation.checks:
        tables.append(_gate_table(evaluation))
    return tables


def validation_rows(validations: Validation) -> list[tuple[str, str]]:
    """Calibration is left out: it is near 1 by construction on the rows that fitted it."""
    return [
        (f"validation {name}" + (f" of {column}" if len(validations) > 1 else ""), value)
        for column, metrics in validations.items()
        for name, value in _metric_rows(metrics)
    ]


def _metric_rows(metrics: Metrics | ErrorMetrics) -> list[tuple[str, str]]:
    if isinstance(metrics, ErrorMetrics):
        errors = [("RMSE", f"{metrics.rmse:.6g}"), ("MAE", f"{metrics.mae:.6g}")]
        return [("rows", f"{metrics.rows:,}"), *errors]
    return [
        ("rows", f"{metrics.rows:,}"),
        ("AUC", _format_metric(metrics.auc, metrics)),
        ("log loss", _format_metric(metrics.log_loss, metrics)),
        ("normalised entropy", _format_metric(metrics.normalized_entropy, metrics)),
    ]


def _format_metric(value: float | None, metrics: Metrics, unit: str = "") -> str:
    """One of the `metrics`, or the reason why it is undefined."""
    if value is not None:
        return f"{value:.4f}{unit}"
    return f"undefined: {'no' if metrics.calibration is None else 'every'} row is a click"


def _overall_table(evaluation: Evaluation, baseline_name: str) -> Table:
    overall = evaluation.metrics
    lines = dict(_metric_rows(overall))
    lines["AUC"] += _interval(evaluation.auc_interval)
    unit = " (predicted clicks over observed)"
    lines["calibration"] = _format_metric(overall.calibration, overall, unit)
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
    return Table(list(lines.items()))


def _slice_table(column: str, slices: Sequence[Slice]) -> Table:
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
    return Table(rows, has_header=True)


def _gate_table(evaluation: Evaluation) -> Table:
    rows = [("gate", _OUTCOMES[not evaluation.failed], "")]
    for check in evaluation.checks:
        name = check.name.replace("_auc", " AUC").replace("_", " ")
        rows.append((f"  {name}", _OUTCOMES[check.passed], check.detail))
    return Table(rows, has_header=True)


def _difference(difference: Difference, confidence: float = 0.95) -> str:
    return f"{difference.value:+.4f}{_interval(difference.interval, '+', confidence)}"


def _interval(ends: Interval | None, sign: str = "", confidence: float = 0.95) -> str:
    return f" ({confidence:.0%} interval {_ends(ends, sign)})" if ends else ""


def _ends(ends: Interval, sign: str) -> str:
    return f"{ends[0]:{sign}.4f} to {ends[1]:{sign}.4f}"
