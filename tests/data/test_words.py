import hashlib
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import find_roles, open_log
from deepcross._data.values.words import WORD_BREAKS, lower_cases, to_words
from deepcross._settings import Settings


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("Bug's Life, A (1998)", "bug s life a 1998"),
        ("iPhone IPHONE «ÉTÉ» Straße", "iphone iphone été straße"),
        ("ΟΔΟΣ οδος\u037e", "οδοσ οδοσ"),
        ("Привет—МИР", "привет мир"),
        ("İSTANBUL Istanbul ılık", "istanbul istanbul ilik"),
        ("مرحبا، بالعالم؟", "مرحبا بالعالم"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("안녕하세요, 세계!", "안녕하세요 세계"),
        ("\ufeff a\tb\r\nc\xa0d\u3000e\u200bf ", "a b c d e f"),
        ("to be to be", "to be to be"),
        ("1995.0", "1995"),
        (1995.0, "1995"),
        ("?! ...", ""),
        (r"\N", ""),
        ("", ""),
        (None, ""),
    ],
)
def test_the_words_of_a_cell(cell, words):
    assert to_words(pa.array([cell])).to_pylist() == [words.split()]


def test_the_word_breaks_are_all_white_space_and_no_letter_and_never_change():
    spaces = {c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c)[0] == "Z"}
    assert spaces <= set(WORD_BREAKS)
    assert not any(unicodedata.category(c)[0] in "LMN" for c in WORD_BREAKS)
    assert hashlib.sha256("".join(sorted(WORD_BREAKS)).encode()).hexdigest()[:8] == "88dee638"


def test_a_lower_case_letter_is_final():
    """The graph may lower-case in any order, and the server gives it words that already are."""
    table = lower_cases()
    assert not set(table.values()) & {*table, *WORD_BREAKS}
    assert not set(table) & set(WORD_BREAKS)
    assert [table[capital] for capital in "AÉЖΣςİ"] == list("aéжσσi")


def titles(count):
    rng = np.random.default_rng(0)
    words = [f"{start}{end}" for start in "bcdfglmnprst" for end in ("at", "one", "ider", "ull")]
    return [" ".join(rng.choice(words, rng.integers(3, 7))).title() for _ in range(count)]


@pytest.mark.parametrize(
    ("cells", "settings", "role", "is_hinted"),
    [
        (titles(100) * 2, {}, "categorical", True),
        (titles(200), {}, "ignored", True),
        (titles(200), {"features": ["x", "ad"]}, "categorical", True),
        (titles(200), {"text": ["x"]}, "text", False),
        (titles(100) * 2, {"categorical": ["x"]}, "categorical", False),
        ([f"a{n} b{n} c{n}" for n in range(100)] * 2, {}, "categorical", False),
    ],
)
def test_sentences_get_a_hint(caplog, cells, settings, role, is_hinted):
    log = open_log(pa.table({"x": cells, "ad": ["a", "b"] * 100}))
    assert find_roles(log, None, Settings(**settings))[0].role == role
    assert ("give --text" in caplog.text) == is_hinted
