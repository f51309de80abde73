"""Decide how each side table meets the log: its keys, its time and the names of its columns."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from deepcross._data import Log, names, open_log
from deepcross._data.log import missing_column
from deepcross._data.readers.partitions import period_of
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._joins import Join
from deepcross._tables.reading import time_form
from deepcross._tables.table import TableColumn, TableSpec

NUMBERING = re.compile(r" \(\d+\)$")  # Ends the name of a table if an earlier one has that name.

logger = logging.getLogger("deepcross")


class TableFile(NamedTuple):
    join: Join
    log: Log
    name: str  # Without its folder, which a model should not keep.


def open_tables(
    joins: Sequence[Join], dialect: Dialect, keys: Sequence[str], *, partitions: bool
) -> list[TableFile]:
    """Open each table. `keys` are the columns that it may share with the log.

    Daily snapshots may have their date only in their folders, so a time implies `partitions`.
    """
    files: list[TableFile] = []
    for number, join in enumerate(joins, 1):
        if join.was_frame:
            raise DeepcrossError(
                f"table {number} of these settings was a data frame, which they do not keep.\n"
                "Give the setting join again, with all its tables."
            )
        expected = [*(join.on.values() or keys), *filter(None, [join.valid_from])]
        log = open_log(
            join.table, dialect, expected=expected, partitions=bool(join.valid_from or partitions)
        )
        if not join.is_file:
            log.name = f"table {number}"
        parts = [part for part in PurePath(log.name).parts if not re.search(r"[*?]", part)]
        name = parts[-1] if parts else log.name
        is_taken = any(file.name == name for file in files)
        files.append(TableFile(join, log, f"{name} ({number})" if is_taken else name))
    return files


def find_specs(files: Sequence[TableFile], log: Log, *, label: str, time: str) -> list[TableSpec]:
    """`time` is the log's column that orders its rows, or ""."""
    time = column_of(log, time) if time else ""
    specs = [_find_spec(file, log, label, time) for file in files]
    form = time_form(log, time) if any(spec.time for spec in specs) else ""
    specs = [replace(spec, time_form=form) if spec.time else spec for spec in specs]
    return _with_distinct_names(specs, [*log.columns, label])


def column_of(log: Log, name: str) -> str:
    """The log's spelling of a column that it must have."""
    if (spelling := names.match([name], log.columns).get(name)) is None:
        raise missing_column(name, log.columns, log.name)
    return spelling


def _find_spec(file: TableFile, log: Log, label: str, time: str) -> TableSpec:
    join, table = file.join, file.log
    shared = names.match(log.columns, table.columns)
    valid_from = column_of(table, join.valid_from) if join.valid_from else shared.get(time, "")
    valid_from = valid_from or _snapshot_date(table, shared.values())
    if valid_from and not time:
        raise DeepcrossError(
            f'{table.name} has versions from "{valid_from}", so each row of the log needs a time.\n'
            "Name its column with --time."
        )
    keys = {column_of(log, key): column_of(table, own) for key, own in join.on.items()} or {
        key: own
        for key, own in shared.items()
        if key != time and own != valid_from and not names.is_among(key, [label])
    }
    if not keys:
        raise DeepcrossError(
            f"{table.name} shares no key column with {log.name}. It was read with the columns "
            f"{', '.join(table.columns):.200}.\nGive the key one name in both, or set "
            'join = [{table = TABLE, on = {LOG_KEY = "TABLE_KEY"}}]'
        )
    others = [name for name in table.columns if name not in (*keys.values(), valid_from)]
    if not others:
        raise DeepcrossError(
            f"{table.name} adds nothing: {log.name} already has all its columns.\n"
            'Leave it out, or name its keys with "on" in the setting join.'
        )
    return TableSpec(
        name=file.name,
        keys=keys,
        columns=tuple(TableColumn(name, source=name) for name in others),
        valid_from=valid_from,
        time=time if valid_from else "",
    )


def _snapshot_date(table: Log, shared: Iterable[str]) -> str:
    """A shared column that dates the table's folders. As a key, it would match no later day."""
    folders = table.parts[0].partition if table.parts else {}
    return next((n for n in shared if n in folders and period_of({n: folders[n]})), "")


def _with_distinct_names(specs: Sequence[TableSpec], log_columns: list[str]) -> list[TableSpec]:
    """A column whose name the log or another table has too gets its table's name in front."""
    all_names = [*log_columns, *(name for spec in specs for name in spec.names)]
    taken = Counter(map(names.fold, all_names))

    def renamed(spec: TableSpec, column: TableColumn) -> TableColumn:
        if taken[names.fold(column.name)] == 1:
            return column
        # A table that is joined a second time is told apart by its key.
        stem = next(iter(spec.keys)) if NUMBERING.search(spec.name) else spec.name.partition(".")[0]
        prefix, name = re.sub(r"\W+", "_", stem), column.name
        while names.fold(name) in taken:
            name = f"{prefix}_{name}"
        taken[names.fold(name)] = 1
        logger.warning(
            f'{spec.name}: another column is also named "{column.name}", so this one is "{name}"'
        )
        return replace(column, name=name)

    return [replace(s, columns=tuple(renamed(s, column) for column in s.columns)) for s in specs]
