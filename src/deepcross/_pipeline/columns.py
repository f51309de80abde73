"""The columns of a new model: the log's and its side tables', each with its role."""

import logging
from typing import NamedTuple

from msgspec.structs import replace

from deepcross._data import Column, Log, find_roles, names
from deepcross._dialect import Dialect
from deepcross._joins import parse_joins
from deepcross._settings import Role, Settings
from deepcross._tables.joined import joined
from deepcross._tables.matches import count_matches
from deepcross._tables.reading import read_table, read_with_roles
from deepcross._tables.roles import end_columns, with_joins, with_roles
from deepcross._tables.specs import column_of, find_specs, open_tables
from deepcross._tables.table import Table
from deepcross._targets.labelled import LabelledLog

logger = logging.getLogger("deepcross")


class Columns(NamedTuple):
    columns: list[Column]
    tables: list[Table]


def find_columns(rows: LabelledLog, settings: Settings, dialect: Dialect) -> Columns:
    """Roles are found on the joined rows, so they are those that a join by hand would give."""
    files = open_tables(
        parse_joins(settings.join), dialect, rows.log.columns, partitions=settings.partitions
    )
    if files and rows.labels is None:
        column_of(rows.log, rows.target.column)  # It cannot come from a table.
    specs = find_specs(files, rows.log, label=rows.target.column, time=settings.time)
    tables = [read_table(file.log, spec) for file, spec in zip(files, specs, strict=True)]
    shares = check_matches(rows, tables)
    columns = with_joins(_find_roles(joined(rows.log, tables), rows, settings), specs, settings)
    named = [*settings.features, *(role.column for role in settings.named_roles())]
    leaks = [n for table in tables for n in end_columns(table) if not names.is_among(n, named)]
    columns = [_without_leak(c) if c.name in leaks else c for c in columns]
    history_columns = [named.column for named in settings.history_columns]
    tables.clear()  # The cells as they were read make room for the checked ones.
    for file, spec, share in zip(files, specs, shares, strict=True):
        spec = replace(with_roles(spec, columns, history_columns), match_share=share)
        tables.append(read_with_roles(file.log, spec))
    return Columns(columns, tables)


def _without_leak(column: Column) -> Column:
    return Column(column.name, Role.ignored, "tells if a later version came", table=column.table)


def check_matches(rows: LabelledLog, tables: list[Table]) -> list[float]:
    """Say what share of the rows each table matches, and return those shares."""
    matches = count_matches(rows.log, tables, labelled=rows.labels is None)
    for count in matches:
        count.check()
    return [count.share for count in matches]


def _find_roles(log: Log, rows: LabelledLog, settings: Settings) -> list[Column]:
    label = rows.target.label
    if rows.labels is None:
        return find_roles(log, label, settings)
    # The labels came apart from the rows. A column of the label's name would be a copy of them.
    if label.name in log.columns:
        logger.warning(f'leaving out X\'s column "{label.name}", since y has the same name')
        settings = settings.updated({"ignore": [*settings.ignore, label.name]})
    columns = find_roles(log, None, settings)
    others = [column for column in columns if column.name != label.name]
    return [Column(label.name, Role.label, "given as y"), *others]
