"""Rows parked in a scratch file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._threads import Threads


class Spool:
    """An Arrow stream on disk that grows by appending. It keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0

    def append(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        with self.path.open("ab") as file:
            if not self.rows:
                file.write(batch.schema.serialize())
            file.write(batch.serialize())
        self.rows += len(batch)

    def batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        """The rows in order, joined into batches of at least `rows`, bar the last."""
        if not self.rows:
            return
        with pa.OSFile(str(self.path)) as file:
            pieces, held = [], 0
            for piece in pa.ipc.open_stream(file):
                pieces.append(piece)
                held += len(piece)
                if held >= rows:
                    yield _join(pieces)
                    pieces, held = [], 0
            if pieces:
                yield _join(pieces)

    def read(self) -> pa.RecordBatch:
        (whole,) = self.batches(self.rows)
        return whole

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self.rows = 0


def scatter(
    batch: pa.RecordBatch, places: np.ndarray, spools: Sequence[Spool], threads: Threads
) -> None:
    """Append each row to the spool that `places` numbers."""
    order = np.argsort(places, kind="stable")
    edges = np.searchsorted(places[order], np.arange(len(spools) + 1))
    batch = pa.record_batch(threads.map(lambda c: c.take(order), batch.columns), batch.schema)
    threads.map(lambda i: spools[i].append(batch[edges[i] : edges[i + 1]]), range(len(spools)))


def _join(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
