"""From arguments to settings, logs and jobs."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from deepcross._cli.output import roles_table
from deepcross._data import Column, Dialect, Label, Log, find_roles, names, open_log
from deepcross._errors import DeepcrossError
from deepcross._settings import Settings

if TYPE_CHECKING:
    from deepcross._model.model import Model
    from deepcross._pipeline import Job

logger = logging.getLogger("deepcross")


def read_dialect(delimiter: str | None, header: bool | None, encoding: str | None) -> Dialect:
    return Dialect(delimiter, header, encoding or Dialect.encoding)


def open_labelled(
    data: Sequence[str], label: Label, settings: Settings, dialect: Dialect
) -> tuple[Log, list[Column]]:
    """A log to learn from, and the role of each of its columns."""
    log = open_log(
        data, dialect, expected=[label.name, *(named.column for named in settings.named_roles())]
    )
    return log, find_roles(log, label, settings.named_roles())


def open_job(
    data: Sequence[str],
    valid: Sequence[str] | None,
    label_column: str,
    settings: Settings,
    dialect: Dialect,
) -> Job:
    """What `train` and `tune` learn from. The roles are shown, while they can still be changed."""
    label = Label(label_column, settings.positive)
    log, columns = open_labelled(data, label, settings, dialect)
    logger.info(roles_table(columns))
    return _job(label, columns, log, valid, dialect)


def open_update(
    data: Sequence[Path],
    valid: Sequence[str] | None,
    label_column: str | None,
    older: Model,
    columns: list[Column],
    settings: Settings,
    dialect: Dialect,
) -> Job:
    """New rows for an older model, whose columns keep their roles."""
    label = Label(older.label.name, settings.positive or older.label.positive)
    known = [column.name for column in columns]
    if label_column and not names.match([label_column], [label.name]):
        raise DeepcrossError(
            f'the label of the model to go on from is "{label.name}", not "{label_column}".\n'
            "Give the column that name, or train a new model."
        )
    log = open_log(data, dialect, expected=known, label=label.name)
    if unused := [name for name in log.columns if name not in known]:
        logger.warning(f"an update adds no columns, so these are left out: {', '.join(unused)}")
    return dataclasses.replace(_job(label, columns, log, valid, dialect), older=older)


def _job(
    label: Label, columns: list[Column], log: Log, valid: Sequence[str] | None, dialect: Dialect
) -> Job:
    from deepcross._dataset.labelled import LabelledLog
    from deepcross._pipeline import Job

    held_out = None
    if valid:
        valid_log = open_log(valid, dialect, expected=log.columns, label=label.name)
        held_out = LabelledLog.by_column(valid_log, label)
        # A missing column is better found now than after a pass over the training rows.
        next(held_out.batches([c.name for c in columns if c.is_feature]), None)
    return Job(label, columns, LabelledLog.by_column(log, label), held_out)


def open_for(model: Model, data: Sequence[str], dialect: Dialect) -> Log:
    """A log for a model to score."""
    expected = [column.name for column in model.columns]
    return open_log(data, dialect, expected=expected, label=model.label.name)
