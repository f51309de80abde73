"""The columns of a new model: the log's and its side tables', each with its role."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from deepcross._data import Column, Log, column_with_role, find_roles, names
from deepcross._dialect import Dialect
from deepcross._features.positions import Positions
from deepcross._joins import parse_joins
from deepcross._settings import Role, Settings
from deepcross._tables.joined import joined
from deepcross._tables.matches import count_matches
from deepcross._tables.reading import read_table, read_with_roles
from deepcross._tables.roles import end_columns, with_joins, with_roles
from deepcross._tables.specs import column_of, find_specs, open_tables
from deepcross._tables.table import Table
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.number import NumberTarget, Scaling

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
        spec = structs.replace(with_roles(spec, columns, history_columns), match_share=share)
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
    first = rows.target
    if rows.labels is None:
        if isinstance(first, LabelTarget):
            return find_roles(log, first.label, settings)
        return find_roles(log, None, settings, target=first.column)
    # The labels came apart from the rows. A column of the label's name would be a copy of them.
    if first.column in log.columns:
        logger.warning(f'leaving out X\'s column "{first.column}", since y has the same name')
        if first.column not in (*settings.label, *settings.target):
            settings = settings.updated({"ignore": [*settings.ignore, first.column]})
    others = [column for column in find_roles(log, None, settings) if column.name != first.column]
    role = Role.label if isinstance(first, LabelTarget) else Role.target
    return [Column(first.column, role, "given as y"), *others]


def with_scalings(rows: LabelledLog, columns: list[Column]) -> LabelledLog:
    """The rows, whose numbers to predict have each been summed up in a pass of their own."""
    weight = column_with_role(columns, Role.weight)

    def values(output: int) -> Iterator[np.ndarray]:
        for batch, _, _, outputs in rows.batches([weight] if weight else []):
            assert outputs is not None
            yield outputs[batch.weights(weight) > 0, output] if weight else outputs[:, output]

    targets = list(rows.targets)
    for output, target in enumerate(targets):
        if isinstance(target, NumberTarget):
            place = f'{rows.log.name}, column "{target.column}"'
            targets[output] = replace(target, scaling=Scaling.fit(values(output), place))
    return replace(rows, target=targets[0], others=tuple(targets[1:]))


def find_positions(rows: LabelledLog, columns: list[Column]) -> Positions | None:
    if not (column := column_with_role(columns, Role.position)):
        return None
    batches = rows.log.batches([column], labelled=rows.labels is None)
    return Positions.find(column, batches, rows.log.name)
