"""Reading pandas, Polars, Arrow and NumPy data, without importing pandas or Polars."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from deepcross._data import names
from deepcross._data.limits import batch_rows
from deepcross._data.readers.reader import Chunk
from deepcross._data.values.objects import from_objects
from deepcross._errors import DeepcrossError


class Frame:
    """A table in memory. Only the columns that are asked for are converted, a batch at a time."""

    def __init__(self, frame: Any) -> None:
        self.name: str = "the data frame"
        self.columns: list[str]
        self._series: list[Any]
        if isinstance(frame, Frame):
            self.name, self.columns, self._series = frame.name, frame.columns, frame._series
        elif isinstance(frame, np.ndarray) and frame.ndim == 2:
            self.name = "the array"
            self.columns = names.numbered(frame.shape[1])
            if isinstance(frame, np.matrix):  # Its columns would stay two-dimensional.
                frame = np.asarray(frame)
            self._series = list(frame.T)
        elif hasattr(frame, "iloc") and frame.ndim == 2:  # pandas
            self.columns = names.tidy(frame.columns)
            self._series = [
                series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
                for _, series in frame.items()
            ]
        else:
            frame = _to_table(frame)
            self.columns = names.tidy(frame.column_names)
            self._series = frame.columns
        self._rows = len(frame)
        self.is_empty = self._rows == 0

    def __len__(self) -> int:
        return self._rows

    def with_column(self, name: str, values: np.ndarray) -> Self:
        """A frame with one more column. The others are not copied."""
        extended = copy.copy(self)
        extended.columns, extended._series = [*self.columns, name], [*self._series, values]
        return extended

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        series = dict(zip(self.columns, self._series, strict=True))
        step = batch_rows(_cell_bytes(series[name]) for name in columns)
        for start in range(0, self._rows, step):
            stop = min(start + step, self._rows)
            arrays = [_to_arrow(series[name][start:stop]) for name in columns]
            yield Chunk(rows=stop - start, arrays=arrays, locate=functools.partial(_locate, start))


def _to_table(frame: Any) -> pa.Table:
    """Convert a Polars or other Arrow-compatible table to an Arrow table, or raise."""
    if hasattr(frame, "to_arrow") and hasattr(frame, "columns"):
        if type(frame).__module__.startswith("polars"):
            frame = _with_int128_as_text(frame)
        frame = frame.to_arrow()  # Through `pa.table`, Polars would export string views.
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        return frame if isinstance(frame, pa.Table) else pa.table(frame)
    shape = f" of shape {frame.shape}" if isinstance(frame, np.ndarray) else ""
    raise DeepcrossError(
        f"cannot read data from a {type(frame).__name__}{shape}.\n"
        "Pass a path, a list of paths, a pandas, Polars or Arrow table, or a 2-D NumPy array."
    )


def _with_int128_as_text(frame: Any) -> Any:
    """A Polars frame with its 128-bit integers as text, since Arrow has no such type."""
    types = {name: str(dtype) for name, dtype in frame.schema.items() if "Int128" in str(dtype)}
    lists = ("List", "Array")
    return frame.cast(
        {n: list[str] if kind.startswith(lists) else str for n, kind in types.items()}
    )


def _cell_bytes(values: Any) -> float:
    """The mean size of a column's cells, in about a hundred rows that are spread over it."""
    if isinstance(values, pa.ChunkedArray):
        return float(values.nbytes / len(values))
    sample = _to_arrow(values[:: max(1, len(values) // 100)])
    return float(sample.nbytes / len(sample))


def _to_arrow(values: Any) -> pa.Array:
    """Convert a slice of a NumPy, pandas or Arrow column to one contiguous Arrow array."""
    if isinstance(values, pa.ChunkedArray):
        return pa.concat_arrays(values.chunks)
    if str(values.dtype) != "object":
        try:
            array = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError):
            pass
        else:
            value_type = getattr(array.type, "value_type", array.type)
            if not isinstance(value_type, pa.ExtensionType):
                return pa.concat_arrays(getattr(array, "chunks", [array]))
    # Mixed values, and pandas extension types such as intervals, are converted with `str`.
    return from_objects(np.asarray(values, dtype=object))


def _locate(start: int, row: int) -> str:
    return f"row {start + row} (counting from 0)"
