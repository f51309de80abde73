"""Side tables as bytes: a ZIP archive with a Parquet file for each."""

import hashlib
import io
import zipfile
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deepcross._settings import Role
from deepcross._tables.table import Table, TableSpec

_SPEC_KEY, _TIMES = b"deepcross", "valid_from"
_HASHED_ROWS = 8192  # At a time, so that hashing a table does not hold a second copy of it.


def to_bytes(tables: Sequence[Table]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, table in enumerate(tables):
            # A `ZipInfo` has a fixed date, so equal tables give equal bytes.
            with archive.open(zipfile.ZipInfo(f"{number}.parquet"), "w", force_zip64=True) as file:
                pq.write_table(_to_arrow(table), file, compression="zstd", write_statistics=False)
    return buffer.getvalue()


def content_digest(table: Table) -> str:
    """A hash of a table. Plain Parquet is quick to write, and has no bytes under missing cells."""
    rows, digest = _to_arrow(table), hashlib.sha256()
    for start in range(0, len(rows), _HASHED_ROWS):
        part, sink = rows.slice(start, _HASHED_ROWS), pa.BufferOutputStream()
        pq.write_table(part, sink, compression="none", use_dictionary=False, write_statistics=False)
        digest.update(sink.getvalue())
    return digest.hexdigest()


def from_bytes(data: bytes) -> list[Table]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = (pa.BufferReader(archive.read(name)) for name in archive.namelist())
        return [_from_arrow(pq.ParquetFile(file).read()) for file in files]


def _to_arrow(table: Table) -> pa.Table:
    keys = {f"key:{name}": key for name, key in zip(table.spec.keys, table.keys, strict=True)}
    # Parquet cannot read a missing vector back into a list of fixed size.
    cells = {
        f"cell:{c.name}": table.cells[c.name].cast(pa.list_(pa.float32()))
        if c.role is Role.vector
        else table.cells[c.name]
        for c in table.spec.columns
    }
    metadata = {_SPEC_KEY: msgspec.json.encode(table.spec)}
    return pa.table(keys | {_TIMES: table.times} | cells, metadata=metadata)


def _from_arrow(rows: pa.Table) -> Table:
    spec = msgspec.json.decode(rows.schema.metadata[_SPEC_KEY], type=TableSpec)
    cells = {}
    for column in spec.columns:
        own = rows[f"cell:{column.name}"]
        if column.role is Role.vector:
            own = own.cast(pa.list_(pa.float32(), int(column.form)))
        cells[column.name] = own.combine_chunks()
    keys = [rows[f"key:{name}"].combine_chunks() for name in spec.keys]
    return Table(spec=spec, keys=keys, times=np.array(rows[_TIMES]), cells=cells)
