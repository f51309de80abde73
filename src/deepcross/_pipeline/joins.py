"""Join side tables to the rows of a job."""

from collections.abc import Callable

from msgspec import structs

from deepcross._data import Column, Log, names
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


def join_tables(
    rows: LabelledLog,
    settings: Settings,
    dialect: Dialect,
    find_roles: Callable[[Log], list[Column]],
) -> tuple[list[Column], list[Table]]:
    """Roles are found on the joined rows, so they are those that a join by hand would give."""
    files = open_tables(
        parse_joins(settings.join), dialect, rows.log.columns, partitions=settings.partitions
    )
    if rows.labels is None:
        column_of(rows.log, rows.target.column)  # It cannot come from a table.
    specs = find_specs(files, rows.log, label=rows.target.column, time=settings.time)
    tables = [read_table(file.log, spec) for file, spec in zip(files, specs, strict=True)]
    shares = check_matches(rows, tables)
    columns = with_joins(find_roles(joined(rows.log, tables)), specs, settings)
    named = [*settings.features, *(role.column for role in settings.named_roles())]
    leaks = [n for table in tables for n in end_columns(table) if not names.is_among(n, named)]
    columns = [_without_leak(c) if c.name in leaks else c for c in columns]
    history_columns = [named.column for named in settings.history_columns]
    tables.clear()  # The cells as they were read make room for the checked ones.
    for file, spec, share in zip(files, specs, shares, strict=True):
        spec = structs.replace(with_roles(spec, columns, history_columns), match_share=share)
        tables.append(read_with_roles(file.log, spec))
    return columns, tables


def _without_leak(column: Column) -> Column:
    return Column(column.name, Role.ignored, "tells if a later version came", table=column.table)


def check_matches(rows: LabelledLog, tables: list[Table]) -> list[float]:
    """Say what share of the rows each table matches, and return those shares."""
    matches = count_matches(rows.log, tables, labelled=rows.labels is None)
    for count in matches:
        count.check()
    return [count.share for count in matches]
