"""One file of a feed, read again whenever it changes. Whatever is wrong in it is only counted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, names, open_log
from deepcross._data.batch import LogState
from deepcross._data.log import NoRows
from deepcross._data.readers.formats import is_parquet
from deepcross._data.readers.growing import GrowingFile, Lines
from deepcross._data.readers.reader import Chunk
from deepcross._data.values import times
from deepcross._data.values.categories import to_categories
from deepcross._data.values.labels import are_labels
from deepcross._data.values.numbers import normalize, without_stray_words
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._features.history.repeats import Reading
from deepcross._features.history.spec import HistorySpec
from deepcross._tables.joined import columns_to_read, join
from deepcross._tables.table import Table
from deepcross._targets.label import LabelTarget
from deepcross._targets.target import Target

MAX_SPLITS = 200  # Of one batch, in search of its bad rows. After these, whole parts are skipped.


class Read(NamedTuple):
    events: list[pa.RecordBatch]
    bad_lines: int


@dataclass(frozen=True, kw_only=True)
class EventFormat:
    """How a model's events are written."""

    spec: HistorySpec
    tables: Sequence[Table]  # Those that hold some of the spec's columns.
    target: Target  # The model's first output.
    impressions: str  # The column of totals' impressions, which a file need not have. Or "".
    dialect: Dialect

    @property
    def required(self) -> list[str]:
        return [*columns_to_read(self.tables, self.spec.columns), self.target.column]

    @property
    def optional(self) -> list[str]:
        joined = [name for table in self.tables for name in table.cells]
        return [self.impressions, *joined] if self.impressions else joined

    @property
    def advice(self) -> str:
        return (
            f'Each must be a whole row, whose "{self.target.column}" and "{self.spec.time}" are '
            "written as in the training log. Give the file to predict --events to find the fault."
        )

    def read(self, batch: Batch) -> Read:
        """The events of the rows that `predict` would accept."""
        try:
            return Read([self._events(batch)], bad_lines=0)
        except DeepcrossError:
            parts = [np.flatnonzero(self._look_right(batch))]
        events, good_rows, splits = [], 0, 0
        while parts:
            if len(rows := parts.pop()):
                try:
                    events.append(self._events(batch.take(rows)))
                    good_rows += len(rows)
                except DeepcrossError:
                    if len(rows) > 1 and (splits := splits + 1) <= MAX_SPLITS:
                        parts += reversed(np.array_split(rows, 2))
        return Read(events, bad_lines=len(batch) - good_rows)

    def _has_totals(self, batch: Batch) -> bool:
        column = self.impressions
        return column in batch.columns and batch.raw(column).null_count < len(batch)

    def _events(self, batch: Batch) -> pa.RecordBatch:
        batch = join(batch, self.tables, self.spec.columns)
        if not self._has_totals(batch):
            values = self._values(batch)
            events = self.spec.read_events(batch, self.target.clicks(values), None)
            return events.filter(~np.isnan(values))  # A row with an empty cell is no event.
        clicks, others = batch.totals(self.target.column, self.impressions)
        shown = np.flatnonzero(rows := clicks + others)
        return self.spec.read_events(batch.take(shown), clicks[shown] / rows[shown], rows[shown])

    def _values(self, batch: Batch) -> np.ndarray:
        """Each batch's labels are judged apart, so that a bad one makes no other ambiguous."""
        column = self.target.column
        chunk = Chunk(rows=len(batch), arrays=[batch.raw(column)], locate=str)
        return self.target.read(Batch(batch.source, [column], chunk, LogState()))

    def _look_right(self, batch: Batch) -> np.ndarray:
        """A quick test of times and labels, which finds the usual faults without a search."""
        try:
            text, labels = (
                batch.convert(c, to_categories) for c in (self.spec.time, self.target.column)
            )
        except DeepcrossError:
            return np.ones(len(batch), bool)
        forms = self.spec.time_form, *times.ISO_FORMS
        is_time = np.any([times.matches(text.fill_null(""), form) for form in forms], axis=0)
        return np.asarray(is_time & (self._has_totals(batch) or self._look_like_values(labels)))

    def _look_like_values(self, text: pa.StringArray) -> np.ndarray:
        is_empty = np.asarray(normalize(text).is_null())
        if isinstance(self.target, LabelTarget):
            is_value = are_labels(text, self.target.label)
        else:
            is_value = np.asarray(without_stray_words(text)[0].is_valid())
        return is_value | is_empty if self.target.may_be_empty else is_value


class EventFile:
    def __init__(self, path: Path, event_format: EventFormat) -> None:
        self._path = path
        self._format = event_format
        self._text: GrowingFile | None = None
        self.reading = Reading()

    def read_new(self) -> Iterator[Read]:
        """The events that follow those read so far. A file that was rewritten starts again."""
        if not self._text or self._text.was_rewritten():
            self._text, self.reading = None, Reading(replaces=self.reading.content)
            if is_parquet(self._path):
                yield from self._read_parquet()
                return
            if self._path.stat().st_size < len(b"PAR1\x15"):  # Its format does not show yet.
                return
            columns = {"required": self._format.required, "optional": self._format.optional}
            self._text = GrowingFile(self._path, self._format.dialect, **columns)
        yield from map(self._read_lines, self._text.read())

    def unfinished(self) -> list[pa.RecordBatch]:
        """The event in a last line that has no line break, if it reads as one."""
        return self._read_lines(self._text.unfinished()).events if self._text else []

    def _read_parquet(self) -> Iterator[Read]:
        try:
            log = open_log(self._path, expected=self._format.required)
        except NoRows:
            return
        optional = [name for name in self._format.optional if names.is_among(name, log.columns)]
        yield from map(self._format.read, log.batches([*self._format.required, *optional]))

    def _read_lines(self, lines: Lines) -> Read:
        if not (rows := len(lines.arrays[0])):
            return Read([], lines.bad_lines)
        chunk = Chunk(rows=rows, arrays=lines.arrays, locate=str)
        columns = [*self._format.required, *self._format.optional]
        events, bad_rows = self._format.read(Batch(str(self._path), columns, chunk, LogState()))
        return Read(events, lines.bad_lines + bad_rows)
