"""Estimating how large a Parquet file's cells are once they are read, to size its batches."""

import heapq
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deepcross._data.limits import batch_rows
from deepcross._data.values import cells

_PROBED_GROUPS = 8
_PROBED_ROWS = 1024


def cell_bytes(
    source: pa.NativeFile, metadata: pq.FileMetaData, columns: Sequence[str]
) -> dict[str, float]:
    """The mean size of a cell of each column, in the row group where it is largest.

    A dictionary stores a large value once for any number of rows, so the stored size may be far too
    small. Each value that comes from one is counted as its longest entry.
    """
    groups = {n: metadata.row_group(n) for n in range(metadata.num_row_groups)}
    groups = {n: group for n, group in groups.items() if group.num_rows}
    leaves = _leaves(metadata, columns)
    encoded = {
        leaf
        for name in columns
        for leaf in leaves[name]
        if _has_text_dictionary([group.column(leaf) for group in groups.values()])
    }
    sizes = {}
    file = pq.ParquetFile(
        source,
        metadata=metadata,
        read_dictionary=list(encoded),
        pre_buffer=False,
        buffer_size=1 << 16,
    )
    for name in columns:
        stored = {}  # The bytes in each row group.
        size = values = 0.0  # The most bytes and the most values to a row, in any row group.
        for number, group in groups.items():
            chunks = [group.column(leaf) for leaf in leaves[name]]
            stored[number] = sum(chunk.total_uncompressed_size for chunk in chunks)
            size = max(size, stored[number] / group.num_rows)
            values = max(values, sum(chunk.num_values for chunk in chunks) / group.num_rows)
        value_bytes = 8
        if encoded.intersection(leaves[name]):
            rows = min(_PROBED_ROWS, batch_rows([size]))
            for number in heapq.nlargest(_PROBED_GROUPS, stored, key=stored.__getitem__):
                value_bytes = max(value_bytes, _probe_dictionary(file, number, name, rows))
        sizes[name] = max(size, values * value_bytes)
    return sizes


def _probe_dictionary(file: pq.ParquetFile, group: int, name: str, rows: int) -> int:
    """The size of the longest entry in a column's dictionary, read `rows` at a time."""
    for batch in file.iter_batches(rows, row_groups=[group], columns=[name], use_threads=False):
        if longest := _longest_entry(batch.column(name)):
            return longest  # The first batch that has a value comes with the whole dictionary.
    return 0


def _leaves(metadata: pq.FileMetaData, columns: Sequence[str]) -> dict[str, list[int]]:
    """The positions at which each column's values are stored. A nested one may have several."""
    leaves: dict[str, list[int]] = {name: [] for name in columns}
    for position in range(metadata.num_columns):
        name = metadata.schema.column(position).path  # Such as "tags.list.element".
        while name not in leaves and "." in name:
            name = name.rpartition(".")[0]
        if name in leaves:
            leaves[name].append(position)
    return leaves


def _has_text_dictionary(chunks: list[pq.ColumnChunkMetaData]) -> bool:
    if chunks[0].physical_type != "BYTE_ARRAY":
        return False
    encodings = {encoding for chunk in chunks for encoding in chunk.encodings}
    # Arrow cannot read delta-encoded pages into a dictionary.
    has_deltas = any(encoding.startswith("DELTA") for encoding in encodings)
    return not has_deltas and any(encoding.endswith("DICTIONARY") for encoding in encodings)


def _longest_entry(array: pa.Array) -> int:
    """The size in bytes of the longest entry in the dictionaries of an array, at any depth."""
    if pa.types.is_dictionary(array.type):
        return int(pc.max(pc.binary_length(array.dictionary)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return max(map(_longest_entry, array.flatten()))
    if cells.is_list(array.type) or pa.types.is_map(array.type):
        return _longest_entry(array.values)
    return 0
