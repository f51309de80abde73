"""Read a side table into memory, and check its keys."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data import Batch, Log
from deepcross._data.schema.sample import take_samples
from deepcross._data.schema.time_forms import detect_forms
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR, join_lists, to_text
from deepcross._data.values.cells import quote
from deepcross._data.values.times import COUNT, ISO
from deepcross._errors import DeepcrossError
from deepcross._features.keys import KeyIndex
from deepcross._settings import Role
from deepcross._tables.cells import read_cells
from deepcross._tables.table import Table, TableColumn, TableSpec, row_hashes, to_milliseconds

MAX_COLUMN_BYTES = 2**31 - 1  # What one Arrow array of text can hold.

logger = logging.getLogger("deepcross")


def read_table(file: Log, spec: TableSpec) -> Table:
    """The table in a file. A column that has no role yet keeps its cells as they were read."""
    form = time_form(file, spec.valid_from) if spec.valid_from else ""
    key_names = list(spec.keys.values())
    wanted = [*key_names, *filter(None, [spec.valid_from]), *(c.source for c in spec.columns)]
    keys: list[list[pa.Array]] = [[] for _ in key_names]
    pieces: dict[TableColumn, list[pa.Array]] = {column: [] for column in spec.columns}
    sizes = dict.fromkeys(wanted, 0)
    times, places, decimal_commas = [], _Places(file.name), False
    for batch in file.batches(wanted, labelled=True):  # A row of only delimiters is padding.
        for name, own in zip(key_names, keys, strict=True):
            own.append(batch.categories(name))
            sizes[name] += own[-1].nbytes
        for column, own in pieces.items():
            is_raw = column.role is Role.ignored
            own.append(_raw(batch, column) if is_raw else read_cells(batch, column.source, column))
            sizes[column.source] += own[-1].nbytes
        _check_sizes(file, sizes)
        seconds = (
            batch.times(spec.valid_from, form).instant if form else np.full(len(batch), np.nan)
        )
        times.append(np.where(np.isnan(seconds), -np.inf, to_milliseconds(seconds)))
        places.add(batch)
        decimal_commas |= batch.decimal_commas
    if not times:
        raise DeepcrossError(f"{file.name} has only empty rows.\nGive a table with rows of data.")
    whole_keys, whole_times = list(map(pa.concat_arrays, keys)), np.concatenate(times)
    order = _checked_order(file, spec, whole_keys, whole_times, places)
    rows = pa.concat_arrays([pa.nulls(1, pa.int64()), pa.array(order)])
    return Table(
        spec=spec,
        keys=[column.take(rows) for column in whole_keys],
        times=np.append(-np.inf, whole_times[order]),
        cells={c.name: _concatenated(pieces.pop(c)).take(rows) for c in spec.columns},
        locate=lambda row: places.locate(int(order[row - 1])),
        decimal_commas=decimal_commas,
    )


def read_with_roles(file: Log, spec: TableSpec) -> Table:
    """The table with every cell checked, which then no longer needs to know its file."""
    return replace(read_table(file, spec), locate=str, decimal_commas=False)


def time_form(log: Log, column: str) -> str:
    """How a column writes its times. If that is unclear, reading them as ISO will say why."""
    sample = take_samples(log, [column], labelled=True)[column]
    forms = detect_forms(column, sample.count_values().text, is_known_time=True)
    if forms == [COUNT]:
        raise DeepcrossError(
            f'{log.name}, column "{column}": to choose the version of a table\'s row, this must '
            f"hold dates or timestamps.\nWrite them as {ISO}, with or without a time of day."
        )
    return forms[0] if len(forms) == 1 else ISO


class _Places:
    """Where each row of a table is in its files."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._starts = [0]
        self._batches: list[tuple[str, Callable[[int], str]]] = []

    def add(self, batch: Batch) -> None:
        self._starts.append(self._starts[-1] + len(batch))
        self._batches.append((batch.source, batch.locate))

    def locate(self, row: int) -> str:
        number = bisect_right(self._starts, row) - 1
        source, locate = self._batches[number]
        place = locate(row - self._starts[number])
        return place if source == self._name else f"{place} of {source}"


def _raw(batch: Batch, column: TableColumn) -> pa.Array:
    array = batch.raw(column.source)
    is_view = pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type)
    return to_text(array) if is_view else array  # Arrow cannot take rows of views.


def _concatenated(arrays: Sequence[pa.Array]) -> pa.Array:
    """One array. If files gave the column different types, it has the text of a CSV file."""
    if len({array.type for array in arrays}) == 1:
        return pa.concat_arrays(arrays)
    plain = map(cells.unwrap, arrays)
    return pa.concat_arrays(
        [join_lists(a, LIST_SEPARATOR) if cells.is_list(a.type) else to_text(a) for a in plain]
    )


def _check_sizes(file: Log, sizes: dict[str, int]) -> None:
    for name, size in sizes.items():
        if size > MAX_COLUMN_BYTES:
            raise DeepcrossError(
                f'{file.name}, column "{name}" passes the limit of 2 GiB for a column of a side '
                "table.\nKeep only the rows that can still be shown, or leave the column out of "
                "the file."
            )


def _checked_order(
    file: Log, spec: TableSpec, keys: list[pa.Array], times: np.ndarray, places: _Places
) -> np.ndarray:
    """The rows that have a key, by key and then by time. Two that tie are an error."""
    rows = np.flatnonzero(np.all([pc.is_valid(column) for column in keys], axis=0))
    if not len(rows):
        raise DeepcrossError(
            f'{file.name}: every row has an empty key.\nName other keys with "on".'
        )
    if (empty := len(times) - len(rows)) and any(c.role is not Role.ignored for c in spec.columns):
        logger.info(f"{file.name}: skipping {empty:,} of its rows, whose key is empty")
    key_ids = KeyIndex().add(row_hashes(keys)[rows])
    by_key = np.lexsort((times[rows], key_ids))
    order, key_ids = rows[by_key], key_ids[by_key]
    is_repeat = (key_ids[1:] == key_ids[:-1]) & (times[order[1:]] == times[order[:-1]])
    if not is_repeat.any():
        return order
    first, second = order[int(is_repeat.argmax()) :][:2].tolist()
    shown = " and ".join(
        f"{name} = {quote(column[first])}"
        for name, column in zip(spec.keys.values(), keys, strict=True)
    )
    remedy = (
        f', with the same "{spec.valid_from}".\nKeep one of them.'
        if spec.valid_from
        else ".\nKeep one row to a key. If the rows are versions, name the time from which each "
        'holds with "valid_from" in the setting join.'
    )
    raise DeepcrossError(
        f"{file.name} repeats the key {shown}, in {places.locate(first)} and "
        f"{places.locate(second)}{remedy}"
    )
