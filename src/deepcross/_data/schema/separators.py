"""Find the character that joins the lists in a column of text, if it holds lists."""

import re
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.schema.hints import Hint, hint_from_name, is_named_like_list
from deepcross._data.schema.value_counts import ValueCounts
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR
from deepcross._data.values.numbers import NUMBER, is_number
from deepcross._errors import DeepcrossError

# The separators that are looked for, with their names. The rarest in ordinary text come first.
_NAMES = {"|": "bar", "\x02": "Ctrl-B", "^": "caret", ";": "semicolon", ",": "comma", " ": "space"}
_HARD_TO_TYPE = {"tab": "\t", r"\t": "\t", r"\x02": "\x02", r"\002": "\x02"}
_ALWAYS_SEPARATE = "|\x02"
_COMMON_IN_TEXT = " ,.-/:_"

_EXAMINED_BYTES = 200_000
_MIN_FREE_SHARE = 0.75  # In "Paris, France", at most half of the items are free.
_ID = re.compile(r"[A-Za-z_:-]*\d[\w:-]*")
_FRACTION = re.compile(r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?")


class _Evidence(IntEnum):
    none = auto()
    some = auto()  # Enough for a separator that the user gave, or for advice.
    plain = auto()


def given_separator(setting: str) -> str | None:
    r"""The character that the setting `list_separator` stands for, or None for "auto".

    >>> [given_separator(setting) for setting in ("auto", "^", "space", "ctrl-b")]
    [None, '^', ' ', '\x02']
    """
    if setting == "auto":
        return None
    by_name = {name.lower(): character for character, name in _NAMES.items()} | _HARD_TO_TYPE
    separator = by_name.get(setting.lower(), setting)
    if len(separator) != 1 or separator.isalnum() or not "\0" < separator < "\ud800":
        raise DeepcrossError(
            f"a list's separator is one character, and no letter or digit. This is {setting!r}.\n"
            "Give one such as --list-separator ';' or --list-separator space"
        )
    return separator


def describe_separator(separator: str) -> str:
    name = _NAMES.get(separator, repr(separator))
    return f"a {name}" if name.islower() and name.isalpha() else name


def plain_separator(name: str, values: ValueCounts, given: str | None) -> str | None:
    """The separator of a column that plainly holds lists, or None.

    One that the user has `given` needs less evidence, and leaves only the bar to look for.
    """
    for separator in [given, LIST_SEPARATOR] if given else _NAMES:
        if not _is_common(values, separator):
            continue
        is_given = separator == given
        if separator in _ALWAYS_SEPARATE or (is_given and separator not in _COMMON_IN_TEXT):
            return separator
        if _evidence(name, values, separator) >= (_Evidence.some if is_given else _Evidence.plain):
            return separator
    return None


def suspected_separator(name: str, values: ValueCounts) -> str | None:
    """A separator that the column has some evidence for, or None."""
    common = (separator for separator in _NAMES if _is_common(values, separator))
    return next((s for s in common if _evidence(name, values, s) >= _Evidence.some), None)


def likeliest_separator(name: str, values: ValueCounts, given: str | None) -> str:
    """The separator of a column that is known to hold lists."""
    if given:
        has_only_bars = _occurs(values, LIST_SEPARATOR) and not _occurs(values, given)
        return LIST_SEPARATOR if has_only_bars else given
    if separator := plain_separator(name, values, given=None):
        return separator
    # Items often hold spaces, so even a rare other character is likelier.
    present = [separator for separator in _NAMES if _occurs(values, separator)]
    common = [s for s in present if s != " " and _is_common(values, s)]
    return next(iter(common or present), LIST_SEPARATOR)


def _occurs(values: ValueCounts, separator: str) -> bool:
    return bool(values.containing(separator).rows)


def _is_common(values: ValueCounts, separator: str) -> bool:
    """Whether at least 1% of the cells hold the separator."""
    return 100 * values.containing(separator).rows >= values.rows > 0


def _evidence(name: str, values: ValueCounts, separator: str) -> _Evidence:
    """How clearly the pieces between separators are items, and not parts of a phrase or a number.

    An item is free: it also stands alone in a cell, or comes first in one list and later in
    another. Ids may be too many to recur in a sample, and show themselves by their shape.
    """
    joined = values.containing(separator).text
    examined = joined[: max(1, int(np.searchsorted(cells.offsets(joined), _EXAMINED_BYTES)))]
    split = ([item.strip() for item in cell.split(separator)] for cell in examined.to_pylist())
    lists = [items for pieces in split if len(items := list(filter(None, pieces))) > 1]
    items = [item for items in lists for item in items]
    if not items or 2 * sum(bool(_FRACTION.fullmatch(item)) for item in items) > len(items):
        return _Evidence.none

    is_alone = np.asarray(pc.is_in(pa.array(items), values.text))
    movable = {items[0] for items in lists} & {item for items in lists for item in items[1:]}
    is_free = is_alone | [item in movable for item in items]
    lengths = set(map(len, lists))
    are_ids = all(map(_ID.fullmatch, items))
    if is_free.mean() < _MIN_FREE_SHARE and not (are_ids and len(lengths) > 3):
        return _Evidence.none

    if 2 * pc.match_substring_regex(examined, f"^{NUMBER}$").true_count > len(examined):
        return _evidence_against_numbers(name, lists, separator)
    if separator == " " and not are_ids and is_alone.mean() < _MIN_FREE_SHARE:
        return _Evidence.some  # The words of sentences are free too, but few stand alone.
    if separator in _COMMON_IN_TEXT and lengths == {2} and not is_alone.any():
        return _Evidence.some  # In pairs such as "JFK,LAX", the order may matter.
    return _Evidence.plain


def _evidence_against_numbers(name: str, lists: list[list[str]], separator: str) -> _Evidence:
    """The evidence for lists such as "12,65" or "101 205", which could also be numbers."""
    if sum(not is_number(separator.join(items)) for items in lists) >= 3:
        return _Evidence.plain
    later_items = {item for items in lists for item in items[1:]}
    has_leading_zero = any(re.match(r"0\d", item) for item in later_items)
    if has_leading_zero or hint_from_name(name) is Hint.quantity:
        return _Evidence.none
    # Numbers with one decimal have ten endings. Those with more would show a leading zero.
    return _Evidence.plain if len(later_items) > 10 or is_named_like_list(name) else _Evidence.some
