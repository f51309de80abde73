"""Give rows their history, by replaying events in order of time.

Neither the rows nor the events need be sorted, or fit in memory. Both are scattered over periods,
which are then replayed one by one, and the results are scattered back into the rows' order.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from deepcross._dataset.spool import Spool, blocks_by_hash, scatter
from deepcross._features.history.history import History
from deepcross._features.history.measures import width_of
from deepcross._features.history.spec import GROUP, times_of
from deepcross._features.keys import MISSING
from deepcross._progress import progress
from deepcross._threads import Threads, even_slices

SAMPLE_TIMES = 2**16
CUTOFF = "cutoff"  # Only events before this time count for the row.
_NUMBER, _MEASURES = "number", "measures"


class Measures:
    """The measures of some rows, which are taken in the rows' order."""

    def __init__(self, spools: Sequence[Spool], width: int) -> None:
        self.rows = sum(spool.rows for spool in spools)
        self._blocks = (_in_order(spool) for spool in spools if spool.rows)
        self._left = np.empty((0, width), np.float32)

    def take(self, rows: int) -> np.ndarray:
        while len(self._left) < rows:
            self._left = np.concatenate([self._left, next(self._blocks)])
        taken, self._left = self._left[:rows], self._left[rows:]
        return taken


def with_cutoffs(rows: pa.RecordBatch, cutoffs: np.ndarray) -> pa.RecordBatch:
    return rows.append_column(CUTOFF, pa.array(cutoffs))


def sample_times(events: Spool) -> np.ndarray:
    """The sorted times of evenly spaced events."""
    step = 1 + events.rows // SAMPLE_TIMES
    samples = [times_of(block)[::step].copy() for block in events.blocks()]
    return np.sort(np.concatenate([np.empty(0), *samples]))


def replay(
    history: History,
    events: Spool,
    rows: Iterable[pa.RecordBatch],
    threads: Threads,
    *,
    keep_from: float = np.inf,
) -> tuple[Measures, History]:
    """The measures of the `rows`, which have cutoffs, and the history with all the events.

    Events from `keep_from` on stay unsettled, as do those of the last period.
    """
    numbered = events.sibling(f"{events.path.name}-rows")
    for block in rows:
        numbered.append(
            block.append_column(_NUMBER, pa.array(numbered.rows + np.arange(len(block))))
        )
    total = numbered.rows
    result_count = math.ceil(total / events.block_rows)
    results = [events.sibling(f"{events.path.name}-measures-{i}") for i in range(result_count)]

    ends = _period_ends(events)
    period_events = [events.sibling(f"{events.path.name}-{i}") for i in range(len(ends) + 1)]
    period_rows = [events.sibling(f"{numbered.path.name}-{i}") for i in range(len(ends) + 1)]
    for block in events.blocks():
        scatter(block, _periods(ends, times_of(block)), period_events, threads)
    for block in _with_group_cutoffs(numbered, threads):
        scatter(block, _periods(ends, block[CUTOFF].to_numpy()), period_rows, threads)
    numbered.clear()

    with progress("Replaying", total) as advance:
        for number, (own_events, own_rows) in enumerate(
            zip(period_events, period_rows, strict=True)
        ):
            if number:
                history = history.settled_before(min(ends[number - 1], keep_from))
            for block in own_events.blocks():
                history = history.with_events(block)
            for block in own_rows.blocks():
                shards = block[_NUMBER].to_numpy() * len(results) // total
                scatter(_measured(history, block, threads), shards, results, threads)
                advance(len(block))
            own_events.clear()
            own_rows.clear()
    return Measures(results, width_of(history.spec)), history


def _period_ends(events: Spool) -> np.ndarray:
    """Times that cut the events into blocks. A time that fills a block is a period of its own."""
    times = sample_times(events)
    count = math.ceil(events.rows / events.block_rows)
    ends, repeats = np.unique(times[np.arange(1, count) * len(times) // count], return_counts=True)
    return np.union1d(ends, ends[repeats > 1] + 1)


def _periods(ends: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.asarray(np.searchsorted(ends, times, side="right"), np.min_scalar_type(len(ends)))


def _with_group_cutoffs(rows: Spool, threads: Threads) -> Iterator[pa.RecordBatch]:
    """Give the rows of a group its earliest cutoff, so that none of them counts another."""
    if GROUP not in rows.columns:
        yield from rows.blocks()
        return

    def hashes(block: pa.RecordBatch) -> np.ndarray:
        groups = block[GROUP].to_numpy()
        return np.asarray(np.where(groups == MISSING, block[_NUMBER].to_numpy(), groups >> 32))

    for block in blocks_by_hash(rows, hashes, threads):
        groups, cutoffs = block[GROUP].to_numpy(), block[CUTOFF].to_numpy()
        distinct, numbers = np.unique(groups, return_inverse=True)
        earliest = np.full(len(distinct), np.nan)
        np.fmin.at(earliest, numbers, cutoffs)
        cutoffs = np.where(groups == MISSING, cutoffs, np.minimum(cutoffs, earliest[numbers]))
        yield with_cutoffs(block.drop_columns([GROUP, CUTOFF]), cutoffs)


def _measured(history: History, rows: pa.RecordBatch, threads: Threads) -> pa.RecordBatch:
    def measure(part: slice) -> np.ndarray:
        return history.measures(rows[part], rows[part][CUTOFF].to_numpy())

    first, *others = even_slices(len(rows), 1 + len(rows) // 4096)  # Small enough for the cache.
    measures = np.concatenate([measure(first), *threads.map(measure, others)])
    lists = pa.FixedSizeListArray.from_arrays(measures.ravel(), measures.shape[1])
    return pa.record_batch({_NUMBER: rows[_NUMBER], _MEASURES: lists})


def _in_order(spool: Spool) -> np.ndarray:
    block = spool.read()
    spool.clear()
    measures = block[_MEASURES].flatten().to_numpy().reshape(len(block), -1)
    return np.asarray(measures[np.argsort(block[_NUMBER].to_numpy())])
