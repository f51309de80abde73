"""One model as the routes see it: its graph, and any history that is kept beside it."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from deepcross._runtime import Input, Scorer
from deepcross._serve.columns import INSTANT, KEY
from deepcross._serve.metrics import ServerMetrics

if TYPE_CHECKING:
    from deepcross._serve.live_history import LiveHistory


class Scores(NamedTuple):
    outputs: dict[str, np.ndarray]  # By name, in the model's order.
    states: np.ndarray
    warnings: list[str]


class ServedModel:
    """`inputs` are the columns of a request: the graph's, and those that only history reads.

    One that names a `table` may be left out.
    """

    def __init__(
        self, scorer: Scorer, metrics: ServerMetrics, history: LiveHistory | None = None
    ) -> None:
        self.scorer = scorer
        self.history = history
        self.version = scorer.version
        self.output_names = [output.name for output in scorer.outputs]
        self._metrics = metrics
        by_column = {entry.column: entry for entry in scorer.inputs}
        self.history_inputs: list[Input] = []
        for own in history.inputs if history else ():
            entry = by_column.setdefault(own.column, own)
            role = INSTANT if own.role == "time" else KEY
            self.history_inputs.append(msgspec.structs.replace(entry, role=role))
        self.inputs = list(by_column.values())

    def score(self, read: Callable[[Input], np.ndarray], sent: Container[str]) -> Scores:
        """Score a request that holds the columns `sent`, which `read` converts."""

        def is_read(entry: Input) -> bool:
            return not entry.table or entry.column in sent

        feed = {entry.name: read(entry) for entry in filter(is_read, self.scorer.inputs)}
        warnings: list[str] = []
        if self.history and self.scorer.history:
            columns = {entry.column: read(entry) for entry in filter(is_read, self.history_inputs)}
            feed[self.scorer.history.name], warnings = self.history.measures(columns)
        *scores, states = self.scorer.score(feed)
        self._metrics.record_scores(self.scorer, scores, states)
        return Scores(dict(zip(self.output_names, scores, strict=True)), states, warnings)
