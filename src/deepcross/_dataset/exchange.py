"""Move rows between workers. Every worker must call these functions, in the same order."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from deepcross._dataset.spool import Spool, split
from deepcross._features.keys import scrambled
from deepcross._threads import Threads
from deepcross._world import World

_NO_MORE_ROWS = np.empty(0, np.uint8)


def exchanged(
    batches: Iterable[tuple[pa.RecordBatch, np.ndarray]], world: World, threads: Threads
) -> Iterator[pa.RecordBatch]:
    """Send each row to the rank that comes with it, and yield the rows that arrive here."""
    if not world.is_distributed:
        yield from (batch for batch, _ in batches)
        return
    outgoing = (
        list(map(_to_message, split(batch, ranks, world.world_size, threads)))
        for batch, ranks in batches
    )
    while True:
        messages = world.all_to_all(next(outgoing, [_NO_MORE_ROWS] * world.world_size))
        if not (arrived := [_from_message(message) for message in messages if len(message)]):
            return
        if len(rows := pa.concat_batches(arrived)):
            yield rows


def rank_of(keys: np.ndarray, world: World) -> np.ndarray:
    """The worker for each key. It does not depend on the bits that choose the key's shard."""
    return np.asarray((scrambled(~keys) >> 32) % world.world_size)


def gathered(spool: Spool) -> Spool:
    """A spool that holds the rows of all the workers' spools."""
    if not spool.world.is_distributed:
        return spool
    whole = Spool(spool.path.with_name(f"{spool.path.name}-gathered"), spool.block_rows)
    whole.clear()
    for block in spool.world.interleave(spool.blocks()):
        whole.append(block)
    return whole


def gathered_block(shard: Spool) -> pa.RecordBatch:
    """About a block of rows, from the start of every worker's part of a shard."""
    world, block = shard.world, next(shard.blocks())
    step = np.clip(world.sum(len(block)) // shard.block_rows, 1, world.world_size)
    return pa.concat_batches(world.all_gather_object(block.take(np.arange(0, len(block), step))))


def _to_message(rows: pa.RecordBatch) -> np.ndarray:
    """It has the schema even if it has no rows, so it is never `_NO_MORE_ROWS`."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_batch(rows)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_message(message: np.ndarray) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.py_buffer(message)).read_next_batch()
