"""What history counts, and how it reads that from raw rows.

A row is read as its time and the keys of its user and items. An event is such a row with its clicks
and the rows that it stands for. Times and durations are whole milliseconds, held in doubles.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column, column_named, names
from deepcross._data.values.times import COUNT
from deepcross._errors import DeepcrossError
from deepcross._features.keys import MISSING, combined_keys, text_keys
from deepcross._settings import Settings

SECOND = 1000.0
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
HALF_LIVES = (15 * MINUTE, 3 * HOUR, 7 * DAY)

# The columns of rows and events. Their names are part of the stored format.
TIME, CLICKS, ROWS = "history:time", "history:clicks", "history:rows"
GROUP = "history:group"

Subject = tuple[str, ...]  # The columns whose values share a set of counters.
ALL_ROWS: Subject = ()


class HistorySpec(msgspec.Struct, frozen=True, kw_only=True):
    """The columns and rules of a model's history. These names are part of the stored format."""

    time: str
    time_form: str
    user: str  # "" if there is none.
    items: tuple[str, ...]
    delay: float
    max_keys: int  # Of each subject.
    half_lives: tuple[float, ...] = HALF_LIVES

    @property
    def key_columns(self) -> list[str]:
        return [self.user, *self.items] if self.user else list(self.items)

    @property
    def columns(self) -> list[str]:
        """The raw columns that it reads."""
        return [self.time, *self.key_columns]

    @property
    def subjects(self) -> list[Subject]:
        """All rows together, the user, each item, and the user with each item."""
        pairs = [(self.user, item) for item in self.items if self.user]
        return [ALL_ROWS, *((column,) for column in self.key_columns), *pairs]

    @property
    def row_columns(self) -> list[str]:
        """The columns that `rows` makes."""
        return [TIME, *map(_key_column, self.key_columns)]

    def rows(self, seconds: np.ndarray, keys: Sequence[np.ndarray]) -> pa.RecordBatch:
        """Rows with these times since 1970, and these keys of the `key_columns`."""
        return pa.record_batch([np.round(seconds * SECOND), *keys], names=self.row_columns)

    def read_rows(self, batch: Batch, group: str = "") -> pa.RecordBatch:
        """The rows of a raw batch. A missing time is NaN."""
        keys = [text_keys(batch.categories(column)) for column in self.key_columns]
        rows = self.rows(batch.times(self.time, self.time_form).instant, keys)
        return (
            rows.append_column(GROUP, pa.array(text_keys(batch.categories(group))))
            if group
            else rows
        )

    def read_events(
        self, batch: Batch, labels: np.ndarray, counts: np.ndarray | None, group: str = ""
    ) -> pa.RecordBatch:
        """The events of a raw batch. Each stands for its `counts` of rows, or for one."""
        batch.days_since_epoch(self.time, self.time_form)  # This refuses a missing time.
        counts = np.ones(len(batch)) if counts is None else counts.astype(np.float64)
        rows = self.read_rows(batch, group)
        return rows.append_column(CLICKS, pa.array(counts * labels)).append_column(
            ROWS, pa.array(counts)
        )

    def subject_keys(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        """Each subject's key in each row. It is `MISSING` if any of the subject's values is."""
        keys = [np.ones(len(rows), np.int64)]
        for subject in self.subjects[1:]:
            parts = [rows[_key_column(column)].to_numpy() for column in subject]
            keys.append(np.where(np.all(parts, axis=0), combined_keys(parts), MISSING))
        return keys


def spec_of(columns: Sequence[Column], settings: Settings) -> HistorySpec | None:
    """The history that the settings ask for, if any."""
    if not settings.history_columns:
        for name in ("delay", "history_size"):
            if getattr(settings, name) != getattr(Settings, name):
                raise DeepcrossError(
                    f"a {name} has no effect without history.\n"
                    "Give --user or --item, or leave it out."
                )
        return None
    if not (time := column_named(columns, settings.time)):
        raise DeepcrossError("history needs each row's time.\nName its column with --time.")
    if time.form == COUNT:
        raise DeepcrossError(
            f'column "{time.name}" only numbers the rows, and history needs to know how far apart '
            "they are.\nGive --time a column of dates, timestamps or Unix times."
        )
    known = [column.name for column in columns]

    def spelling(name: str) -> str:
        return names.match([name], known).get(name, "")

    return HistorySpec(
        time=time.name,
        time_form=time.form,
        user=spelling(settings.user),
        items=tuple(dict.fromkeys(map(spelling, settings.item))),
        delay=round(settings.delay_seconds * SECOND, 0),
        max_keys=settings.history_size,
    )


def times_of(rows: pa.RecordBatch) -> np.ndarray:
    return np.asarray(rows[TIME].to_numpy())


def _key_column(column: str) -> str:
    return f"history:key:{column}"
