"""The model that a worker serves, and the rules for replacing it."""

import logging
import time
from pathlib import Path

from deepcross._errors import DeepcrossError
from deepcross._runtime import Input, Scorer
from deepcross._serve import memory
from deepcross._serve.body import BODY_TIMEOUT_SECONDS
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.watch import ModelWatcher

# How long to keep trimming the heap after a reload. By then no request holds the old model.
TRIM_SECONDS = 2 * BODY_TIMEOUT_SECONDS

logger = logging.getLogger("deepcross")


class LiveModel:
    """Holds the `scorer` of an ONNX file, and follows the file as it changes."""

    def __init__(
        self, path: Path, metrics: ServerMetrics, *, threads: int, allow_schema_change: bool
    ) -> None:
        self._path = path
        self._metrics = metrics
        self._threads = threads
        self._allow_schema_change = allow_schema_change
        self._watcher = ModelWatcher(path, parts="*.data")
        memory.pin_mmap_threshold()
        self.scorer = Scorer(path, threads)
        self._loaded_at = time.monotonic()

    def refresh(self) -> None:
        """Load the file if it has changed, and give the old model's memory back."""
        if self._watcher.has_changed():
            try:
                self.scorer = self._load()
            except DeepcrossError as error:
                self._metrics.increment("model_loads", "refused")
                logger.warning(f"still serving version {self.scorer.version}: {error}")
            else:
                self._metrics.increment("model_loads", "loaded")
                logger.info(f"now serving version {self.scorer.version}")
            self._loaded_at = time.monotonic()
        if time.monotonic() < self._loaded_at + TRIM_SECONDS:
            memory.trim_heap()

    def _load(self) -> Scorer:
        with self._watcher.loading():
            new = Scorer(self._path, self._threads)
        if changes := "; ".join(breaking_changes(self.scorer.inputs, new.inputs)):
            if not self._allow_schema_change:
                raise DeepcrossError(
                    f"version {new.version} would refuse or misread today's requests: {changes}.\n"
                    "Update the clients and restart the server, or run it with "
                    "--allow-schema-change."
                )
            logger.warning(f"version {new.version} takes other requests: {changes}.")
        return new


def breaking_changes(old: list[Input], new: list[Input]) -> list[str]:
    """Describe each way in which a request for the `old` inputs does not fit the `new` ones.

    A column that is gone breaks nothing, since a request may hold more than the model reads.
    """
    old_kinds = {entry.column: _kind(entry) for entry in old}
    changes = []
    for entry in new:
        if entry.column not in old_kinds:
            changes.append(f'column "{entry.column}" is new')
        elif (old_kind := old_kinds[entry.column]) != _kind(entry):
            changes.append(f'column "{entry.column}" was {old_kind} and is now {_kind(entry)}')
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
