"""Find the files, and the rows of each, that lie in a window of time."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from deepcross._data import names
from deepcross._data.log import Log, NoRows, missing_column, open_log, without_notes
from deepcross._data.readers.objects import drop_copies, fetch
from deepcross._data.readers.partitions import Period, has_missing_date, period_of
from deepcross._data.readers.parts import Part
from deepcross._data.readers.paths import Listable, describe, list_files
from deepcross._data.schema.roles import Column, column_named
from deepcross._data.schema.time_forms import detect_forms
from deepcross._data.values import times
from deepcross._data.values.categories import to_categories
from deepcross._data.window import Window
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._progress import progress
from deepcross._settings import Settings

logger = logging.getLogger("deepcross")


def window_of(settings: Settings, columns: Sequence[Column] = ()) -> Window | None:
    """The window that the settings give, if any. A model's `columns` tell the times' form."""
    time = column_named(columns, settings.time)
    form = time.form if time else ""
    return Window.parse(settings.since, settings.until, time=settings.time, form=form)


def parts_in(
    window: Window,
    paths: Sequence[Listable],
    dialect: Dialect,
    *,
    expected: Sequence[str] = (),
    label: str | None = None,
    scratch: str = "",
) -> list[Part]:
    """The files that have rows in the window, each with a mask if it also has others.

    `open_log` takes them, and should get the same `dialect`, `expected` and `label`.
    """
    listed = list_files(paths, window.may_reach)
    timed = [part for part in listed if _needs_times(part, window)]
    fetch((part.file for part in timed), scratch)
    chooser = _Chooser(window)
    logs: dict[Part, Log] = {}
    with without_notes():  # They come when the log is opened for good.
        for part in timed:
            with suppress(NoRows):
                logs[part] = _open_for_times(part, window, dialect, expected, label)
        chooser.find_form([log for log in logs.values() if chooser.has_time(log)])
        empty = set(timed) - logs.keys()
        chosen = list(chooser.choose([part for part in listed if part not in empty], logs))
    drop_copies({part.file for part in listed} - {part.file for part in chosen})
    chooser.report(describe(paths), is_empty=not chosen)
    return chosen


def rows_in(window: Window, log: Log) -> np.ndarray:
    """A mask of the rows of a frame that are in the window."""
    if not window.time:
        raise DeepcrossError(
            f"{log.name} has no time by which to choose rows {window}.\n"
            "Name the column of times with --time."
        )
    chooser = _Chooser(window)
    chooser.find_form([log])
    mask = chooser.mask(log)
    chooser.report(log.name, is_empty=not mask.any())
    return mask


def _needs_times(part: Part, window: Window) -> bool:
    """Whether the file must be read to tell which of its rows are in the window."""
    period = period_of(part.partition, window.time)
    if period and names.is_among(window.time, part.partition):
        return window.overlaps(period) and not window.covers(period)
    return bool(window.time)


def _open_for_times(
    part: Part, window: Window, dialect: Dialect, expected: Sequence[str], label: str | None
) -> Log:
    """A folder's value serves as the rows' time only if it is a moment, not a day or an hour."""
    if period_of(part.partition, window.time) and names.is_among(window.time, part.partition):
        own = [name for name in expected if not names.is_among(name, part.partition)]
        return open_log(Part(part.file, {}), dialect, expected=own, label=label)
    whole = replace(part, rows=None)
    return open_log(whole, dialect, expected=expected, label=label, partitions=True)


class _Chooser:
    """Applies a window to one file after another, and then says what it met."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._form = window.form
        self._earliest, self._latest = np.inf, -np.inf
        self._warnings: dict[str, str] = {}  # The first of each kind.

    def has_time(self, log: Log) -> bool:
        return names.is_among(self._window.time, log.columns)

    def find_form(self, logs: Sequence[Log]) -> None:
        """Read until the times fit one form. A date such as 03/04/2024 fits two."""
        name = self._window.time
        batches = (batch for log in logs for batch in log.batches([name]))
        while not self._form and (batch := next(batches, None)):
            text = batch.convert(name, to_categories).drop_null().unique()
            if len(text) and len(forms := detect_forms(name, text, is_known_time=True)) == 1:
                self._form = forms[0]
        self._form = self._form or times.ISO  # Reading a time that is not will name its row.
        if self._form == times.COUNT and logs:
            raise DeepcrossError(
                f'{logs[0].name}, column "{name}": its numbers give the rows an order, but no '
                f"dates, so none can be chosen {self._window}.\nGive --time a column of dates."
            )

    def choose(self, parts: Sequence[Part], logs: dict[Part, Log]) -> Iterator[Part]:
        """Go by a part's own times if its log has them, and otherwise by its folder."""
        with progress("Choosing rows") as advance:
            for part in parts:
                if (log := logs.get(part)) and self.has_time(log):
                    mask = self.mask(log, period_of(part.partition, self._window.time))
                    advance(len(mask))
                    if mask.any():
                        yield part if mask.all() else replace(part, rows=pa.array(mask))
                elif self._takes_folder(part, log):
                    yield part

    def mask(self, log: Log, folder: Period | None = None) -> np.ndarray:
        name = self._window.time
        start, end = self._window.span_of(folder) if folder else (-np.inf, np.inf)
        masks = [np.zeros(0, bool)]
        for batch in log.batches([name]):
            instants = batch.times(name, self._form).instant
            masks.append(self._window.contains(instants))
            known = instants[~np.isnan(instants)]
            self._earliest = known.min(initial=self._earliest)
            self._latest = known.max(initial=self._latest)
            if len(known) < len(instants):
                self._note_missing_times(log.name)
            if ((known < start) | (known >= end)).any():
                self._warnings.setdefault(
                    "misplaced",
                    f'{log.name} has rows whose "{name}" lies outside the date of its folder, so '
                    "the folders that were not opened may hold rows of the window too. If they are "
                    "named in local time, give the window its offset, as in 2024-03-15T00:00+01:00",
                )
        return np.concatenate(masks)

    def report(self, name: str, *, is_empty: bool) -> None:
        for warning in self._warnings.values():
            logger.warning(warning)
        if is_empty:
            found = ""
            if self._earliest <= self._latest:
                first, last = np.array([self._earliest, self._latest]).astype("datetime64[s]")
                found = f" The times that were read run from {first} to {last}, in UTC."
            raise NoRows(
                f"{name} has no rows {self._window}.{found}\nGive another --since or --until."
            )
        logger.info(f"{name}: reading only the rows {self._window}")

    def _takes_folder(self, part: Part, log: Log | None) -> bool:
        """Whether a file with no times of its own is in the window. Raise if nothing tells."""
        window, name = self._window, part.file.name
        if period := period_of(part.partition, window.time):
            if window.overlaps(period) and not window.covers(period):
                raise DeepcrossError(
                    f"{name} is in a folder for {period.start} to {period.end}, of which only a "
                    f"part is {window}.\n"
                    "Choose whole folders, or train with --time and a column of finer times."
                )
            return window.covers(period)
        if has_missing_date(part.partition, window.time):
            self._note_missing_times(name)
            return False
        if log:
            raise missing_column(window.time, log.columns, name)
        raise DeepcrossError(
            f"{name} has no time by which to choose rows {window}.\nTrain with --time and the "
            "column of times, or keep the files in folders such as date=2024-03-15"
        )

    def _note_missing_times(self, name: str) -> None:
        message = f"{name} has rows with no time. Such rows are in no window, and are left out."
        self._warnings.setdefault("missing", message)
