"""Consecutive rows of a log, and the forms in which a column can be had."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deepcross._data import names
from deepcross._data.limits import MAX_WEIGHT
from deepcross._data.readers.part import Chunk
from deepcross._data.values.categories import may_be_rounded, to_categories, to_lists
from deepcross._data.values.cells import BadCell
from deepcross._data.values.labels import Label, LabelValues, to_labels
from deepcross._data.values.numbers import to_numbers
from deepcross._data.values.times import DAY, Times, to_times
from deepcross._errors import DeepcrossError


class Memory:
    """What the batches of one log share: the label values so far, and the notes already given."""

    def __init__(self) -> None:
        self._label_values: dict[Label, LabelValues] = {}
        self._topics: set[str] = set()

    def label_values(self, label: Label) -> LabelValues:
        return self._label_values.setdefault(label, LabelValues(label))

    def is_new(self, topic: str) -> bool:
        new = topic not in self._topics
        self._topics.add(topic)
        return new


class Batch:
    """Consecutive rows of one file or frame. Several threads may convert its columns at once."""

    def __init__(self, source: str, columns: Sequence[str], chunk: Chunk, memory: Memory) -> None:
        self._source = source
        self._arrays = dict(zip(columns, chunk.arrays, strict=True))
        self._chunk = chunk
        self._memory = memory
        self._times: dict[str, Times] = {}

    def __len__(self) -> int:
        return self._chunk.rows

    def raw(self, name: str) -> pa.Array:
        """The column as it was read: text from a text file, and typed from anything else."""
        if name not in self._arrays:
            name = names.match([name], self._arrays)[name]
        return self._arrays[name]

    def categories(self, name: str) -> pa.StringArray:
        """The column as canonical text, with null for missing."""
        self._warn_of_rounded_ids(name)
        with self._reading(name) as array:
            return to_categories(array)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """The column as doubles, with NaN for missing."""
        with self._reading(name) as array:
            return to_numbers(array, decimal_commas=self._chunk.decimal_commas)

    def lists(self, name: str) -> pa.ListArray:
        """The column as lists of canonical text, with an empty list for missing."""
        with self._reading(name) as array:
            return to_lists(array)

    def times(self, name: str, form: str) -> Times:
        with self._reading(name) as array:
            if name not in self._times:  # The hour, the weekday and the order all ask.
                self._times[name] = to_times(array, form)
            return self._times[name]

    def instants(self, name: str, form: str) -> NDArray[np.float64]:
        """Each row's time in days, which no row may lack."""
        days = self.times(name, form).instant / DAY
        self._require(name, ~np.isnan(days), "the time is empty.\nGive the row one, or delete it.")
        return np.asarray(days)

    def weights(self, name: str) -> NDArray[np.float64]:
        weights = self.numbers(name)
        fault = f"a weight must be a number from 0 to {MAX_WEIGHT:g}.\nCorrect the cell."
        self._require(name, (weights >= 0) & (weights <= MAX_WEIGHT), fault)
        return weights

    def labels(self, label: Label) -> NDArray[np.float32]:
        """1 for a click and 0 for any other row."""
        with self._reading(label.name) as array:
            return to_labels(array, self._memory.label_values(label))

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[pa.Array]:
        try:
            yield self.raw(name)
        except BadCell as error:
            place = f'{self._source}, {self._chunk.locate(error.row)}, column "{name}"'
            raise DeepcrossError(f"{place}: {error}") from None

    def _require(self, name: str, is_valid: NDArray[np.bool_], fault: str) -> None:
        with self._reading(name):
            if not is_valid.all():
                raise BadCell(int(is_valid.argmin()), fault)

    def _warn_of_rounded_ids(self, name: str) -> None:
        if may_be_rounded(self.raw(name)) and self._memory.is_new(f"rounded ids in {name}"):
            logging.getLogger("deepcross").warning(
                '%s, column "%s": these ids are stored as floats, which are too short to hold '
                "them exactly. Load the column as text or as integers.",
                self._source,
                name,
            )
