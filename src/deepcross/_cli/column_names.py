"""Tell whether a flag's value names a column, before the settings that open the log are known."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

from deepcross._data import names, open_log
from deepcross._data.log import without_notes
from deepcross._data.readers.paths import list_files
from deepcross._data.window import Window
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._settings import Settings


def is_column_of(
    data: Sequence[str], dialect: Dialect, label: str | None
) -> Callable[[Settings, str], bool]:
    """A test for the names of the first file's columns. The file is opened only if it is used.

    The test also takes the settings, of which it reads only the window of time.
    """
    read_columns = functools.cache(lambda window: _first_columns(data, dialect, label, window))

    def is_column(settings: Settings, value: str) -> bool:
        window = Window.parse(settings.since, settings.until, time=settings.time)
        return names.is_among(value, read_columns(window))

    return is_column


def _first_columns(
    data: Sequence[str], dialect: Dialect, label: str | None, window: Window | None
) -> list[str]:
    """The columns of the first file that has rows. Notes and errors are left to the real read."""
    with without_notes():
        for part in list_files(data, window.may_reach) if window else list_files(data):
            with suppress(DeepcrossError):
                return open_log(part, dialect, expected=[label] if label else []).columns
    return []
