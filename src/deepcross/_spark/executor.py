"""On an executor: score a partition's batches."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import SparkFiles, TaskContext

from deepcross._data.values.cells import BadCell
from deepcross._errors import DeepcrossError
from deepcross._graph_inputs import cause_of, to_tensor
from deepcross._runtime import Input, Scorer

# A Python worker serves many tasks. It keeps two models, since a job may compare a pair.
_load = functools.lru_cache(maxsize=2)(Scorer)


def score_batches(
    batches: Iterable[pa.RecordBatch], *, file_name: str, positions: Mapping[str, int]
) -> Iterator[pa.RecordBatch]:
    """Append the scores to each batch. `positions` gives the column of each input, by its name."""
    for batch in batches:  # An empty partition has none, and so loads no model.
        scorer = _load(Path(SparkFiles.get(file_name)), threads=TaskContext.get().cpus())
        feed = {
            entry.name: _tensor(entry, batch.column(positions[entry.name]))
            for entry in scorer.inputs
            if entry.name in positions
        }
        *scores, _ = scorer.score(feed)
        for number, column in enumerate(scores):
            batch = batch.append_column(f"score{number}", pa.array(column))
        yield batch


def _tensor(entry: Input, column: pa.Array) -> np.ndarray:
    try:
        return to_tensor(entry, column.cast(_without_zone(column.type)))
    except BadCell as error:
        raise DeepcrossError(
            f'column "{entry.column}": {cause_of(error)}\nCorrect the value, or make it null.'
        ) from None


def _without_zone(kind: pa.DataType) -> pa.DataType:
    """Spark labels its timestamps with the session's zone. Without it, they show UTC's clock."""
    if pa.types.is_list(kind):
        return pa.list_(_without_zone(kind.value_type))
    return pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind
