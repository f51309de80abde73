"""Prepare a training job: skip known files, open the rows, and settle roles and settings."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from deepcross._data import Column, column_with_role, names
from deepcross._data.schema.describe import roles_table
from deepcross._errors import DeepcrossError
from deepcross._features.positions import Positions
from deepcross._joins import parse_joins
from deepcross._model.model import Model
from deepcross._pipeline.columns import find_columns, find_positions, with_scalings
from deepcross._pipeline.inherit import inherit_columns, inherit_settings
from deepcross._pipeline.joins import check_matches
from deepcross._pipeline.sources import Schema, Source
from deepcross._settings import Role, Settings
from deepcross._tables.fresh import refreshed, replacements
from deepcross._tables.joined import joined
from deepcross._tables.table import Table
from deepcross._targets.labelled import LabelledLog

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to learn from, and how. Without `valid`, some training rows are held out."""

    settings: Settings
    columns: list[Column]
    tables: list[Table]  # `train` and `valid` are already joined to them.
    positions: Positions | None = None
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
    joins = parse_joins(settings.join)
    schema = None
    if init_model:
        joins = [join for join in joins if not join.was_frame]  # The model has those tables.
        given = settings.updated({"join": init_model.settings.join})
        settings = inherit_settings(init_model.settings, given, explicit_settings)
        schema = Schema(init_model.targets, inherit_columns(init_model.columns, settings))
    unseen = train.selected(settings, schema).without(known)
    if unseen is None:
        if joins:
            logger.warning("with no new rows the model keeps its tables. Give --join to export.")
        return None
    if init_model and schema:
        rows, columns = unseen.open(settings, schema), schema.columns
        _warn_of_new_columns(rows, columns)
        files = replacements(init_model.tables, joins, train.dialect)
        tables = refreshed(init_model.tables, files)
        check_matches(rows, [table for table in tables if table.cells])
        positions = init_model.encoder.positions
        joins = [
            replace(old, table=files[number].join.table) if number in files else old
            for number, old in enumerate(parse_joins(settings.join))
        ]
    else:
        rows = unseen.open(settings)
        columns, tables = find_columns(rows, settings, train.dialect)
        logger.info(roles_table(columns))  # Shown early, while the user can still change them.
        rows, positions = with_scalings(rows, columns), find_positions(rows, columns)
    settings = settings.updated({"join": [join.as_saved() for join in joins]})
    _suggest_time(columns, settings)
    impressions = _impressions_column(columns)

    valid_rows = None
    if valid:
        valid_rows = valid.open(settings, Schema(rows.targets, columns))
        valid_rows = replace(valid_rows, log=joined(valid_rows.log, tables))
        if impressions and names.match([impressions], valid_rows.log.columns):
            valid_rows = replace(valid_rows, impressions=impressions)
        # A missing column is better found now than after a pass over the training rows.
        next(valid_rows.batches([column.name for column in columns if column.is_feature]), None)
    return Job(
        settings=settings,
        columns=columns,
        tables=tables,
        positions=positions,
        train=replace(rows, log=joined(rows.log, tables), impressions=impressions),
        valid=valid_rows,
        init_model=init_model,
        file_digests=unseen.digests,
    )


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
    times = [column.name for column in columns if column.role is Role.time and not column.table]
    if times and not settings.time:
        logger.info(
            f'column "{times[0]}" holds times. If the model is to score later rows, give '
            "--time, so that it is validated on the latest."
        )
