"""Tell whether a flag's value names a column, before the settings that open the log are known."""

import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from deepcross._data import names, open_log
from deepcross._data.readers.paths import list_files
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError


def is_column_of(data: Sequence[str], dialect: Dialect, label: str | None) -> Callable[[str], bool]:
    """A test for the names of the first file's columns. The file is opened only if it is used."""
    read_columns = functools.cache(lambda: _first_columns(data, dialect, label))
    return lambda value: names.is_among(value, read_columns())


def _first_columns(data: Sequence[str], dialect: Dialect, label: str | None) -> list[str]:
    """The columns of the first file that has rows. Notes and errors are left to the real read."""
    logger = logging.getLogger("deepcross")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        for path in list_files(data):
            with suppress(DeepcrossError):
                return open_log(path, dialect, expected=[label] if label else []).columns
        return []
    finally:
        logger.disabled = was_disabled
