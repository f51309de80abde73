"""Column names: making them, checking them and matching them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from deepcross._data.limits import MAX_COLUMNS
from deepcross._errors import DeepcrossError


def numbered(count: int) -> list[str]:
    """The default names for columns without a header: c0, c1 and so on."""
    return [f"c{position}" for position in range(count)]


def is_numbered(name: str) -> bool:
    """Whether this is one of the default names that `numbered` makes."""
    return re.fullmatch(r"c\d+", name) is not None


def tidy(names: Iterable[object]) -> list[str]:
    """Convert names to trimmed text, and name each unnamed column after its position.

    >>> tidy(["", " ad ", 7])
    ['unnamed_0', 'ad', '7']
    """
    return [str(name).strip() or f"unnamed_{position}" for position, name in enumerate(names)]


def check(names: Sequence[str], source: str) -> None:
    """Refuse too many columns, or two with one name."""
    if len(names) > MAX_COLUMNS:
        raise DeepcrossError(
            f"{source} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.\n"
            "Keep one column to a feature: categories need no one-hot encoding."
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise DeepcrossError(
                f'{source} has {count} columns named "{name}".\nGive each its own name.'
            )


def fold(name: str) -> str:
    """Normalise a name for comparison: ignore case, and treat spaces as underscores."""
    if is_numbered(name):  # The default name "c1" must not match a real column named "C1".
        return f"#{name}"
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def is_among(name: str, present: Iterable[str]) -> bool:
    return bool(match([name], present))


def match(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to a present one: an exact match, or else the only match after `fold`.

    A name with no match is left out, and no present name is used twice.

    >>> match(["ad", "user_id", "site"], ["User ID", "ad"])
    {'ad': 'ad', 'user_id': 'User ID'}
    """
    unused = set(present)
    names = list(dict.fromkeys(wanted))
    pairs = {name: name for name in names if name in unused}
    unpaired = [name for name in names if name not in unused]
    unused -= pairs.keys()
    for name in unpaired:
        spellings = [other for other in unused if fold(other) == fold(name)]
        if len(spellings) == 1:
            pairs[name] = spellings[0]
            unused.remove(spellings[0])
    return pairs
