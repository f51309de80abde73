"""What a column's name suggests about it."""

import re
from enum import Enum, auto


class Hint(Enum):
    row_id = auto()
    code = auto()
    quantity = auto()
    none = auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDS = _words("id ids uid uuid guid key hash index idx")
_ROWS = _words("row record line impression request event log transaction auction sample")
_CODES = _words(
    "code zip zipcode postcode type kind category cat class group segment status sku"
    " user customer member visitor session item product movie ad advertiser publisher creative"
    " site app device brand shop store seller country region state city"
)
_TALLIES = _words("count cnt num n total sum mean avg min max per")
_QUANTITIES = _TALLIES | _words(
    "price cost amount bid budget revenue spend income"
    " salary balance age year years days hours minutes seconds duration length size width height"
    " weight distance score rate ratio quantity qty clicks views visits impressions"
)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def hint_from(name: str) -> Hint:
    """Read a name by its words. The last one says most: a ``price_id`` is an id.

    >>> [hint_from(name).name for name in ("ID", "priceId", "user_age", "num_user", "x")]
    ['row_id', 'code', 'quantity', 'quantity', 'none']
    """
    words = words_of(name)
    if not words:
        return Hint.none
    *leading, last = words
    if last.removesuffix("id") in _ROWS | _CODES and last.endswith("id"):  # As in "userid".
        leading, last = [*leading, last.removesuffix("id")], "id"
    if words == ["unnamed"] or (last in _IDS | {"row"} and _ROWS.issuperset(leading)):
        return Hint.row_id
    if _TALLIES.intersection(leading) or last in _QUANTITIES:
        return Hint.code if last == "id" else Hint.quantity
    if last in _IDS | _CODES or words[0] == "id":
        return Hint.code
    return Hint.quantity if _QUANTITIES.intersection(leading) else Hint.none
