"""Find the keys of a request that look like mistakes, for the reply's warnings."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from deepcross._data.limits import MAX_COLUMNS
from deepcross._errors import did_you_mean

MAX_WARNINGS = 20  # Of each kind.
MAX_KEY_LENGTH = 100  # A longer key is not compared with the columns.
MIN_LETTERS = 3  # A name with fewer, such as "C1", is one slip away from too many others.
LONG_NAME = 8  # From this length, two characters side by side may be wrong.

# What is left of a name around a slip: the text before it, any swapped pair, and the text after it.
Pattern = tuple[str, str, str]


def unknown_keys(request: Mapping[str, object], known: Sequence[str]) -> list[str]:
    """Warn of each top-level key that the route does not read.

    >>> unknown_keys({"candidates": [], "top_k": 1}, ["candidates", "top"])
    ['the key "top_k" is ignored. Did you mean "top"?']
    """
    unknown = itertools.islice((key[:80] for key in request if key not in known), MAX_WARNINGS)
    return [f'the key "{key}" is ignored. {did_you_mean(key, known)}' for key in unknown]


def near_misses(
    rows: Sequence[Mapping[str, object]],
    keys: set[str],
    columns: tuple[str, ...],
    place: str = "row {}",
) -> list[str]:
    """Warn of each of the rows' `keys` that is nearly the name of a column that its row lacks.

    A warning names the first such row by `place`, with its number for any `{}`.

    >>> rows = [{"site": "a", "sites": 2}, {"stie": "b"}]
    >>> near_misses(rows, {"site", "sites", "stie"}, ("site", "price"))
    ['row 1: the key "stie" is ignored. Did you mean "site"?']
    """
    others = sorted(key for key in keys.difference(columns) if len(key) <= MAX_KEY_LENGTH)
    suspects = {key: near for key in others[:MAX_COLUMNS] if (near := _near_columns(key, columns))}
    warnings = []
    for number, row in enumerate(rows if suspects else []):
        for key in filter(suspects.__contains__, row):
            if lacking := [column for column in suspects[key] if column not in row]:
                where = place.format(number)
                warnings.append(
                    f'{where}: the key "{key}" is ignored. Did you mean "{lacking[0]}"?'
                )
                del suspects[key]
    return warnings[:MAX_WARNINGS]


@lru_cache(maxsize=2 * MAX_COLUMNS)  # A client sends the same extra keys in every request.
def _near_columns(key: str, columns: tuple[str, ...]) -> list[str]:
    """The columns that `key` may be meant for. Names that differ only in a number are distinct."""
    name, index = _fold(key), _index(columns)
    near = {column for pattern in _patterns(name, width=2) for column in index.get(pattern, ())}
    if same := [column for column in near if _fold(column) == name]:
        return sorted(same)
    return sorted(column for column in near if _letters(_fold(column)) != _letters(name))


@lru_cache(maxsize=2)
def _index(columns: tuple[str, ...]) -> dict[Pattern, list[str]]:
    """The columns by their patterns, so that a key's cost does not grow with their number."""
    index = defaultdict(list)
    for column in columns:
        name = _fold(column)
        if len(_letters(name)) < MIN_LETTERS:
            index[name, "", ""].append(column)
        else:
            for pattern in _patterns(name, width=2 if len(name) >= LONG_NAME else 1):
                index[pattern].append(column)
    return index


def _patterns(name: str, width: int) -> Iterator[Pattern]:
    """Two names share a pattern if they differ in one run of `width` characters, or by a swap."""
    for start in range(len(name) + 1):
        for end in range(start, start + width + 1):
            yield name[:start], "", name[end:]
        yield name[:start], "".join(sorted(name[start : start + 2])), name[start + 2 :]


def _fold(name: str) -> str:
    """Drop case and punctuation, so that `adId` and `Ad ID` equal `ad_id`."""
    return re.sub(r"[\W_]", "", name.casefold())


def _letters(name: str) -> str:
    return re.sub(r"\d", "", name)
