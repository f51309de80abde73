"""The model that a worker serves, and the rules for replacing it."""

import logging
import time
from pathlib import Path
from typing import NamedTuple

from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError, no_use_for_events
from deepcross._runtime import Input, Scorer
from deepcross._serve import memory
from deepcross._serve.body import BODY_TIMEOUT_SECONDS
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.served import ServedModel
from deepcross._serve.watch import ModelWatcher

# How long to keep trimming the heap after a reload. By then no request holds the old model.
TRIM_SECONDS = 2 * BODY_TIMEOUT_SECONDS

logger = logging.getLogger("deepcross")


class EventSource(NamedTuple):
    folder: Path
    dialect: Dialect


class LiveModel:
    """Holds the `served` model of an ONNX file, and follows the file as it changes."""

    def __init__(
        self,
        path: Path,
        metrics: ServerMetrics,
        *,
        threads: int,
        allow_schema_change: bool,
        events: EventSource | None = None,
    ) -> None:
        self._path = path
        self._metrics = metrics
        self._threads = threads
        self._allow_schema_change = allow_schema_change
        self._watcher = ModelWatcher(path, parts="*.data")
        memory.pin_mmap_threshold()
        self._events = events
        scorer = Scorer(path, threads)
        check_events(scorer, events)
        self.served = self._with_history(scorer)
        metrics.start_histograms(scorer)
        self._loaded_at = time.monotonic()

    def refresh(self) -> None:
        """Load the file if it has changed, and give the old model's memory back."""
        if self._watcher.has_changed():
            try:
                self.served = self._load()
            except DeepcrossError as error:
                self._metrics.increment("model_loads", "refused")
                logger.warning(f"still serving version {self.served.version}: {error}")
            else:
                self._metrics.increment("model_loads", "loaded")
                self._metrics.start_histograms(self.served.scorer)
                logger.info(f"now serving version {self.served.version}")
            self._loaded_at = time.monotonic()
        if time.monotonic() < self._loaded_at + TRIM_SECONDS:
            memory.trim_heap()

    def follow_events(self) -> None:
        if history := self.served.history:
            history.refresh()

    def _with_history(self, scorer: Scorer) -> ServedModel:
        """Each model counts the folder's events afresh, from where its own training ended."""
        if not (self._events and scorer.history):
            if self._events:
                logger.warning(f"version {scorer.version} keeps no history, so it reads no events")
            return ServedModel(scorer, self._metrics)
        from deepcross._serve.live_history import LiveHistory  # Only history needs Numba.

        return ServedModel(scorer, self._metrics, LiveHistory(scorer, *self._events))

    def _load(self) -> ServedModel:
        with self._watcher.loading():
            new = self._with_history(Scorer(self._path, self._threads))
        of_inputs = breaking_changes(self.served.inputs, new.inputs)
        of_outputs = breaking_output_changes(self.served.output_names, new.output_names)
        if changes := "; ".join(of_inputs + of_outputs):
            if not self._allow_schema_change:
                raise DeepcrossError(
                    f"version {new.version} would refuse or misread today's requests: {changes}.\n"
                    "Update the clients and restart the server, or run it with "
                    "--allow-schema-change."
                )
            logger.warning(f"version {new.version} takes other requests: {changes}.")
        return new


def check_events(scorer: Scorer, events: EventSource | None) -> None:
    if events and not scorer.history:
        raise no_use_for_events()


def breaking_changes(old: list[Input], new: list[Input]) -> list[str]:
    """Describe each way in which a request for the `old` inputs does not fit the `new` ones.

    A column that is gone breaks nothing, since a request may hold more than the model reads.
    Nor does a new one that a side table has.
    """
    old_tables = {entry.column: entry.table for entry in old}
    old_kinds = {entry.column: _kind(entry) for entry in old}
    changes = []
    for entry in new:
        if entry.column not in old_kinds:
            changes += [] if entry.table else [f'column "{entry.column}" is new']
        elif old_tables[entry.column] and not entry.table:
            changes.append(f'column "{entry.column}" no longer comes from a side table')
        elif (old_kind := old_kinds[entry.column]) != _kind(entry):
            changes.append(f'column "{entry.column}" was {old_kind} and is now {_kind(entry)}')
    return changes


def breaking_output_changes(old: list[str], new: list[str]) -> list[str]:
    """Describe each way in which the `new` outputs would fail a client of the `old` ones."""
    changes = [f'output "{name}" is gone' for name in old if name not in new]
    if old[0] in new[1:]:
        changes.append(f'/rank would order by "{new[0]}" in place of "{old[0]}"')
    return changes


def _kind(entry: Input) -> str:
    """All that a client must know in order to write the column's values."""
    if entry.role == "vector":
        return f"a vector of length {entry.row_shape[0]}"
    if entry.role == "time":
        return f"a time in the form {entry.form}"
    if entry.role == "multi":
        return f"a list joined by {entry.separator!r}"
    return entry.role
