"""Open the rows that a trained model is to score, measure or explain."""

from collections.abc import Sequence
from dataclasses import replace

from deepcross._data import Log, column_named, log_columns, names, open_log
from deepcross._data.readers.paths import digest, list_files
from deepcross._dataset.events import Events
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._targets.labelled import LabelledLog


def open_for(model: Model, data: Sequence[str], dialect: Dialect) -> Log:
    """Open a log for a model to score. It may lack the label."""
    expected = log_columns(model.columns)
    return model.joined(open_log(data, dialect, expected=expected, label=model.target.column))


def with_label(model: Model, log: Log, label: str | None = None) -> LabelledLog:
    """The log with the model's label, which it may hold in a column of another name."""
    if label is None:
        return LabelledLog(log, model.target)
    column = column_named(model.columns, label)
    if column and column.role not in (Role.label, Role.ignored):
        raise DeepcrossError(
            f'column "{label}" has the role {column.role} in the model, so it cannot be the '
            "label.\nGive --label the column of clicks."
        )
    return _relabelled(LabelledLog(log, model.target), label)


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


def rows_to_explain(model: Model, rows: LabelledLog) -> Log | LabelledLog:
    """The rows with any labels. A total is no single click or non-click, so it gets none."""
    are_totals = model.column_in(rows.log, Role.impressions)
    return rows if has_labels(rows) and not are_totals else rows.log


def training_files(
    models: Sequence[Model], data: Sequence[str], dialect: Dialect
) -> dict[str, str]:
    """The names of the files in `data` that one of the models was trained on, by digest."""
    known = {file_digest for model in models for file_digest in model.metadata.file_digests}
    files = {}
    for path in list_files(data):
        if (file_digest := digest(path)) in known:
            try:
                open_for(models[0], [str(path)], dialect)
            except DeepcrossError:
                continue  # It has no rows. The empty parts of a daily job are alike every day.
            files[file_digest] = str(path)
    return files


def _relabelled(rows: LabelledLog, name: str) -> LabelledLog:
    return replace(rows, target=replace(rows.target, label=replace(rows.target.label, name=name)))
