"""What a column's name suggests about it."""

import re
from enum import Enum, auto


class Hint(Enum):
    """The kind of value that a column's name suggests."""

    row_id = auto()  # Identifies the row itself, as in "request_id".
    code = auto()  # Identifies a category, as in "ad_id" or "zip".
    quantity = auto()  # A count or a measurement, as in "price".
    none = auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID_WORDS = _words("id ids uid uuid guid key hash index idx")
_ROW_WORDS = _words("row record line impression request event log transaction auction sample")
_CODE_WORDS = _words(
    "code zip zipcode postcode type kind category cat class group segment status sku"
    " user customer member visitor session item product movie ad advertiser publisher creative"
    " site app device brand shop store seller country region state city"
    " adgroup adset adunit adslot placement lineitem cate categ subcat seg pid cid aid sid"
    " merchant vendor author artist album song video article genre tag topic keyword query url"
    " channel domain os browser platform carrier isp gender occupation language province district"
)
# A word that ends with one of these is a code too, as "usertype" and "subcategory" are.
_CODE_ENDINGS = ("type", "group", "code", "category", "class", "segment")
_LIST_WORDS = _words("list history tag tags genres categories keywords interests items ids")
_PREPOSITIONS = _words("by since on in for")
_AGGREGATE_WORDS = _words("count cnt num n total sum mean avg min max per")
_QUANTITY_WORDS = _AGGREGATE_WORDS | _words(
    "price cost amount bid budget revenue spend income"
    " salary balance age year years days hours minutes seconds duration length size width height"
    " weight distance score rate ratio quantity qty clicks views visits impressions"
)


def split_words(name: str) -> list[str]:
    """Split a snake_case or camelCase name into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_named_like_list(name: str) -> bool:
    return not _LIST_WORDS.isdisjoint(split_words(name)[-1:])


def hint_from_name(name: str) -> Hint:
    """Classify a column by the words in its name. The last counts most: a ``price_id`` is an id.

    >>> [hint_from_name(name).name for name in ("ID", "priceId", "user_age", "num_user", "x")]
    ['row_id', 'code', 'quantity', 'quantity', 'none']
    """
    words = split_words(name)
    if not words:
        return Hint.none
    *leading, last = words
    stem = last.removesuffix("id")
    if last.endswith("id") and stem in _ROW_WORDS | _CODE_WORDS:  # Split "userid" in two.
        leading.append(stem)
        last = "id"
    if words == ["unnamed"] or (last in _ID_WORDS | {"row"} and _ROW_WORDS.issuperset(leading)):
        return Hint.row_id
    # In "days_since_query", the word before the preposition says what the column holds.
    is_qualified = len(leading) > 1 and leading[-1] in _PREPOSITIONS
    if is_qualified and leading[-2] in _QUANTITY_WORDS and last != "id":
        return Hint.quantity
    if _AGGREGATE_WORDS.intersection(leading) or last in _QUANTITY_WORDS:
        return Hint.code if last == "id" else Hint.quantity
    if last in _ID_WORDS | _CODE_WORDS or last.endswith(_CODE_ENDINGS) or words[0] == "id":
        return Hint.code
    return Hint.quantity if _QUANTITY_WORDS.intersection(leading) else Hint.none
