"""The sources that have an embedding, and which of their values get a line in the table."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deepcross._features.sources import Source
from deepcross._features.vocabulary import UNKNOWN_ID, Vocabulary
from deepcross._settings import SMALL_LOG, Role, Settings


@dataclass(repr=False)
class Field:
    source: Source
    vocabulary: Vocabulary
    # Each id's line in this field's part of the table. Rare values share line 0 with unknown ones.
    lines: np.ndarray
    size: int = 0

    @classmethod
    def first(
        cls, source: Source, vocabulary: Vocabulary, counts: np.ndarray, settings: Settings
    ) -> Self:
        """A line for each id that has `min_count` of those counts. The size is yet to be set."""
        return cls(source, vocabulary, _lines(counts >= settings.min_count))

    def grown(self, vocabulary: Vocabulary, counts: np.ndarray, settings: Settings) -> Self:
        """Likewise, but a value that has a line keeps one for as long as it is known."""
        had_line = self.lines[self.vocabulary.ids_of(vocabulary)] > 0
        lines = _lines(had_line | (counts >= settings.min_count))
        return replace(self, vocabulary=vocabulary, lines=lines)

    def lines_in(self, older: Self) -> np.ndarray:
        """For each of these lines, the line that its value had. A new value had line 0."""
        ids = older.vocabulary.ids_of(self.vocabulary)[self.lines > 0]
        return np.append(0, older.lines[ids])

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def column(self) -> str:
        return self.source.column

    @property
    def role(self) -> Role:
        return self.source.role

    @functools.cached_property
    def num_embeddings(self) -> int:
        return int(self.lines.max()) + 1


def _lines(is_embedded: np.ndarray) -> np.ndarray:
    is_embedded[UNKNOWN_ID] = False
    return np.asarray(np.cumsum(is_embedded) * is_embedded, np.int32)


def embedding_size(settings: Settings, lines: int, rows: int, fields: int) -> int:
    if settings.embedding_size == "paper":
        return round(6 * math.pow(lines, 0.25))
    if settings.embedding_size != "auto":
        return settings.embedding_size
    # A wide embedding pays only where there are many values, and many rows to each.
    wanted = 3 * math.sqrt(min(lines, rows / lines))
    widest = 8 if rows < SMALL_LOG else 32 if fields <= 16 else 16
    return min(widest, 8 * max(1, math.ceil(wanted / 8)))
