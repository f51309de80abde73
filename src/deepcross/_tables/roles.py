"""The roles of the columns that a join has a say in: its keys, and the tables' own."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from deepcross._data import Column, names
from deepcross._data.values.categories import to_text
from deepcross._errors import DeepcrossError
from deepcross._settings import Role, Settings
from deepcross._tables.table import Table, TableSpec

MIN_EARLIER_VERSIONS = 3
_KEY_ROLES = (Role.categorical, Role.group, Role.ignored)


def with_joins(
    columns: Sequence[Column], specs: Sequence[TableSpec], settings: Settings
) -> list[Column]:
    """Each table's columns name it, and each key is a category, unless it is no feature."""
    by_name = {column.name: column for column in columns}
    roles = settings.named_roles()
    flags = {
        name: role.setting
        for role in roles
        for name in names.match([role.column], by_name).values()
    }
    for spec in specs:
        for key in spec.keys:
            if by_name[key].role in _KEY_ROLES:
                continue
            if key in flags or by_name[key].role is Role.label:
                raise DeepcrossError(
                    f'column "{key}" is {by_name[key].reason}, and is a key of {spec.name}, which '
                    'makes it a category.\nGive it one role, or name other keys with "on".'
                )
            by_name[key] = Column(key, Role.categorical, f"a key of {spec.name}")
        for name in spec.names:
            column = by_name[name]
            if flags.get(name) == "time" or not (column.is_feature or column.role is Role.ignored):
                raise DeepcrossError(
                    f'column "{name}" is in {spec.name}, and the {column.role} must come from the '
                    "log itself.\nAdd the column to the log."
                )
            by_name[name] = dataclasses.replace(column, table=spec.name)
    return list(by_name.values())


def end_columns(table: Table) -> list[str]:
    """The columns of a table of versions that tell if a later one came, such as `valid_to`.

    Such a column has one value in every key's last version, and in no earlier one.
    """
    is_last = np.append(np.diff(table.key_ids) > 0, True)[1:]
    if np.count_nonzero(~is_last) < MIN_EARLIER_VERSIONS:
        return []
    found = []
    for name, cells in table.cells.items():
        if not pa.types.is_nested(cells.type):
            codes = to_text(cells[1:]).fill_null("").dictionary_encode().indices.to_numpy()
            is_open = codes == np.bincount(codes[is_last]).argmax()
            if is_open[is_last].mean() > 0.8 and is_open[~is_last].mean() < 0.02:
                found.append(name)
    return found


def with_roles(
    spec: TableSpec, columns: Sequence[Column], for_history: Collection[str]
) -> TableSpec:
    """The table with only the columns that the model reads, each with its role."""
    by_name = {column.name: column for column in columns}
    kept = []
    for own in spec.columns:
        column = by_name[own.name]
        if column.is_feature:
            kept.append(replace(own, role=column.role, form=column.form))
        elif names.is_among(own.name, for_history):
            kept.append(replace(own, role=Role.categorical))
    left_out = [name for name in spec.names if all(own.name != name for own in kept)]
    return replace(spec, columns=tuple(kept), left_out=tuple(left_out))
