"""Open the events that a user gives beside the rows to score."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from deepcross._data import log_columns, open_log
from deepcross._data.log import NoRows
from deepcross._data.readers.objects import fetch
from deepcross._data.readers.paths import as_paths, list_files
from deepcross._dataset.events import Events
from deepcross._dialect import Dialect
from deepcross._errors import no_use_for_events
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._targets.labelled import LabelledLog


def open_events(
    models: Sequence[Model], source: Any, dialect: Dialect, *, partitions: bool = False
) -> Events | None:
    """Open files, folders and globs, or a table, with the first model's label. None gives None.

    A feed may be quiet, so a folder or a file with no rows is no fault.
    """
    if source is None:
        return None
    require_history(models)
    model = models[0]
    parts = source if isinstance(source, list | tuple) else [source]
    if paths := as_paths(source):
        parts = list_files(paths, is_feed=True)
        fetch(part.file for part in parts)
    expected, label = log_columns(model.columns), model.target.column
    partitions = partitions or any(each.settings.partitions for each in models)
    events = []
    for part in parts:
        with suppress(NoRows):
            log = open_log(part, dialect, expected=expected, label=label, partitions=partitions)
            events.append(as_events(model, LabelledLog(log, model.target)))
    return events


def as_events(model: Model, rows: LabelledLog) -> LabelledLog:
    """The rows, read as totals if they have the model's column of impressions.

    History counts only the first output, so events need no other.
    """
    return replace(rows, others=(), impressions=model.column_in(rows.log, Role.impressions))


def require_history(models: Sequence[Model]) -> None:
    if not any(model.encoder.history for model in models):
        raise no_use_for_events()
