"""Rows in a scratch file."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._threads import Threads
from deepcross._world import ALONE, World

# The most spools that a log is scattered over at once, since a small write is slow. Those of a
# longer log are each `divided` again.
MAX_SHARDS = 256
MAX_SHARD_BLOCKS = 1.25  # A spool that is read whole is no larger.

RowNumbers = Callable[[pa.RecordBatch], np.ndarray]  # Gives an integer for each row.


class Spool:
    """An Arrow stream on disk that grows by appending. It keeps no file open.

    It is read back in blocks of about `block_rows`. Each worker of its `world` has a spool of the
    same name, with other rows.
    """

    def __init__(self, path: Path, block_rows: int, world: World = ALONE) -> None:
        self.path = path
        self.block_rows = block_rows
        self.world = world
        self.rows = 0
        self.columns: list[str] = []

    def sibling(self, name: str) -> "Spool":
        """A new, empty spool in the same folder."""
        return Spool(self.path.with_name(name), self.block_rows, self.world)

    def empty_shards(self, name: str, rows: int) -> list["Spool"]:
        """New spools to scatter so many rows over: one for each block, up to `MAX_SHARDS`."""
        count = min(math.ceil(rows / self.block_rows), MAX_SHARDS)
        return [self.sibling(f"{name}-{number}") for number in range(count)]

    def append(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        with self.path.open("ab") as file:
            if not self.rows:
                file.write(batch.schema.serialize())
                self.columns = batch.schema.names
            file.write(batch.serialize())
        self.rows += len(batch)

    def blocks(self, min_rows: int | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order. Each block but the last has at least `min_rows`, or `block_rows`."""
        if not self.rows:
            return
        with pa.OSFile(str(self.path)) as file:
            pieces: list[pa.RecordBatch] = []
            rows = 0
            for piece in pa.ipc.open_stream(file):
                pieces.append(piece)
                rows += len(piece)
                if rows >= (min_rows or self.block_rows):
                    yield _drain(pieces)
                    rows = 0
            if pieces:
                yield _drain(pieces)

    def read(self) -> pa.RecordBatch:
        """All the rows at once."""
        [everything] = self.blocks(self.rows)
        return everything

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self.rows = 0


def scatter(
    batch: pa.RecordBatch, destinations: np.ndarray, spools: Sequence[Spool], threads: Threads
) -> None:
    """Append row `i` to `spools[destinations[i]]`."""
    parts = split(batch, destinations, len(spools), threads)
    threads.map(lambda i: spools[i].append(parts[i]), range(len(spools)))


def split(
    batch: pa.RecordBatch, destinations: np.ndarray, count: int, threads: Threads
) -> list[pa.RecordBatch]:
    """The rows for each of so many destinations."""
    order = np.argsort(destinations, kind="stable")
    edges = np.searchsorted(destinations[order], np.arange(count + 1))
    batch = taken(batch, order, threads)
    return [batch[start:stop] for start, stop in itertools.pairwise(edges)]


def taken(batch: pa.RecordBatch, indices: np.ndarray, threads: Threads) -> pa.RecordBatch:
    """`batch.take(indices)`, with the columns shared among the threads."""
    return pa.record_batch(threads.map(lambda c: c.take(indices), batch.columns), batch.schema)


def parts_needed(rows: int, block_rows: int) -> int:
    """Into how many parts to divide so many rows, for each to be read whole."""
    return math.ceil(rows / block_rows) if rows > MAX_SHARD_BLOCKS * block_rows else 1


def divided(spool: Spool, parts: int, hashes: RowNumbers, threads: Threads) -> list[Spool]:
    """Move the rows to so many spools. Rows with equal hashes stay together."""
    if parts == 1:
        return [spool]
    spools = [spool.sibling(f"{spool.path.name}.{number}") for number in range(parts)]
    for block in spool.blocks():
        scatter(block, hashes(block) % parts, spools, threads)
    spool.clear()
    return spools


def blocks_by_hash(spool: Spool, hashes: RowNumbers, threads: Threads) -> Iterator[pa.RecordBatch]:
    """The rows in blocks that each hold all the rows of a hash."""
    shards = spool.empty_shards(f"{spool.path.name}-by-hash", spool.rows)
    for block in spool.blocks():
        scatter(block, hashes(block) % len(shards), shards, threads)
    for shard in shards:
        parts = parts_needed(shard.rows, shard.block_rows)
        for part in divided(shard, parts, lambda block: hashes(block) // len(shards), threads):
            if part.rows:
                yield part.read()
            part.clear()


def _drain(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Join the pieces and empty the list, so that the rows are in memory only once."""
    joined = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
    pieces.clear()
    return joined


def filled_runs(rows: np.ndarray) -> list[list[int]]:
    """Runs of shards in which every worker has rows. `rows[worker, shard]` counts them.

    >>> filled_runs(np.array([[5, 0, 5, 0, 5, 5], [5, 0, 0, 5, 5, 0]]))
    [[0], [2, 3], [4, 5]]
    """
    runs: list[list[int]] = []
    pending: list[int] = []
    for number in np.flatnonzero(rows.any(axis=0)).tolist():
        pending.append(number)
        if rows[:, pending].any(axis=1).all():
            runs.append(pending)
            pending = []
    if pending:
        runs[-1] += pending
    return runs


def joined(spools: Sequence[Spool]) -> Spool:
    """Move the rows of all the spools to the first."""
    for other in spools[1:]:
        for block in other.blocks():
            spools[0].append(block)
        other.clear()
    return spools[0]
