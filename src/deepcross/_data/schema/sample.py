"""The first rows of a log, from which roles are found."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deepcross._data.batch import Batch
from deepcross._data.log import Log
from deepcross._data.values import cells

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 4_000_000  # A wide log's sample has fewer rows, to bound its memory.
_SAMPLE_BYTES = 128 << 20  # So has that of a log with large cells.
_SEARCHED_ROWS = 500_000  # How far to look for values of a column that is empty in the sample.


@dataclass(frozen=True)
class Sample:
    """Some batches of a log. ``is_whole_log`` says that there are no others."""

    batches: list[Batch]
    is_whole_log: bool

    @property
    def rows(self) -> int:
        return sum(map(len, self.batches))

    def count_values(self, name: str) -> tuple[pa.StringArray, NDArray[np.int64]]:
        """A column's distinct canonical values in order of appearance, and the count of each."""
        column = pa.chunked_array([batch.categories(name) for batch in self.batches])
        counted = column.drop_null().value_counts()
        return counted.field("values"), counted.field("counts").to_numpy()

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column's numbers, without the missing ones."""
        numbers: NDArray[np.float64] = np.concatenate(
            [batch.numbers(name) for batch in self.batches]
        )
        return numbers[~np.isnan(numbers)]


def take_sample(log: Log, columns: Sequence[str], *, labelled: bool) -> Sample:
    """Read whole batches from the start of the log, until there are enough rows."""
    wanted = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(columns), 1))
    batches: list[Batch] = []
    rows = size = 0
    for batch in log.batches(columns, labelled=labelled):
        if rows >= wanted or size >= _SAMPLE_BYTES:
            return Sample(batches, is_whole_log=False)
        batches.append(batch)
        rows += len(batch)
        size += sum(batch.raw(name).nbytes for name in columns)
    return Sample(batches, is_whole_log=True)


def resample_empty_columns(log: Log, sample: Sample, columns: Sequence[str]) -> dict[str, Sample]:
    """For each column that is empty in `sample`, find the first batch in which it has values.

    A column that stays empty for `_SEARCHED_ROWS` rows is left out of the result.
    """
    empty = [name for name in columns if all(_is_empty(batch, name) for batch in sample.batches)]
    if sample.is_whole_log or not empty:
        return {}
    later: dict[str, Sample] = {}
    rows = 0
    for batch in log.batches(empty):
        for name in empty:
            if name not in later and not _is_empty(batch, name):
                later[name] = Sample([batch], is_whole_log=False)
        rows += len(batch)
        if len(later) == len(empty) or rows >= _SEARCHED_ROWS:
            break
    return later


def _is_empty(batch: Batch, name: str) -> bool:
    array = batch.raw(name)
    if cells.is_list(array.type):
        return not len(array.flatten())
    if array.type == pa.string():
        array = cells.empty_to_null(array)
    return bool(array.null_count == len(array))
