"""The server's Prometheus metrics.

Each worker keeps its own counts, updates them with NumPy once for a whole request, and writes them
to a file in a shared folder. A scrape adds up the files of all workers.
"""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from deepcross._runtime import MISSING, UNKNOWN, Scorer

# The upper bounds of each histogram's buckets.
_BOUNDS = {
    "request_seconds": np.array([0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5]),
    "score": np.array([0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9]),
    "prediction": np.array([0, *(10**power for power in range(-3, 10))]),
}
# Each counter's help text and label names.
_COUNTERS = {
    "requests": ("Requests answered.", ["route", "status"]),
    "rows": ("Rows scored.", []),
    "missing_values": ("Rows in which the column had no value.", ["column"]),
    "unknown_values": ("Rows with a value that training never saw.", ["column"]),
    "model_loads": ("Attempts to load a changed model.", ["result"]),
}
_HISTOGRAMS = {
    "request_seconds": "Time to answer a scoring request.",
    "score": "Probabilities.",
    "prediction": "Predictions of a target, in its own units.",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class FeedStatus:
    """What one worker has seen of the events. All read the same files, so it is not added up."""

    events: dict[str, int]  # By result.
    bad_lines: int
    unreadable_files: int
    lag_seconds: float
    has_stopped: bool

    def collect(self) -> Iterator[Metric]:
        events = CounterMetricFamily("deepcross_events", "Events read.", labels=["result"])
        for result, count in self.events.items():
            events.add_metric([result], count)
        yield events
        yield CounterMetricFamily(
            "deepcross_event_bad_lines", "Lines that were no valid event.", self.bad_lines
        )
        gauges = {
            "event_unreadable_files": (
                "Files that are half-written or wrong.",
                self.unreadable_files,
            ),
            "feed_lag_seconds": ("The age of the newest event.", self.lag_seconds),
            "feed_stopped": ("1 if events have stopped coming.", self.has_stopped),
        }
        for name, (help_text, value) in gauges.items():
            yield GaugeMetricFamily(f"deepcross_{name}", help_text, value)


class ServerMetrics:
    """One worker's counts, each keyed by a metric's name and then its labels and any bucket."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"metrics-{os.getpid()}.json"
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._counts.update({("rows",): 0, ("request_seconds", "", "sum"): 0})
        self._lock = threading.Lock()

    def increment(self, *key: str) -> None:
        with self._lock:
            self._counts[key] += 1

    def observe(self, name: str, values: Sequence[float] | np.ndarray, output: str = "") -> None:
        """Add values to the histogram `name`. Each of a model's several outputs has its own."""
        buckets = np.bincount(np.searchsorted(_BOUNDS[name], values)).tolist()
        with self._lock:
            self._counts.update({(name, output, str(i)): count for i, count in enumerate(buckets)})
            self._counts.update({(name, output, "sum"): float(np.sum(values))})

    def start_histograms(self, scorer: Scorer) -> None:
        """Show a model's histograms before its first request, so that their rates start at 0."""
        self._observe_scores(scorer, [np.empty(0)] * len(scorer.outputs))

    def _observe_scores(self, scorer: Scorer, scores: Sequence[np.ndarray]) -> None:
        for output, values in zip(scorer.outputs, scores, strict=True):
            histogram = "score" if output.kind == "label" else "prediction"
            self.observe(histogram, values, output.name if len(scores) > 1 else "")

    def record_scores(
        self, scorer: Scorer, scores: Sequence[np.ndarray], states: np.ndarray
    ) -> None:
        """Count a request's rows, their scores, and each column's missing and unknown values."""
        self._observe_scores(scorer, scores)
        changes: dict[tuple[str, ...], int] = {("rows",): len(states)}
        for name, state in (("missing_values", MISSING), ("unknown_values", UNKNOWN)):
            counts = zip(scorer.inputs, (states == state).sum(axis=0).tolist(), strict=True)
            changes |= {(name, entry.column): count for entry, count in counts}
        with self._lock:
            self._counts.update(changes)

    def flush(self) -> None:
        """Write this worker's counts to its file, atomically, for the other workers to read.

        On a full disk the file keeps its older counts, and the worker carries on.
        """
        with self._lock, suppress(OSError):
            temporary = self._path.with_suffix(".draft")
            temporary.write_text(json.dumps(list(self._counts.items())))
            temporary.replace(self._path)

    def exposition(self, feed: FeedStatus | None = None) -> bytes:
        """Return the totals of all workers in Prometheus's text format."""
        self.flush()
        registry = CollectorRegistry()
        registry.register(self)
        if feed:
            registry.register(feed)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the totals of all workers. This is the method that a Prometheus registry calls."""
        with self._lock:
            totals = self._counts.copy()
        for path in set(self._path.parent.glob("metrics-*.json")) - {self._path}:
            totals.update({tuple(key): count for key, count in json.loads(path.read_text())})
        for name, (help_text, labels) in _COUNTERS.items():
            counter = CounterMetricFamily(f"deepcross_{name}", help_text, labels=labels)
            for key in sorted(key for key in totals if key[0] == name):
                counter.add_metric(key[1:], totals[key])
            yield counter
        for state in ("missing", "unknown"):
            help_text = f"Share of all rows so far whose value was {state}."
            gauge = GaugeMetricFamily(f"deepcross_{state}_share", help_text, labels=["column"])
            for key in sorted(key for key in totals if key[0] == f"{state}_values"):
                gauge.add_metric(key[1:], totals[key] / max(totals["rows",], 1))
            yield gauge
        for name in _HISTOGRAMS:
            if outputs := sorted({key[1] for key in totals if key[0] == name}):
                yield _histogram(name, outputs, totals)


def _histogram(name: str, outputs: list[str], totals: Counter[tuple[str, ...]]) -> Metric:
    """The series whose output is "" has no label."""
    histogram = HistogramMetricFamily(f"deepcross_{name}", _HISTOGRAMS[name], labels=["output"])
    bounds = [*map(str, _BOUNDS[name]), "+Inf"]
    for output in outputs:
        cumulative = np.cumsum([totals[name, output, str(i)] for i in range(len(bounds))]).tolist()
        buckets = list(zip(bounds, cumulative, strict=True))
        histogram.add_metric([output] if output else [], buckets, totals[name, output, "sum"])
    return histogram
