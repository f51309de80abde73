"""A file's part in a log: which of its rows count, and which columns its folders add."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from deepcross._data import names
from deepcross._data.readers.files import File
from deepcross._data.readers.objects import fetch
from deepcross._data.readers.partitions import Partition
from deepcross._data.readers.reader import Chunk, Reader
from deepcross._data.readers.shares import Share, different_jobs, own_shares
from deepcross._errors import DeepcrossError
from deepcross._stores import in_parallel
from deepcross._world import ALONE, World, even_part


@dataclass(frozen=True, eq=False)
class Part:
    """One file of a log. `open_log` takes it in place of a path."""

    file: File
    partition: Partition  # The values that its folders, or its Delta table, give its rows.
    has_partition_columns: bool = False  # Whether those are read as columns.
    table: pa.Schema | None = None  # The columns of the Delta table that the file belongs to.
    rows: pa.BooleanArray | None = None  # A mask, if only some rows are in the window of time.

    @property
    def added_columns(self) -> list[str]:
        return list(self.partition) if self.has_partition_columns else []

    @property
    def digest(self) -> str:
        """Identifies the rows. For a whole file with no added column, it is the file's own."""
        return self._digest(self.partition if self.has_partition_columns else {}, self.rows)

    @property
    def known_as(self) -> set[str]:
        """The digests under which a model may have recorded these rows, or their whole file."""
        partitions: list[Partition] = [{}, self.partition]
        return {self._digest(values, rows) for values in partitions for rows in (None, self.rows)}

    def with_partition_columns(self) -> "Part":
        return replace(self, has_partition_columns=True)

    def _digest(self, partition: Partition, rows: pa.BooleanArray | None) -> str:
        if not partition and rows is None:
            return self.file.digest
        facts = json.dumps([self.file.digest, partition], sort_keys=True, default=str).encode()
        mask = b"" if rows is None else np.packbits(np.asarray(rows)).tobytes()
        return hashlib.sha256(facts + mask).hexdigest()[:16]


def hash_files(parts: Sequence[Part], scratch: str = "", world: World = ALONE) -> None:
    """Work out the files' digests, several at a time. A worker hashes those that it will read."""
    files = [part.file for part in parts]
    own = [share.file_number for share in own_shares(files, world)]
    fetch((files[number] for number in own), scratch)
    digests = in_parallel(lambda number: (number, files[number].digest), own)
    found = set(world.sum(list(digests)))
    if len(found) > len(files):  # Two readers of one file disagree.
        raise different_jobs()
    for number, digest in found:
        files[number].digest = digest


class PartReader:
    """Reads a part through the reader of its file's format. The file's own columns come first."""

    def __init__(self, part: Part, reader: Reader, share: Share) -> None:
        self.name = reader.name
        self.is_empty = reader.is_empty
        self.part = part
        self.format = reader
        self.share = share

    @property
    def columns(self) -> list[str]:
        if self.part.table is not None:
            return list(self.part.table.names)
        own = self.format.columns
        return [*own, *(key for key in self.part.added_columns if not names.is_among(key, own))]

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        chunks = self._read_all_rows(columns)
        if self.part.rows is not None:
            chunks = only_rows(chunks, self.part.rows, self.name)
        _, part, parts = self.share
        return chunks if parts == 1 else (c.within(even_part(c.rows, part, parts)) for c in chunks)

    def _read_all_rows(self, columns: Sequence[str]) -> Iterator[Chunk]:
        stored = self._stored_names(columns)
        for chunk in self.format.read(list(stored.values())):
            own = dict(zip(stored, chunk.arrays, strict=True))
            arrays = [own[n] if n in own else self._constant(n, chunk.rows) for n in columns]
            yield replace(chunk, arrays=arrays)

    def _stored_names(self, columns: Sequence[str]) -> dict[str, str]:
        """The file's name for each of the columns that are read from it."""
        if self.part.table is not None:  # A file that is older than a column lacks it.
            others = [name for name in columns if name not in self.part.partition]
            spellings = {name.casefold(): name for name in self.format.columns}
            return {n: spellings[n.casefold()] for n in others if n.casefold() in spellings}
        added = set(self.columns[len(self.format.columns) :])
        return {name: name for name in columns if name not in added}

    def _constant(self, name: str, rows: int) -> pa.Array:
        kind = pa.string() if self.part.table is None else self.part.table.field(name).type
        value = self.part.partition.get(name)
        return pa.nulls(rows, kind) if value is None else pa.repeat(pa.scalar(value, kind), rows)


class SomeRows:
    """Reads the rows of a frame that a mask keeps."""

    def __init__(self, reader: Reader, mask: np.ndarray) -> None:
        self.name = reader.name
        self.is_empty = not mask.any()
        self.columns = reader.columns
        self._reader = reader
        self._mask = pa.array(mask)

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        return only_rows(self._reader.read(columns), self._mask, self.name)


def only_rows(chunks: Iterator[Chunk], mask: pa.BooleanArray, source: str) -> Iterator[Chunk]:
    """The rows that the mask keeps. Messages still count rows as the source does."""
    start = 0
    for chunk in chunks:
        kept = np.flatnonzero(np.asarray(mask[start : start + chunk.rows]))
        start += chunk.rows
        yield chunk if len(kept) == chunk.rows else chunk.take(kept)
    if start != len(mask):
        raise DeepcrossError(
            f"{source} had {len(mask):,} rows when its times were read, and now has {start:,}.\n"
            "Say whether it has a header, with --header or --no-header."
        )
