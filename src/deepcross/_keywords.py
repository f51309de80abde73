"""Reword messages for Python, where a setting is a keyword.

Every message is written once, for the command line, with the setting as a `--flag`.
"""

import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import get_origin

from deepcross._errors import DeepcrossError
from deepcross._settings import Settings

_SETTINGS = dataclasses.fields(Settings)
_LISTS = {field.name for field in _SETTINGS if get_origin(field.type) is tuple}
_KEYWORDS = {field.name.replace("_", "-"): field.name for field in _SETTINGS} | {
    "seed": "random_state",
    "from": "init_model",
    "valid": "X_val",
}

_QUOTED = r"""  "[^"\n]*"  |  (?<!\w) '[^'\n]*'  """
# A flag is a word of a sentence. An item of a list, as in "Choose from: --time, ad", is the user's.
_FLAG = r"""
    (?: (?<=[A-Za-z]\ ) | (?: (?<=[,.;]\ ) | (?<=\.\n) ) (?=[a-z-]+\ [a-z]) )
    -- (?P<flag> [a-z]+ (?:-[a-z]+)* ) (?![\w/=-] | \.\w)
    (?: \  (?P<value> '[^'\n]*' | \d+ (?:[.,]\d+)* \b ) )?
"""

# The names of the user's columns, while this thread is in a call from Python.
_user_names: ContextVar[tuple[str, ...] | None] = ContextVar("user_names", default=None)


def reword(message: str, user_names: Iterable[str] = ()) -> str:
    """The message with keywords for flags. Quoted text and the `user_names` stay as they are.

    >>> reword('column "by --time" is sampled: give --negative-rate 0.1, or --seed.')
    'column "by --time" is sampled: give negative_rate=0.1, or random_state=.'
    """
    # Only a name of several words could pass for a part of a sentence.
    names = [re.escape(name) for name in user_names if re.search(r"\s--|--.*\s", name)]
    return re.sub("|".join([_QUOTED, *names, _FLAG]), _keyword, message, flags=re.VERBOSE)


def _keyword(match: re.Match[str]) -> str:
    keyword, value = _KEYWORDS.get(match["flag"]), match["value"] or ""
    if keyword is None:
        return match[0]
    return f"{keyword}=[{value}]" if value and keyword in _LISTS else f"{keyword}={value}"


@contextmanager
def advising_keywords(user_names: Iterable[str]) -> Iterator[None]:
    """Reword the errors and the log records of the `with` block."""
    names = tuple(user_names)
    token = _user_names.set(names)
    try:
        yield
    except DeepcrossError as error:
        error.args = (reword(str(error), names),)
        raise
    finally:
        _user_names.reset(token)


def _reword_record(record: logging.LogRecord) -> bool:
    if (names := _user_names.get()) is not None:
        record.msg, record.args = reword(record.getMessage(), names), ()
    return True


logging.getLogger("deepcross").addFilter(_reword_record)
