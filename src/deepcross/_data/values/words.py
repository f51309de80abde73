"""Convert text to lower-case words, by a rule that the ONNX export can repeat exactly.

A text is cut at each of a fixed set of characters, and each letter is lower-cased by itself.
Neither step depends on a language or a locale.
"""

import functools
import string
import sys
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.values import cells
from deepcross._data.values.categories import to_categories

# Stored models hold the words that these gave, so the set must never change.
WORD_BREAKS = (
    string.whitespace
    + string.punctuation
    + "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"  # More spaces and line ends.
    + "".join(map(chr, range(0x2000, 0x200C)))  # Spaces of every width, down to none.
    + "\u200e\u200f"  # Marks of the direction of writing.
    + "¡¿«»‹›‘’‚“”„‐‑–—―…·•"
    + "\u037e\u0387\u055d\u0589\u05be"  # Greek, Armenian and Hebrew punctuation.
    + "\u060c\u061b\u061f\u06d4\u0964\u0965\u1361\u1362\u1363"  # Arabic, Indic and Ethiopic.
    + "、。「」『』【】！（），：；？"
)
NULL_TEXT = r"\N"  # As Hive writes a missing value.


def to_words(array: pa.Array) -> pa.ListArray:
    """Convert a column to lists of words, with an empty list for missing.

    >>> to_words(pa.array(["L'Été (1995)", "?!", None])).to_pylist()
    [['l', 'été', '1995'], [], []]
    """
    text = to_categories(array, respellings={NULL_TEXT: ""})
    return cells.map_distinct(text.fill_null(""), _split)


def any_of(characters: Iterable[str]) -> str:
    r"""A pattern of RE2, which Arrow and ONNX both use, that matches one of the characters.

    >>> print(any_of("]é"))
    [\x{5d}\x{e9}]
    """
    return "[" + "".join(rf"\x{{{ord(character):x}}}" for character in characters) + "]"


@functools.cache
def lower_cases() -> dict[str, str]:
    """Each character that words never hold, with the letter that takes its place."""
    points = np.r_[:0xD800, 0xE000 : sys.maxunicode + 1].astype("<u4")  # All but surrogates.
    every = points.tobytes().decode("utf-32-le")
    lowered = _lower_case(pa.array([every]))[0].as_py()
    changed = np.flatnonzero(np.frombuffer(lowered.encode("utf-32-le"), "<u4") != points)
    return {every[position]: lowered[position] for position in changed}


def _lower_case(text: pa.StringArray) -> pa.StringArray:
    """Going by way of the capital joins the letters that share one, such as σ and ς, or i and ı."""
    return pc.utf8_lower(pc.utf8_upper(text))


def _split(text: pa.StringArray) -> pa.ListArray:
    spaced = pc.replace_substring_regex(_lower_case(text), f"{any_of(WORD_BREAKS)}+", " ")
    return pc.split_pattern(cells.empty_to_null(pc.ascii_trim(spaced, " ")), " ").fill_null([])
