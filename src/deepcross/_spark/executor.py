"""On an executor: score a partition's batches."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import SparkFiles, TaskContext

from deepcross._data.values.categories import join_lists, to_categories, to_lists
from deepcross._data.values.cells import BadCell
from deepcross._data.values.numbers import to_numbers
from deepcross._data.values.times import iso_texts, to_times
from deepcross._data.values.vectors import to_vectors
from deepcross._data.values.words import to_words
from deepcross._errors import DeepcrossError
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
        return _convert(entry, column.cast(_without_zone(column.type)))
    except BadCell as error:
        cause = str(error).partition("\n")[0]  # Its second line suggests flags of the command line.
        raise DeepcrossError(
            f'column "{entry.column}": {cause}\nCorrect the value, or make it null.'
        ) from None


def _without_zone(kind: pa.DataType) -> pa.DataType:
    """Spark labels its timestamps with the session's zone. Without it, they show UTC's clock."""
    if pa.types.is_list(kind):
        return pa.list_(_without_zone(kind.value_type))
    return pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind


def _convert(entry: Input, column: pa.Array) -> np.ndarray:
    if entry.role == "numeric":
        return to_numbers(column)
    if entry.role == "vector":
        return to_vectors(column, length=entry.row_shape[0])
    if entry.role == "time":
        # Guessing another form would make a row's score depend on the other rows of its batch.
        return iso_texts(to_times(column, entry.form, is_strict=True))
    # Respelling depends on the column's vocabulary, which only the graph has.
    if entry.role == "multi":
        lists = to_lists(column, separator=entry.separator, respellings={})
        text = join_lists(lists, entry.separator)
    elif entry.role == "text":
        text = join_lists(to_words(column), " ")
    else:
        text = to_categories(column, respellings={})
    return np.asarray(text.fill_null("").to_numpy(zero_copy_only=False))
