"""A batch of a log's rows, whose columns are converted to each type on request."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deepcross._data import names
from deepcross._data.limits import MAX_WEIGHT
from deepcross._data.readers.reader import Chunk
from deepcross._data.stray_words import StrayWords
from deepcross._data.values.categories import (
    LIST_SEPARATOR,
    RESPELLINGS,
    Respellings,
    may_be_rounded,
    to_categories,
    to_lists,
    to_text,
)
from deepcross._data.values.cells import BadCell, quote
from deepcross._data.values.labels import Label, LabelValues, to_labels
from deepcross._data.values.numbers import to_numbers, without_stray_words
from deepcross._data.values.times import DAY, Times, to_times
from deepcross._errors import DeepcrossError
from deepcross._world import World

Converted = TypeVar("Converted")


class LogState:
    """State shared by a log's batches: what they have seen, and the messages already logged."""

    def __init__(self) -> None:
        self.stray_words = StrayWords()
        self._label_values: dict[Label, LabelValues] = {}
        self._reported: set[str] = set()

    def label_values(self, label: Label) -> LabelValues:
        return self._label_values.setdefault(label, LabelValues(label))

    def merge(self, world: World, source: str) -> None:
        """Add what the other workers' batches have seen."""
        self.stray_words.merge(world)
        self._label_values, *others = world.all_gather_object(self._label_values)
        for label, seen in (item for other in others for item in other.items()):
            try:
                to_labels(pa.array(list(seen.clicks), pa.string()), self.label_values(label))
            except BadCell as error:  # Values that are each right, but not together.
                raise DeepcrossError(f'{source}, column "{label.name}": {error}') from None

    def is_first_report(self, topic: str) -> bool:
        """Return True only on the first call with this topic, so that a message is logged once."""
        is_first = topic not in self._reported
        self._reported.add(topic)
        return is_first


class Batch:
    """Consecutive rows of one file or frame. Several threads may convert its columns at once."""

    def __init__(self, source: str, columns: Sequence[str], chunk: Chunk, state: LogState) -> None:
        self._source = source
        self._arrays = dict(zip(columns, chunk.arrays, strict=True))
        self._chunk = chunk
        self._state = state
        self._times: dict[str, Times] = {}
        self._numbers: dict[str, NDArray[np.float64]] = {}
        self._taken_from: tuple[Batch, np.ndarray] | None = None

    def __len__(self) -> int:
        return self._chunk.rows

    @property
    def columns(self) -> list[str]:
        return list(self._arrays)

    @property
    def source(self) -> str:
        return self._source

    @property
    def locate(self) -> Callable[[int], str]:
        """A function that describes a row's position in the source, such as "line 12"."""
        return self._chunk.locate

    @property
    def decimal_commas(self) -> bool:
        return self._chunk.decimal_commas

    @property
    def unjoined(self) -> "Batch":
        """The batch without the columns of any side tables."""
        return self

    def take(self, rows: np.ndarray) -> "Batch":
        """The rows at these positions, which may repeat."""
        taken = Batch(self._source, self.columns, self._chunk.take(rows), self._state)
        taken._taken_from = self, rows
        return taken

    def with_only(self, name: str, array: pa.Array) -> "Batch":
        """The same rows with one column, which holds `array`."""
        return Batch(self._source, [name], replace(self._chunk, arrays=[array]), self._state)

    def raw(self, name: str) -> pa.Array:
        """The column as it was read: text from a text file, and typed from anything else."""
        if name not in self._arrays:
            name = names.match([name], self._arrays)[name]
        return self._arrays[name]

    def convert(self, name: str, conversion: Callable[[pa.Array], Converted]) -> Converted:
        """Apply a conversion to the raw column. A `BadCell` becomes an error with its place."""
        try:
            return conversion(self.raw(name))
        except BadCell as error:
            raise self._error(name, error.row, str(error)) from None

    def categories(self, name: str, *, respellings: Respellings = RESPELLINGS) -> pa.StringArray:
        """The column as canonical text, with null for missing."""
        self.warn_of_rounded_ids(name)
        return self.convert(name, partial(to_categories, respellings=respellings))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """The column as doubles, with NaN for missing. A cell that is no number is an error."""
        return self.convert(name, partial(to_numbers, decimal_commas=self._chunk.decimal_commas))

    def numbers_or_missing(self, name: str) -> NDArray[np.float64]:
        """The column as doubles, with NaN also for a stray word.

        The log counts those words, and warns of them or refuses them after its last batch.
        """
        # A cell is counted once, however often it is taken or asked for.
        if self._taken_from:
            whole, rows = self._taken_from
            return np.asarray(whole.numbers_or_missing(name)[rows])
        if name not in self._numbers:
            self._numbers[name] = self._count_numbers_and_words(name)
        return self._numbers[name]

    def lists(
        self, name: str, *, separator: str = LIST_SEPARATOR, respellings: Respellings = RESPELLINGS
    ) -> pa.ListArray:
        """The column as lists of canonical text, with an empty list for missing."""
        return self.convert(name, partial(to_lists, separator=separator, respellings=respellings))

    def times(self, name: str, form: str) -> Times:
        """The column parsed as times that are written in `form`."""
        if name not in self._times:  # Parse once for the feature and for the order of the rows.
            self._times[name] = self.convert(name, partial(to_times, form=form))
        return self._times[name]

    def days_since_epoch(self, name: str, form: str) -> NDArray[np.float64]:
        """Each row's time in days since 1970. A missing time is an error."""
        days = self.times(name, form).instant / DAY
        self._require(name, ~np.isnan(days), "the time is empty.\nGive the row one, or delete it.")
        return np.asarray(days)

    def weights(self, name: str) -> NDArray[np.float64]:
        """The column as sample weights. A missing or out-of-range weight is an error."""
        weights = self.numbers(name)
        message = f"a weight must be a number from 0 to {MAX_WEIGHT:g}.\nCorrect the cell."
        self._require(name, (weights >= 0) & (weights <= MAX_WEIGHT), message)
        return weights

    def totals(self, clicks: str | np.ndarray, impressions: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's clicks, from a column or as given, and its impressions that had none."""
        shown = self.numbers(impressions)
        remedy = "Correct the cell, or check that --impressions names the right column."
        is_count = (shown >= 0) & (shown <= MAX_WEIGHT) & (shown == np.floor(shown))
        self._require(impressions, is_count, f"impressions must be a whole number.\n{remedy}")
        name = clicks if isinstance(clicks, str) else impressions
        clicked = self.numbers(clicks) if isinstance(clicks, str) else clicks
        fits = (clicked >= 0) & (clicked <= shown) & (clicked == np.floor(clicked))
        message = "clicks must be a whole number, from 0 to the row's impressions."
        self._require(name, fits, f"{message}\n{remedy}")
        return clicked, shown - clicked

    def labels(self, label: Label) -> NDArray[np.float32]:
        """The label column, as 1 for a click and 0 for any other row."""
        seen = self._state.label_values(label)
        return self.convert(label.name, lambda array: to_labels(array, seen))

    def warn_of_rounded_ids(self, name: str) -> None:
        if may_be_rounded(self.raw(name)):
            self.warn_once(
                name,
                "these ids are stored as floats, which are too short to hold them exactly. "
                "Load the column as text or as integers.",
            )

    def warn_once(self, name: str, message: str) -> None:
        """Log a warning about a column, unless another batch of the log already has."""
        if self._state.is_first_report(f"{name}: {message}"):
            logging.getLogger("deepcross").warning(f'{self._source}, column "{name}": {message}')

    def _count_numbers_and_words(self, name: str) -> NDArray[np.float64]:
        count = self._state.stray_words.count_of(name)
        try:
            numbers = to_numbers(self.raw(name), decimal_commas=self._chunk.decimal_commas)
        except BadCell:
            text, rows = self.convert(name, without_stray_words)
            numbers = self.with_only(name, text).numbers(name)  # This raises any other fault.
            if not count.words:
                first = int(rows[0])
                word = to_text(self.raw(name))[first]
                count.first_word = f"{self._place(name, first)}: {quote(word)}"
            count.words += len(rows)
        count.numbers += int(np.count_nonzero(~np.isnan(numbers)))
        return numbers

    def _require(self, name: str, is_valid: NDArray[np.bool_], message: str) -> None:
        """Raise `message` for the first row that is not valid."""
        if not is_valid.all():
            raise self._error(name, int(is_valid.argmin()), message)

    def _error(self, name: str, row: int, message: str) -> DeepcrossError:
        return DeepcrossError(f"{self._place(name, row)}: {message}")

    def _place(self, name: str, row: int) -> str:
        return f'{self._source}, {self._chunk.locate(row)}, column "{name}"'
