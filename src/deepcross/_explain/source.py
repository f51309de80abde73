"""Which output is explained, and which columns of true values are read for it."""

from dataclasses import replace

from deepcross._data import Log, names
from deepcross._errors import DeepcrossError, did_you_mean
from deepcross._model.model import Model
from deepcross._settings import Role
from deepcross._targets.labelled import LabelledLog


def output_index(model: Model, column: str | None) -> int:
    """The place of that column among the model's outputs. None stands for the first."""
    if column is None:
        return 0
    outputs = model.targets.columns
    if not (matched := names.match([str(column)], outputs)):
        raise DeepcrossError(
            f'the model does not predict a column "{column}", so --output cannot name it.\n'
            + did_you_mean(str(column), outputs)
        )
    return outputs.index(matched[str(column)])


def rows_to_explain(
    model: Model, rows: LabelledLog, output: int, *, has_first: bool
) -> Log | LabelledLog:
    """The rows with any true values of that output, which then is the last of their targets.

    The first output comes before it if the rows have that, since it helps to tell training rows.
    A total is no single click or non-click, so it gets no true value.
    """
    if model.column_in(rows.log, Role.impressions):
        return rows.log
    if output == 0:
        return replace(rows, others=()) if has_first else rows.log
    target = model.targets[output]
    if not names.is_among(target.column, rows.log.columns):
        return rows.log
    return replace(rows, others=(target,)) if has_first else LabelledLog(rows.log, target)


def check_y(model: Model, rows: LabelledLog, y: object, output: int) -> None:
    """Refuse a `y` that seems to be meant for a further output. It is always the first's."""
    first, *further = model.targets.columns
    if isinstance(y, str) and names.is_among(y, further):
        raise DeepcrossError(
            f'y is for the model\'s first output, "{first}", so it cannot be "{y}".\n'
            f'Leave y out, and give output="{y}".'
        )
    column = model.targets.columns[output]
    if output and rows.labels is not None and not names.is_among(column, rows.log.columns):
        raise DeepcrossError(
            f'y is for the model\'s first output, "{first}", and X has no column "{column}".\n'
            "Put its true values in X under that name, or leave y out to explain without them."
        )
