"""Reading Parquet."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from deepcross._data.limits import batch_rows
from deepcross._data.readers.reader import Chunk
from deepcross._errors import DeepcrossError


class ParquetFile:
    """One Parquet file. Hive-style partition folders, such as ``day=3``, add no columns."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with self._open() as file:
            stored = file.schema_arrow.names
            self.is_empty = file.metadata.num_rows == 0
        # pandas stores an unnamed index under such a name.
        self.columns = [name for name in stored if not name.startswith("__index_level_")]

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        start = 0
        with self._open() as file:
            stored = list(columns) or self.columns[:1]  # One column is needed to count the rows.
            rows = batch_rows(_cell_bytes(file.metadata, stored))
            for batch in file.iter_batches(rows, columns=stored):
                arrays = [batch.column(name) for name in columns]
                locate = functools.partial(_locate, start)
                yield Chunk(rows=len(batch), arrays=arrays, locate=locate)
                start += len(batch)

    @contextlib.contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(self.name) as source:
                yield pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16)
        except (OSError, pa.ArrowInvalid) as error:
            raise DeepcrossError(
                f"{self.name} is a damaged Parquet file ({error}).\nCopy or export it again."
            ) from None


def _cell_bytes(metadata: pq.FileMetaData, columns: Sequence[str]) -> list[float]:
    """The mean size of a cell of each column, in the widest of a few row groups."""
    sizes = dict.fromkeys(columns, 0.0)
    for number in range(0, metadata.num_row_groups, max(1, metadata.num_row_groups // 8)):
        group = metadata.row_group(number)
        for chunk in map(group.column, range(group.num_columns)):
            name = chunk.path_in_schema
            if name not in sizes:  # The items of a list have a path such as "tags.list.element".
                name = name.rsplit(".", 2)[0]
            if name in sizes and group.num_rows:
                # A dictionary stores repeated values in less room than they take once read.
                size = max(chunk.total_uncompressed_size, 8 * chunk.num_values)
                sizes[name] = max(sizes[name], size / group.num_rows)
    return list(sizes.values())


def _locate(start: int, row: int) -> str:
    return f"row {start + row + 1}"
