"""Prepare a training job: skip known files, open the rows, and settle roles and settings."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from deepcross._data import Column, column_with_role, find_roles, names
from deepcross._data.schema.describe import roles_table
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._pipeline.inherit import inherit_columns, inherit_settings
from deepcross._pipeline.sources import Schema, Source
from deepcross._settings import Role, Settings
from deepcross._targets.labelled import LabelledLog

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to learn from, and how. Without `valid`, some training rows are held out."""

    settings: Settings
    columns: list[Column]
    train: LabelledLog
    valid: LabelledLog | None
    init_model: Model | None  # The model that an update starts from.
    file_digests: tuple[str, ...]  # Of the training files.


def prepare(
    train: Source,
    valid: Source | None,
    settings: Settings,
    *,
    init_model: Model | None = None,
    explicit_settings: Collection[str] = (),
) -> Job | None:
    """The job, or None if `init_model` has already been trained on every file.

    An update takes its settings from `init_model`, except those that differ from their defaults or
    are named in `explicit_settings`.
    """
    known = init_model.metadata.file_digests if init_model and not settings.allow_seen else ()
    unseen = train.without(known)
    if unseen is None:
        return None
    if init_model:
        settings = inherit_settings(init_model.settings, settings, explicit_settings)
        columns = inherit_columns(init_model.columns, settings)
        rows = unseen.open(settings, Schema(init_model.target, columns))
        _warn_of_new_columns(rows, columns)
    else:
        rows = unseen.open(settings)
        columns = _find_columns(rows, settings)
        logger.info(roles_table(columns))  # Shown early, while the user can still change them.
    _suggest_time(columns, settings)
    impressions = _impressions_column(columns)

    valid_rows = None
    if valid:
        valid_rows = valid.open(settings, Schema(rows.target, columns))
        if impressions and names.match([impressions], valid_rows.log.columns):
            valid_rows = replace(valid_rows, impressions=impressions)
        # A missing column is better found now than after a pass over the training rows.
        next(valid_rows.batches([column.name for column in columns if column.is_feature]), None)
    return Job(
        settings=settings,
        columns=columns,
        train=replace(rows, impressions=impressions),
        valid=valid_rows,
        init_model=init_model,
        file_digests=unseen.digests,
    )


def _find_columns(rows: LabelledLog, settings: Settings) -> list[Column]:
    label = rows.target.label
    if rows.labels is None:
        return find_roles(rows.log, label, settings)
    # The labels came apart from the rows. A column of the label's name would be a copy of them.
    if label.name in rows.log.columns:
        logger.warning(f'leaving out X\'s column "{label.name}", since y has the same name')
        settings = settings.updated({"ignore": [*settings.ignore, label.name]})
    columns = find_roles(rows.log, None, settings)
    others = [column for column in columns if column.name != label.name]
    return [Column(label.name, Role.label, "given as y"), *others]


def _impressions_column(columns: list[Column]) -> str:
    impressions = column_with_role(columns, Role.impressions)
    if impressions and column_with_role(columns, Role.weight):
        raise DeepcrossError(
            "a total already weighs as its impressions do.\n"
            "Give --impressions or --weight, not both."
        )
    return impressions


def _warn_of_new_columns(rows: LabelledLog, columns: list[Column]) -> None:
    known = {column.name for column in columns}
    if new := [name for name in rows.log.columns if name not in known]:
        logger.warning(f"an update adds no columns, so these are left out: {', '.join(new)}")


def _suggest_time(columns: list[Column], settings: Settings) -> None:
    times = [column.name for column in columns if column.role is Role.time]
    if times and not settings.time:
        logger.info(
            f'column "{times[0]}" holds times. If the model is to score later rows, give '
            "--time, so that it is validated on the latest."
        )
