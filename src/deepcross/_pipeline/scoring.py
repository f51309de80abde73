"""Open the rows that a trained model is to score, measure or explain."""

from collections.abc import Sequence
from dataclasses import replace

from deepcross._data import Log, column_named, log_columns, names, open_log
from deepcross._data.readers.paths import Listable, describe
from deepcross._data.selection import parts_in, window_of
from deepcross._data.window import Window
from deepcross._dataset.events import Events
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._settings import Role, Settings
from deepcross._targets.labelled import LabelledLog


def open_for(
    models: Sequence[Model], data: Sequence[Listable], dialect: Dialect, given: Settings
) -> Log:
    """Open a log for the first model to score, and any others to be compared on.

    It may lack the label. The window of time is the `given` one, never that of the training.
    """
    model, name = models[0], describe(data)
    expected, label = log_columns(model.columns), model.target.column
    if window := scoring_window(model, given):
        data = parts_in(window, data, dialect, expected=expected, label=label)
    partitions = given.partitions or any(each.settings.partitions for each in models)
    log = open_log(data, dialect, expected=expected, label=label, partitions=partitions, name=name)
    return model.joined(log)


def scoring_window(model: Model, given: Settings) -> Window | None:
    return window_of(given.updated({"time": model.settings.time}), model.columns)


def with_label(model: Model, log: Log, label: str | None = None) -> LabelledLog:
    """The log with the model's label, which it may hold in a column of another name."""
    if label is None:
        return model.labelled(log)
    column = column_named(model.columns, label)
    if column and column.role not in (Role.label, Role.target, Role.ignored):
        raise DeepcrossError(
            f'column "{label}" has the role {column.role} in the model, so it cannot be the '
            "label.\nGive --label the column of clicks."
        )
    return _relabelled(model.labelled(log), label)


def with_label_of(rows: LabelledLog, events: Events | None) -> Events | None:
    """The events, of which any that have the label's column of `rows` are read by that."""
    if events is None or rows.labels is not None:
        return events
    label = rows.target.column
    return [
        _relabelled(file, label) if names.is_among(label, file.log.columns) else file
        for file in events
    ]


def has_labels(rows: LabelledLog) -> bool:
    return rows.labels is not None or names.is_among(rows.target.column, rows.log.columns)


def _relabelled(rows: LabelledLog, name: str) -> LabelledLog:
    return replace(rows, target=rows.target.renamed(name))
