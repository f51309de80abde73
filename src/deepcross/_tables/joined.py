"""A log with the columns of side tables beside its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data import Batch, Log, names
from deepcross._data.batch import Converted
from deepcross._data.limits import batch_rows
from deepcross._data.values.times import Times
from deepcross._errors import DeepcrossError
from deepcross._tables.cells import read_cells
from deepcross._tables.table import Table


class JoinedBatch(Batch):
    """Each joined column is read through a batch of its own, whose errors name its table."""

    def __init__(self, unjoined: Batch, joined: Mapping[str, Batch]) -> None:
        vars(self).update(vars(unjoined))
        self._unjoined = unjoined
        self._joined = joined

    @property
    def unjoined(self) -> Batch:
        return self._unjoined

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self._unjoined.columns, *self._joined]))

    def take(self, rows: np.ndarray) -> Batch:
        joined = {name: batch.take(rows) for name, batch in self._joined.items()}
        return JoinedBatch(self._unjoined.take(rows), joined)

    def raw(self, name: str) -> pa.Array:
        return self._holder(name).raw(name)

    def convert(self, name: str, conversion: Callable[[pa.Array], Converted]) -> Converted:
        return self._holder(name).convert(name, conversion)

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self._holder(name).numbers(name)

    def numbers_or_missing(self, name: str) -> NDArray[np.float64]:
        return self._holder(name).numbers_or_missing(name)

    def times(self, name: str, form: str) -> Times:
        return self._holder(name).times(name, form)

    def warn_once(self, name: str, message: str) -> None:
        self._holder(name).warn_once(name, message)

    def _holder(self, name: str) -> Batch:
        if name not in self._joined and name not in self._unjoined.columns:
            name = names.match([name], self.columns)[name]
        return self._joined.get(name, self._unjoined)


def join(batch: Batch, tables: Sequence[Table], columns: Sequence[str]) -> Batch:
    """The batch with those of the `columns` that are in the tables.

    If it has such a column itself, its own cells win, and the table fills the empty ones.
    """
    batch = batch.unjoined
    own_columns = names.match(columns, batch.columns)
    joined = {}
    for table in tables:
        wanted = [column for column in table.spec.columns if column.name in columns]
        rows = table.rows_for(batch) if wanted else np.empty(0)
        for column in wanted:
            name = column.name
            joined[name] = table.batch([name], rows)
            if name in own_columns:
                own = read_cells(batch, own_columns[name], column)
                joined[name] = batch.with_only(name, pc.coalesce(own, joined[name].raw(name)))
    return JoinedBatch(batch, joined) if joined else batch


def columns_to_read(
    tables: Sequence[Table], columns: Sequence[str], present: Sequence[str] = ()
) -> list[str]:
    """What to read of a log that has the columns `present`, so that `join` can give `columns`."""
    used = [table for table in tables if not set(table.cells).isdisjoint(columns)]
    joined = [name for table in used for name in table.cells]
    absent = set(joined) - names.match(joined, present).keys()
    keys = [name for table in used for name in table.spec.log_columns]
    return list(dict.fromkeys([*(name for name in columns if name not in absent), *keys]))


class JoinedLog(Log):
    def __init__(self, log: Log, tables: Sequence[Table]) -> None:
        vars(self).update(vars(log.unjoined))
        self._unjoined = log.unjoined
        self.tables = tables
        self._cells = {name: cells for table in tables for name, cells in table.cells.items()}
        own = names.match(self._cells, self._unjoined.columns).values()
        self.columns = [*(name for name in self._unjoined.columns if name not in own), *self._cells]

    @property
    def unjoined(self) -> Log:
        return self._unjoined

    def source_of(self, column: str) -> str:
        return next((t.spec.name for t in self.tables if column in t.cells), self.name)

    def batches(self, columns: Sequence[str], *, labelled: bool = False) -> Iterator[Batch]:
        spellings = names.match(columns, self.columns)
        for table in self.tables:
            for name in names.match(set(columns) - spellings.keys(), table.spec.left_out):
                raise DeepcrossError(
                    f'the model does not read the column "{name}" of {table.spec.name}, and so '
                    f"did not keep it.\nAdd the column to {self.name}."
                )
        columns = [
            spellings[name] if spellings.get(name) in self._cells else name for name in columns
        ]
        joined = [self._cells[name] for name in columns if name in self._cells]
        step = batch_rows(cells.nbytes / len(cells) for cells in joined)
        to_read = columns_to_read(self.tables, columns, self._unjoined.columns)
        for batch in self._unjoined.batches(to_read, labelled=labelled):
            for rows in np.split(np.arange(len(batch)), range(step, len(batch), step)):
                part = batch if len(rows) == len(batch) else batch.take(rows)
                yield join(part, self.tables, columns)


def joined(log: Log, tables: Sequence[Table]) -> Log:
    """The log with these tables, in place of any that it had."""
    return JoinedLog(log, tables) if tables else log.unjoined
