"""Reading Parquet."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from deepcross._data.limits import batch_rows
from deepcross._data.readers.files import File
from deepcross._data.readers.parquet_sizes import cell_bytes
from deepcross._data.readers.reader import Chunk
from deepcross._errors import DeepcrossError


class ParquetFile:
    """One Parquet file."""

    def __init__(self, file: File) -> None:
        self.name = file.name
        self._file = file
        self._cell_bytes: dict[str, float] = {}  # For the columns that have been read.
        with self._open() as (_, parquet):
            stored = parquet.schema_arrow.names
            self.is_empty = parquet.metadata.num_rows == 0
        # pandas stores an unnamed index under such a name.
        self.columns = [name for name in stored if not name.startswith("__index_level_")]

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        start = 0
        with self._open() as (source, file):
            stored = list(columns) or self.columns[:1]  # One column is needed to count the rows.
            if new := [name for name in stored if name not in self._cell_bytes]:
                self._cell_bytes |= cell_bytes(source, file.metadata, new)
            rows = batch_rows(self._cell_bytes[name] for name in stored)
            for batch in file.iter_batches(rows, columns=stored):
                arrays = [batch.column(name) for name in columns]
                locate = functools.partial(_locate, start)
                yield Chunk(rows=len(batch), arrays=arrays, locate=locate)
                start += len(batch)

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
        try:
            with self._file.open() as source:
                parquet = pq.ParquetFile(
                    source,
                    pre_buffer=False,
                    buffer_size=self._file.buffer_size or 1 << 16,
                    # Spark's INT96 times would be nanoseconds, which overflow after the year 2262.
                    coerce_int96_timestamp_unit="us",
                )
                yield source, parquet
        except (OSError, pa.ArrowInvalid) as error:
            raise DeepcrossError(
                f"{self.name} is a damaged Parquet file ({error}).\nCopy or export it again."
            ) from None
        except pa.ArrowNotImplementedError as error:
            raise DeepcrossError(
                f"{self.name} has a type that Arrow cannot read ({error}).\n"
                "Save such a column, for example one of Polars' Int128, as text."
            ) from None


def _locate(start: int, row: int) -> str:
    return f"row {start + row + 1}"
