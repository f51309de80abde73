"""The columns of a new model: the log's and its side tables', each with its role."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deepcross._data import Column, Log, column_with_role, find_roles
from deepcross._dialect import Dialect
from deepcross._features.positions import Positions
from deepcross._settings import Role, Settings
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.number import NumberTarget, Scaling

if TYPE_CHECKING:
    from deepcross._tables.table import Table

logger = logging.getLogger("deepcross")


class Columns(NamedTuple):
    columns: list[Column]
    tables: list["Table"]


def find_columns(rows: LabelledLog, settings: Settings, dialect: Dialect) -> Columns:
    if not settings.join:
        return Columns(_find_roles(rows.log, rows, settings), tables=[])
    from deepcross._pipeline.joins import join_tables  # It imports Numba, which slows `inspect`.

    return Columns(
        *join_tables(rows, settings, dialect, lambda log: _find_roles(log, rows, settings))
    )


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
            scaling = Scaling.fit(rows.log.world.interleave(values(output)), place)
            targets[output] = replace(target, scaling=scaling)
    return replace(rows, target=targets[0], others=tuple(targets[1:]))


def find_positions(rows: LabelledLog, columns: list[Column]) -> Positions | None:
    if not (column := column_with_role(columns, Role.position)):
        return None
    batches = rows.log.batches([column], labelled=rows.labels is None)
    slots = (batch.categories(column) for batch in batches)
    return Positions.find(column, rows.log.world.interleave(slots), rows.log.name)
