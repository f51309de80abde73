"""Texts to words, in the graph. It repeats `_data.values.words`.

ONNX cannot replace a character, and its operator for letter case needs a locale. What it can do is
split at one fixed delimiter. So each word break and each capital has a step of its own, and a tree
of tests takes a word only to the steps of the characters that it holds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deepcross._data.limits import MAX_CELL_BYTES
from deepcross._data.values.words import NULL_TEXT, WORD_BREAKS, any_of, lower_cases
from deepcross._export.graph import Value
from deepcross._export.values import canonical

BRANCHES = 6  # Of each node in the tree of tests.
MAX_SPLITS = 256  # At a time, since every piece is padded to the most parts that any has.


class _Pieces(NamedTuple):
    """The pieces of all the texts, in no order, with the row that each came from."""

    texts: Value
    rows: Value

    def where(self, mask: Value) -> "_Pieces":
        return _Pieces(*(vector.op("Compress", mask, axis=0) for vector in self))

    def followed_by(self, other: "_Pieces") -> "_Pieces":
        graph = self.texts.graph
        return _Pieces(*(graph.join(pair, axis=0) for pair in zip(self, other, strict=True)))


def words_of(texts: Value, known_words: Sequence[str]) -> Value:
    """Each text's words in any order, as `(n, most words + 1)`, padded with empty texts.

    A word that cannot be among the `known_words` may keep some of its capitals.
    """
    texts = canonical(texts)
    texts = texts.op("Equal", [NULL_TEXT]).where([""], texts)
    rows = _positions(texts)
    pieces = _split(_Pieces(texts, rows), " ", max_splits=MAX_CELL_BYTES)
    pieces = _for_each_character(pieces, sorted(set(WORD_BREAKS)), _split, repeats=MAX_CELL_BYTES)

    letters = set("".join(known_words))
    if capitals := [capital for capital, lower in lower_cases().items() if lower in letters]:
        longest = max(map(len, known_words))
        pieces = _for_each_character(pieces, capitals, _lower_first, repeats=longest)
    padding = _Pieces(texts.graph.op("Expand", [""], texts.op("Shape")), rows)
    return _by_row(pieces.followed_by(padding), row_count=texts.op("Shape"))


def _for_each_character(
    pieces: _Pieces,
    characters: Sequence[str],
    change: Callable[[_Pieces, str], _Pieces],
    *,
    repeats: int,
) -> _Pieces:
    """For each character, `change` the pieces that hold it, up to `repeats` times while any do."""
    is_leaf = len(characters) == 1

    def holders(texts: Value) -> Value:
        return texts.op("RegexFullMatch", pattern=f"(?s).*{any_of(characters)}.*")

    def step(texts: Value, rows: Value) -> tuple[Value, _Pieces]:
        mask = holders(texts) if is_leaf else first_mask
        chosen = _Pieces(texts, rows).where(mask)
        if is_leaf:
            chosen = change(chosen, characters[0])
            goes_on = holders(chosen.texts).any()
        else:
            for branch in _branches(characters):
                chosen = _for_each_character(chosen, branch, change, repeats=repeats)
            goes_on = texts.graph.op("Identity", False)
        return goes_on, _Pieces(texts, rows).where(mask.op("Not")).followed_by(chosen)

    first_mask = holders(pieces.texts)
    changed = pieces.texts.graph.loop(
        step, pieces, dtypes=[object, np.int64], condition=first_mask.any(), limit=repeats
    )
    return _Pieces(*changed)


def _branches(characters: Sequence[str]) -> list[Sequence[str]]:
    size = 1
    while size * BRANCHES < len(characters):
        size *= BRANCHES
    return [characters[start : start + size] for start in range(0, len(characters), size)]


def _split(pieces: _Pieces, delimiter: str, max_splits: int = MAX_SPLITS) -> _Pieces:
    """Cut each piece at the delimiter, and drop the empty parts."""
    parts = pieces.texts.op("StringConcat", [delimiter]).split(delimiter, maxsplit=max_splits)
    places = parts.op("Equal", [""]).op("Not").op("NonZero").op("Transpose")
    return _Pieces(parts.op("GatherND", places), pieces.rows.op("Gather", places.columns(0)))


def _lower_first(pieces: _Pieces, capital: str) -> _Pieces:
    """Lower-case the first occurrence of a capital that each piece holds."""
    parts = pieces.texts.split(capital, maxsplit=1)
    start = parts.columns(0).op("StringConcat", [lower_cases()[capital]])
    return _Pieces(start.op("StringConcat", parts.columns(1)), pieces.rows)


def _by_row(pieces: _Pieces, *, row_count: Value) -> Value:
    """A matrix with each row's pieces, padded with empty texts."""
    graph, count = pieces.rows.graph, pieces.rows.op("Shape")
    order = graph.fresh_name()
    rows = pieces.rows.op("TopK", count, largest=0, more_outputs=[order])
    zeros, ones = graph.op("Expand", 0, row_count), graph.op("Expand", 1, count)
    lengths = zeros.op("ScatterElements", rows, ones, reduction="add")
    starts = lengths.op("CumSum", 0, exclusive=1)
    places = graph.stack([rows, _positions(rows) - starts.op("Gather", rows)]).transpose()
    blank = graph.op("Expand", [""], graph.join([row_count, lengths.op("ReduceMax")], axis=0))
    return blank.op("ScatterND", places, pieces.texts.op("Gather", Value(graph, order)))


def _positions(vector: Value) -> Value:
    return vector.graph.op("Range", 0, vector.op("Size"), 1)
