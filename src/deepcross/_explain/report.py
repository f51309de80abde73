"""The report: one HTML file with inline SVG, which runs no script and asks for nothing."""

from functools import partial
from html import escape
from typing import Any

import jinja2
import numpy as np

from deepcross._checks.drift import DriftMonitor
from deepcross._explain import charts
from deepcross._explain.sample import Sample
from deepcross._explain.scales import LinearScale, LogitScale, Scale
from deepcross._explain.wording import amount, words_for
from deepcross._metrics import ErrorAccumulator, MetricAccumulator

MAP_COLUMNS, BARS, TOP_CROSSES, GROUPS, SLOT_BARS = 24, 20, 10, 10, 30


def render(explanation: dict[str, Any], sample: Sample, row: dict[str, Any] | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("deepcross._explain", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = shortened
    model, scale = sample.model, sample.scale
    # A linear scale's values may be large beside their spread, as years are.
    spread = scale.scaling.scale if isinstance(scale, LinearScale) else 0.0
    environment.filters["amount"] = partial(amount, precision=spread)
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
        label=sample.target.column,
        targets=model.targets,
        scale=scale,
        words=words_for(sample.target),
        has_true_values=sample.true_values is not None,
        slot_bars=_slot_bars(explanation["positions"] or [], scale),
        max_slot_bars=SLOT_BARS,
        top=[cross for cross in crosses if cross["found"]][:TOP_CROSSES],
        names=names,
        strengths=[[strengths.get(frozenset((a, b))) for b in names] for a in names],
        norms=norms and [[None if a == b else norms[a][b] for b in names] for a in names],
        learning=charts.plot(epochs, losses, from_zero=False),
        states=monitor.shares(),
        row=row and row | {"mean": _mean_of_score(row[scale.score_key], scale)},
        max_bars=BARS,
        fit=_fit(sample),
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


def _slot_bars(positions: list[dict[str, Any]], scale: Scale) -> dict[str, float]:
    """Each slot's effect, in the units of a row's contributions."""
    _, slope = scale.score_line
    return {position["slot"]: slope * position["effect"] for position in positions}


def _mean_of_score(score: float, scale: Scale) -> float:
    intercept, slope = scale.score_line
    return float(scale.means(np.array((score - intercept) / slope)))


def _fit(sample: Sample) -> dict[str, Any] | None:
    """How well the scores fit the true values: metrics, a calibration chart and a lift chart."""
    if sample.true_values is None or not sample.can_be_checked:
        return None
    scale, is_known = sample.scale, ~np.isnan(sample.true_values)
    values, scores = sample.true_values[is_known], scale.means(sample.logged_logits[is_known])
    accumulator = MetricAccumulator() if isinstance(scale, LogitScale) else ErrorAccumulator()
    accumulator.add(values, scores)
    groups = np.array_split(np.argsort(-scores), min(GROUPS, len(values)))
    predicted = [float(scores[group].mean()) for group in groups]
    observed = [float(values[group].mean()) for group in groups]
    rows = np.cumsum([len(group) for group in groups])
    lift = np.cumsum([values[group].sum() for group in groups]) / rows
    # A linear scale's mean may be 0 or negative, so multiples of it would say nothing.
    is_relative = not isinstance(scale, LinearScale)
    if is_relative:
        lift /= max(float(values.mean()), 1e-12)
    percents = (100 * rows / rows[-1]).tolist()
    return {
        "metrics": accumulator.compute(),
        "predicted": float(scores.mean()),
        "observed": float(values.mean()),
        "calibration": charts.plot(predicted, observed, from_zero=is_relative, square=True),
        "lift": charts.plot(percents, lift.tolist(), from_zero=is_relative),
    }
