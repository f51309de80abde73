"""``deepcross evaluate``."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import Flags, read_settings, with_flags
from deepcross._cli.output import format_metric, metric_rows, show, show_json
from deepcross._dialect import Dialect
from deepcross._text import table

if TYPE_CHECKING:
    from deepcross._evaluation import Evaluation

CLEARLY_WORSE = 3  # The exit code.


@with_flags("negative_rate")
@with_dialect_flags
def evaluate(
    model_folder: options.SavedModel,
    data: options.Data,
    by: Annotated[str | None, Option(metavar="COL", help="Give figures for each value.")] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Give AUC within groups, and resample by them.")
    ] = None,
    *,
    flags: Flags,
    against: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Compare with another model; exit with 3 if clearly worse."),
    ] = None,
    as_json: options.Json = False,
    dialect: Dialect,
) -> None:
    """Measure a model on rows whose clicks are known."""
    from deepcross import _evaluation
    from deepcross._cli.inputs import open_for
    from deepcross._model import folder

    negative_rate = read_settings(None, flags).negative_rate
    model = folder.load(model_folder)
    other = folder.load(against) if against else None
    log = open_for(model, data, dialect)
    evaluation = _evaluation.evaluate(
        model, log, by=by, group=group, negative_rate=negative_rate, against=other
    )
    if as_json:
        show_json(_as_json(evaluation))
    else:
        show(_as_text(evaluation, by, against))
    if evaluation.against and evaluation.against.verdict == "worse":
        raise Exit(CLEARLY_WORSE)


def _as_json(evaluation: Evaluation) -> dict[str, Any]:
    result = asdict(evaluation.metrics) | {"auc_interval": evaluation.auc_interval}
    if evaluation.group_auc:
        result["group_auc"], result["groups"] = evaluation.group_auc
    if evaluation.slices is not None:
        slices = evaluation.slices.items()
        result["slices"] = [{"value": value} | asdict(metrics) for value, metrics in slices]
    if other := evaluation.against:
        result["against"] = {
            "figures": asdict(other.metrics),
            "log_loss_difference": other.log_loss_difference,
            "log_loss_interval": other.log_loss_interval,
            "auc_difference": other.auc_difference,
            "auc_interval": other.auc_interval,
            "verdict": other.verdict,
        }
    return result


def _as_text(evaluation: Evaluation, by: str | None, against: Path | None) -> str:
    overall = evaluation.metrics
    lines = dict(metric_rows(overall))
    lines["AUC"] += _interval(evaluation.auc_interval)
    unit = " (predicted clicks over observed)"
    lines["calibration"] = format_metric(overall.calibration, overall, unit)
    if evaluation.group_auc:
        auc, groups = evaluation.group_auc
        lines["group AUC"] = (
            f"{auc:.4f} (over the {groups:,} groups with both classes)"
            if groups
            else "undefined: no group has both classes"
        )
    if other := evaluation.against:
        lines[f"against {against}"] = other.verdict
        lines["  log loss"] = (
            f"{other.log_loss_difference:+.4f}{_interval(other.log_loss_interval, '+')}"
        )
        if other.auc_difference is not None:
            lines["  AUC"] = f"{other.auc_difference:+.4f}{_interval(other.auc_interval, '+')}"
    text = table(list(lines.items()))
    if by and evaluation.slices:
        rows = [[by, "rows", "AUC", "log loss", "normalised entropy", "calibration"]]
        for value, metrics in evaluation.slices.items():
            numbers = metrics.auc, metrics.log_loss, metrics.normalized_entropy, metrics.calibration
            cells = ["undefined" if number is None else f"{number:.4f}" for number in numbers]
            rows.append(["(missing)" if value is None else value, f"{metrics.rows:,}", *cells])
        text += "\n\n" + table(rows)
    return text


def _interval(ends: tuple[float, float] | None, sign: str = "") -> str:
    return f" (95% interval {ends[0]:{sign}.4f} to {ends[1]:{sign}.4f})" if ends else ""
