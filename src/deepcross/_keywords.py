"""Reword messages for Python, where a setting is a keyword.

Every message is written once, for the command line, with the setting as a `--flag`.
"""

import dataclasses
import functools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import get_origin

from deepcross._errors import DeepcrossError
from deepcross._settings import Settings

_SETTINGS = dataclasses.fields(Settings)
_LISTS = {field.name for field in _SETTINGS if get_origin(field.type) is tuple} | {"calibration"}
_SAME_NAMES = [
    *(field.name for field in _SETTINGS),
    *("against", "against_column", "by", "calibration", "events", "minutes", "output", "resume"),
    "top",
]
_KEYWORDS = {name.replace("_", "-"): name for name in _SAME_NAMES} | {
    "seed": "random_state",
    "from": "init_model",
    "label": "y",
    "valid": "X_val",
}
_HEADERS = {"header": True, "no-header": False}
_DIALECT_KEYS = ("delimiter", "encoding", "quoting")

_QUOTED = r"""  "[^"\n]*"  |  (?<!\w) '[^'\n]*'  """
# A flag is a word of a sentence. An item of a list, as in "Choose from: --time, ad", is the user's.
_FLAG = r"""
    (?: (?<=[A-Za-z]\ ) | (?: (?<=[,.;]\ ) | (?<=\.\n) ) (?=[a-z-]+\ [a-z]) )
    -- (?P<flag> [a-z]+ (?:-[a-z]+)* ) (?![\w/=-] | \.\w)
    (?: \  (?P<value> '[^'\n]*' | \d+ (?:[.,]\d+)* \b | "" )
      | \  (?P<word> tab | double | backslash | none | cp\d+ | utf-\d+ ) \b )?
"""

# The names of the user's columns, while this thread is in a call from Python.
_user_names: ContextVar[tuple[str, ...] | None] = ContextVar("user_names", default=None)


def reword(message: str, user_names: Iterable[str] = (), *, out: str = "out") -> str:
    """The message with keywords for flags. Quoted text and the `user_names` stay as they are.

    `out` is the keyword for `--out`, which differs from call to call.

    >>> reword('column "by --time" is sampled: give --negative-rate 0.1, or --seed.')
    'column "by --time" is sampled: give negative_rate=0.1, or random_state=.'
    """
    # Only a name of several words could pass for a part of a sentence.
    names = [re.escape(name) for name in user_names if re.search(r"\s--|--.*\s", name)]
    replacement = functools.partial(_keyword, keywords=_KEYWORDS | {"out": out})
    return re.sub("|".join([_QUOTED, *names, _FLAG]), replacement, message, flags=re.VERBOSE)


def _keyword(match: re.Match[str], keywords: Mapping[str, str]) -> str:
    flag = match["flag"]
    value = f'"{match["word"]}"' if match["word"] else match["value"] or ""
    if flag in _HEADERS:
        return f'dialect={{"header": {_HEADERS[flag]}}}'
    if flag in _DIALECT_KEYS:
        return f'dialect={{"{flag}": {value or "..."}}}'
    if (keyword := keywords.get(flag)) is None:
        return match[0]
    return f"{keyword}=[{value}]" if value and keyword in _LISTS else f"{keyword}={value}"


@contextmanager
def advising_keywords(user_names: Iterable[str], *, out: str = "out") -> Iterator[None]:
    """Reword the errors and the log records of the `with` block."""
    names = tuple(user_names)
    token = _user_names.set(names)
    try:
        yield
    except DeepcrossError as error:
        error.args = (reword(str(error), names, out=out),)
        raise
    finally:
        _user_names.reset(token)


def _reword_record(record: logging.LogRecord) -> bool:
    if (names := _user_names.get()) is not None:
        record.msg, record.args = reword(record.getMessage(), names), ()
    return True


logging.getLogger("deepcross").addFilter(_reword_record)
