"""A side table in memory, and the row of it that belongs to each row of a log."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch
from deepcross._data.batch import LogState
from deepcross._data.readers.reader import Chunk
from deepcross._features.keys import KeyIndex, combined_keys, text_keys
from deepcross._settings import Role

NO_MATCH = 0  # The first row of every table. All its cells are missing.


class TableColumn(msgspec.Struct, frozen=True):
    name: str  # In the model. It differs from `source` if another column had that name.
    source: str  # In the table's file.
    role: Role = Role.ignored  # Until the roles are found, and the cells are then as read.
    form: str = ""


class TableSpec(msgspec.Struct, frozen=True, kw_only=True):
    """How a table meets the log. These names are part of the stored format."""

    name: str  # Of its file, for messages.
    keys: dict[str, str]  # The table's name for each key column of the log.
    columns: tuple[TableColumn, ...]
    left_out: tuple[str, ...] = ()  # Its columns that the model neither reads nor keeps.
    valid_from: str = ""  # The table's column of the time from which each row holds.
    time: str = ""  # With `valid_from`, the log's column of times.
    time_form: str = ""
    match_share: float = 1.0  # Of the training rows.

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def log_columns(self) -> list[str]:
        """The columns of the log that choose a row."""
        return [*self.keys, self.time] if self.time else list(self.keys)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Table:
    """The rows of one key are neighbours, and in order of time. The first row is `NO_MATCH`."""

    spec: TableSpec
    keys: list[pa.StringArray]  # As canonical text.
    times: np.ndarray  # From which each row holds, in `to_milliseconds`. -inf is always.
    cells: dict[str, pa.Array]  # By the model's names.
    locate: Callable[[int], str] = str  # A row's place in its file, while its cells are unchecked.
    decimal_commas: bool = False

    def __len__(self) -> int:
        return len(self.times) - 1

    @functools.cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(row_hashes(self.keys)[1:])

    @functools.cached_property
    def key_ids(self) -> np.ndarray:
        """Each row's number among the distinct keys, from 1. It never falls."""
        return self._index.find(row_hashes(self.keys)).astype(np.int64)

    @functools.cached_property
    def _distinct_times(self) -> np.ndarray:
        return np.unique(self.times)

    @functools.cached_property
    def _versions(self) -> np.ndarray:
        return self._sort_keys(self.key_ids, self.times)

    def _sort_keys(self, key_ids: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Integers that order pairs of a key and a time. NaN comes after every time."""
        ranks = np.searchsorted(self._distinct_times, times, side="right")
        return np.asarray(key_ids * (len(self._distinct_times) + 1) + ranks)

    def rows(self, keys: Sequence[np.ndarray], seconds: np.ndarray | None) -> np.ndarray:
        """The row for each hashed key, as it held at that time. A missing time gets the latest."""
        key_ids = self._index.find(combined_keys(keys)).astype(np.int64)
        if seconds is None:
            return key_ids
        wanted = self._sort_keys(key_ids, to_milliseconds(seconds))
        rows = np.searchsorted(self._versions, wanted, side="right") - 1
        return np.where(self.key_ids[rows] == key_ids, rows, NO_MATCH)

    def rows_for(self, batch: Batch) -> np.ndarray:
        """The row that belongs to each row of a log's batch."""
        spec = self.spec
        keys = [text_keys(batch.categories(column)) for column in spec.keys]
        return self.rows(
            keys, batch.times(spec.time, spec.time_form).instant if spec.time else None
        )

    def batch(self, names: Sequence[str], rows: np.ndarray) -> Batch:
        """Some rows of some columns."""
        arrays = [self.cells[name] for name in names]
        whole = Chunk(len(self.times), arrays, self.locate, decimal_commas=self.decimal_commas)
        return Batch(self.spec.name, names, whole.take(rows), LogState())

    def select(self, names: Collection[str]) -> Self:
        """The table with only those of its columns."""
        columns = tuple(column for column in self.spec.columns if column.name in names)
        cells = {column.name: self.cells[column.name] for column in columns}
        return replace(self, spec=msgspec.structs.replace(self.spec, columns=columns), cells=cells)


def tables_with(tables: Sequence[Table], columns: Collection[str]) -> list[Table]:
    """The tables that hold any of the columns, with those alone."""
    return [table.select(columns) for table in tables if not set(table.cells).isdisjoint(columns)]


def row_hashes(keys: Sequence[pa.StringArray]) -> np.ndarray:
    """One hash for each row of some key columns."""
    return combined_keys([text_keys(column) for column in keys])


def to_milliseconds(seconds: np.ndarray) -> np.ndarray:
    """Whole milliseconds, so that one time compares equal in any spelling."""
    return np.asarray(np.round(seconds * 1000))
