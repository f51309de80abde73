"""A history as the bytes of one Parquet file, for a model folder and for an ONNX file.

A row is a settled state or a recent event, and the other's columns are null. The names here are
the format.
"""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deepcross._features.history.history import History
from deepcross._features.history.spec import CLICKS, ROWS, HistorySpec
from deepcross._features.history.store import CounterStore
from deepcross._features.history.timeline import Timeline


class _Header(msgspec.Struct):
    """The file's metadata, as JSON under the key "history"."""

    spec: HistorySpec
    settled_until: float
    trained_until: float
    usual_lag: float
    keys: list[int]  # The rows of each subject's states. The events follow those.


def to_bytes(history: History) -> bytes:
    store, names = history.store, _state_columns(history.spec)
    tables = [
        pa.table([timeline.keys, *timeline.states.T], names=["key", *names])
        for timeline in store.settled
    ]
    header = _Header(
        spec=history.spec,
        settled_until=store.settled_until,
        trained_until=history.trained_until,
        usual_lag=history.usual_lag,
        keys=list(map(len, tables)),
    )
    tables += [pa.table(segment.events) for segment in store.recent]
    table = pa.concat_tables(tables, promote_options="default")
    table = table.replace_schema_metadata({"history": msgspec.json.encode(header)})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> History:
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    header = msgspec.json.decode(table.schema.metadata[b"history"], type=_Header)
    spec, settled = header.spec, []
    for _, count in zip(spec.subjects, header.keys, strict=True):
        own, table = table[:count], table[count:]
        states = np.column_stack([np.array(own[name], float) for name in _state_columns(spec)])
        settled.append(Timeline(np.array(own["key"], np.int64), states, np.array(spec.half_lives)))
    store = CounterStore(spec=spec, settled=tuple(settled), settled_until=header.settled_until)
    if len(table):
        names = [*spec.row_columns, CLICKS, ROWS]
        store = store.with_events(pa.record_batch([np.array(table[n]) for n in names], names=names))
    return History(store=store, trained_until=header.trained_until, usual_lag=header.usual_lag)


def _state_columns(spec: HistorySpec) -> list[str]:
    scales = range(len(spec.half_lives))
    return ["first", "last", *(f"{count}_{i}" for count in ("clicks", "rows") for i in scales)]
