"""``deepcross evaluate``."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from deepcross._cli import options
from deepcross._cli.flags import Flags, read_settings, with_flags
from deepcross._cli.output import figure, figure_rows, show, show_json, table

if TYPE_CHECKING:
    from deepcross._evaluation import Evaluation

CLEARLY_WORSE = 3


@with_flags("negative_rate")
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
    delimiter: options.Delimiter = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
) -> None:
    """Measure a model on rows whose clicks are known."""
    from deepcross import _evaluation
    from deepcross._cli.inputs import open_for, read_dialect
    from deepcross._model import folder

    rate = read_settings(None, flags).negative_rate
    model, other = folder.load(model_folder), folder.load(against) if against else None
    log = open_for(model, data, read_dialect(delimiter, header, encoding))
    found = _evaluation.evaluate(model, log, by=by, group=group, negative_rate=rate, against=other)
    if as_json:
        show_json(_as_json(found))
    else:
        show(_as_text(found, by, against))
    if found.against and found.against.verdict == "worse":
        raise Exit(CLEARLY_WORSE)


def _as_json(found: Evaluation) -> dict[str, Any]:
    result = asdict(found.figures) | {"auc_interval": found.auc_interval}
    if found.group_auc:
        result["group_auc"], result["groups"] = found.group_auc
    if found.slices is not None:
        result["slices"] = [{"value": value} | asdict(f) for value, f in found.slices.items()]
    if found.against:
        result["against"] = asdict(found.against) | {"verdict": found.against.verdict}
    return result


def _as_text(found: Evaluation, by: str | None, against: Path | None) -> str:
    overall, lines = found.figures, dict(figure_rows(found.figures))
    lines["AUC"] += _interval(found.auc_interval)
    lines["calibration"] = figure(overall.calibration, overall, " (predicted clicks over observed)")
    if found.group_auc:
        auc, groups = found.group_auc
        lines["group AUC"] = (
            f"{auc:.4f} (over the {groups:,} groups with both classes)"
            if groups
            else "undefined: no group has both classes"
        )
    if other := found.against:
        lines[f"against {against}"] = other.verdict
        lines["  log loss"] = (
            f"{other.log_loss_difference:+.4f}{_interval(other.log_loss_interval, '+')}"
        )
        if other.auc_difference is not None:
            lines["  AUC"] = f"{other.auc_difference:+.4f}{_interval(other.auc_interval, '+')}"
    text = table(list(lines.items()))
    if by and found.slices:
        rows = [[by, "rows", "AUC", "log loss", "normalised entropy", "calibration"]]
        for value, own in found.slices.items():
            count, *figures = asdict(own).values()
            cells = ("undefined" if x is None else f"{x:.4f}" for x in figures)
            rows.append(["(missing)" if value is None else value, f"{count:,}", *cells])
        text += "\n\n" + table(rows)
    return text


def _interval(ends: tuple[float, float] | None, sign: str = "") -> str:
    return f" (95% interval {ends[0]:{sign}.4f} to {ends[1]:{sign}.4f})" if ends else ""
