"""The report: one HTML file with inline SVG, which runs no script and asks for nothing."""

from html import escape
from typing import Any

import jinja2
import numpy as np

from deepcross._checks.drift import DriftMonitor
from deepcross._explain import charts
from deepcross._explain.sample import Sample
from deepcross._metrics import MetricAccumulator

MAP_COLUMNS, BARS, TOP_CROSSES, GROUPS = 24, 20, 10, 10


def render(
    explanation: dict[str, Any], sample: Sample, logits: np.ndarray, row: dict[str, Any] | None
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("deepcross._explain", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = shortened
    model = sample.model
    crosses, norms = explanation["crosses"], explanation["block_norms"]
    strongest = (name for cross in crosses for name in cross["features"])
    shown = set(list(dict.fromkeys(strongest))[:MAP_COLUMNS])
    names = [name for name in explanation["importance"] if name in shown]
    strengths = {frozenset(cross["features"]): cross["strength"] for cross in crosses}
    epochs = [result.epoch for result in model.history]
    losses = [result.log_loss for result in model.history]
    monitor = DriftMonitor(model.encoder)
    monitor.add(sample.rows)
    return environment.get_template("report.html").render(
        explanation,
        label=model.target.column,
        top=[cross for cross in crosses if cross["found"]][:TOP_CROSSES],
        names=names,
        strengths=[[strengths.get(frozenset((a, b))) for b in names] for a in names],
        norms=norms and [[None if a == b else norms[a][b] for b in names] for a in names],
        learning=charts.plot(epochs, losses, from_zero=False),
        states=monitor.shares(),
        row=row and row | {"probability": _sigmoid(row["logit"])},
        max_bars=BARS,
        fit=None if sample.labels is None else _fit(_sigmoid(logits), sample.labels),
    )


def framed(page: str) -> str:
    """A report for a notebook. The frame keeps its styles and the notebook's apart."""
    style = "width: 100%; height: 640px; border: 0; background: white"
    return f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(page)}"></iframe>'


def shortened(text: str, length: int) -> str:
    """Names that share a long start often differ at the end, so the middle goes.

    >>> shortened("user_clicks_last_7_days", 16)
    'user_cl…t_7_days'
    """
    return text if len(text) <= length else f"{text[: (length - 1) // 2]}…{text[-(length // 2) :]}"


def _sigmoid(logits: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _fit(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """How well the scores fit the labels: the metrics, a calibration chart and a lift chart."""
    accumulator = MetricAccumulator()
    accumulator.add(labels, probabilities)
    groups = np.array_split(np.argsort(-probabilities), min(GROUPS, len(labels)))
    predicted = [float(probabilities[group].mean()) for group in groups]
    observed = [float(labels[group].mean()) for group in groups]
    rows = np.cumsum([len(group) for group in groups])
    lift = np.cumsum([labels[g].sum() for g in groups]) / rows / max(float(labels.mean()), 1e-12)
    return {
        "metrics": accumulator.compute(),
        "calibration": charts.plot(predicted, observed, square=True),
        "lift": charts.plot((100 * rows / rows[-1]).tolist(), lift.tolist()),
    }
