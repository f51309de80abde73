"""Metrics and evaluations as tables of text, for a terminal or a notebook."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from deepcross._evaluation.difference import Difference
from deepcross._evaluation.evaluation import Evaluation
from deepcross._evaluation.groups import Ranking
from deepcross._evaluation.kinds import LABEL, Kind
from deepcross._evaluation.output import OutputEvaluation
from deepcross._evaluation.slices import Slice
from deepcross._metrics import ErrorMetrics, Metrics
from deepcross._metrics.intervals import Interval
from deepcross._model.model import Validation
from deepcross._targets.target import AnyMetrics

_OUTCOMES = {True: "passed", False: "FAILED", None: "skipped"}
_RANKING_TITLES = {
    "group_auc": "group AUC",
    "mean_group_auc": "mean group AUC",
    "ndcg": "NDCG@{top}",
    "mrr": "MRR@{top}",
    "recall": "recall@{top}",
}


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]
    has_header: bool = False


def evaluation_tables(evaluation: Evaluation, *, baseline_name: str) -> list[Table]:
    tables = []
    for name, output in evaluation.outputs.items():
        heading = [("output", name)] if evaluation.has_several_outputs else []
        rows = [*heading, *_overall_rows(output, baseline_name)]
        tables.append(Table(rows, has_header=bool(heading)))
        for column, slices in groupby(output.slices, key=lambda one: one.column):
            tables.append(_slice_table(column, list(slices), output.kind))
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


def _metric_rows(metrics: AnyMetrics) -> list[tuple[str, str]]:
    if isinstance(metrics, ErrorMetrics):
        return [("rows", f"{metrics.rows:,}"), *_error_cells(metrics).items()]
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


def _overall_rows(output: OutputEvaluation, baseline_name: str) -> list[tuple[str, str]]:
    overall, ranking = output.metrics, output.ranking
    lines = dict(_metric_rows(overall))
    if isinstance(overall, Metrics):
        lines["AUC"] += _interval(output.auc_interval, ".4f")
        unit = " (predicted clicks over observed)"
        lines["calibration"] = _format_metric(overall.calibration, overall, unit)
    elif overall.calibration is None:
        lines["calibration"] = "undefined: the values sum to 0"
    else:
        lines["calibration"] = f"{overall.calibration:.4f} (predicted sum over observed)"
    if ranking:
        lines |= _ranking_lines(ranking, output.kind)
    if comparison := output.against:
        lines[f"against {baseline_name}"] = comparison.loss.verdict
        loss = _difference(comparison.loss, _loss_format(output.kind))
        lines[f"  {_title(output.kind.loss_name)}"] = loss
        if comparison.auc:
            lines["  AUC"] = _difference(comparison.auc)
        if ranking:
            for name, mean in ranking.means.items():
                if mean.difference:
                    lines[f"  {_ranking_title(name, ranking)}"] = _difference(mean.difference)
    return list(lines.items())


def _ranking_lines(ranking: Ranking, kind: Kind) -> dict[str, str]:
    gain = "a click" if kind is LABEL else "a value above 0"
    which_groups = {"group_auc": "both classes", "ndcg": gain}
    lines = {}
    for name, mean in ranking.means.items():
        text = f"undefined: {mean.why_undefined}" if mean.value is None else f"{mean.value:.4f}"
        if mean.groups and name in which_groups:
            text += f" (over the {mean.groups:,} groups with {which_groups[name]})"
        lines[_ranking_title(name, ranking)] = text
    return lines


def _ranking_title(name: str, ranking: Ranking) -> str:
    return _RANKING_TITLES[name].format(top=ranking.top)


def _slice_table(column: str, slices: Sequence[Slice], kind: Kind) -> Table:
    header = [column, "rows", *_slice_cells(slices[0].metrics)]
    if slices[0].loss_difference:
        header += [f"{_title(kind.loss_name)} against", "interval", "verdict"]
    rows, spec = [header], _loss_format(kind)
    for one in slices:
        cells = list(_slice_cells(one.metrics).values())
        if difference := one.loss_difference:
            ends = _ends(difference.interval, spec) if difference.interval else ""
            cells += [f"{difference.value:{spec}}", ends, difference.verdict]
        rows.append([one.name, f"{one.metrics.rows:,}", *cells])
    return Table(rows, has_header=True)


def _slice_cells(metrics: AnyMetrics) -> dict[str, str]:
    def cell(number: float | None) -> str:
        return "undefined" if number is None else f"{number:.4f}"

    if isinstance(metrics, ErrorMetrics):
        cells = _error_cells(metrics)
    else:
        cells = {
            "AUC": cell(metrics.auc),
            "log loss": cell(metrics.log_loss),
            "normalised entropy": cell(metrics.normalized_entropy),
        }
    return cells | {"calibration": cell(metrics.calibration)}


def _error_cells(metrics: ErrorMetrics) -> dict[str, str]:
    return {"RMSE": f"{metrics.rmse:.6g}", "MAE": f"{metrics.mae:.6g}"}


def _gate_table(evaluation: Evaluation) -> Table:
    rows = [("gate", _OUTCOMES[not evaluation.failed], "")]
    for check in evaluation.checks:
        name = _title(check.name) + (f" of {check.output}" if check.output else "")
        rows.append((f"  {name}", _OUTCOMES[check.passed], check.detail))
    return Table(rows, has_header=True)


def _title(key: str) -> str:
    return key.replace("_auc", " AUC").replace("_", " ")


def _loss_format(kind: Kind) -> str:
    """A squared error may be of any size."""
    return "+.4f" if kind is LABEL else "+.4g"


def _difference(difference: Difference, spec: str = "+.4f") -> str:
    return f"{difference.value:{spec}}{_interval(difference.interval, spec, difference.confidence)}"


def _interval(ends: Interval | None, spec: str, confidence: float = 0.95) -> str:
    return f" ({100 * confidence:.4g}% interval {_ends(ends, spec)})" if ends else ""


def _ends(ends: Interval, spec: str) -> str:
    return f"{ends[0]:{spec}} to {ends[1]:{spec}}"
