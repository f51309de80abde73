"""Results on standard output."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from deepcross._text import printable, table

if TYPE_CHECKING:
    from deepcross._metrics import Metrics


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: object) -> None:
    show(json.dumps(value, indent=2))


def validation_table(metrics: Metrics) -> str:
    """Calibration is left out: it is near 1 by construction on the rows that fitted it."""
    return table([(f"validation {name}", value) for name, value in metric_rows(metrics)])


def metric_rows(metrics: Metrics) -> list[tuple[str, str]]:
    return [
        ("rows", f"{metrics.rows:,}"),
        ("AUC", format_metric(metrics.auc, metrics)),
        ("log loss", format_metric(metrics.log_loss, metrics)),
        ("normalised entropy", format_metric(metrics.normalized_entropy, metrics)),
    ]


def format_metric(value: float | None, metrics: Metrics, unit: str = "") -> str:
    """One of the `metrics`, or the reason why it is undefined."""
    if value is not None:
        return f"{value:.4f}{unit}"
    return f"undefined: {'no' if metrics.calibration is None else 'every'} row is a click"
