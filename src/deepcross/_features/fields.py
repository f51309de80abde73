"""A field: a set of categorical values, of which the frequent ones have embeddings."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._features.layout import EmbeddingSlot
from deepcross._features.rows import ids_column, items_of, keys_column, map_items
from deepcross._features.vocabulary import FIRST_ID, UNKNOWN_ID, Vocabulary
from deepcross._settings import SMALL_LOG, Settings


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Field:
    """The embedded values of a column, or of one `part` of it, such as the hour of a time."""

    column: str
    part: str = ""
    pooled: bool = False  # Whether a row holds a list of values, whose embeddings are averaged.
    vocabulary: Vocabulary
    # For each id, its row among this field's embeddings. Rare values share row 0 with unknown ones.
    embedding_rows: np.ndarray
    size: int = 0  # Of an embedding. It is chosen once the values have been counted.

    @classmethod
    def empty(
        cls, column: str, value_type: pa.DataType, *, part: str = "", pooled: bool = False
    ) -> Self:
        """A field that knows no value yet. Its values are texts or doubles."""
        return cls(
            column=column,
            part=part,
            pooled=pooled,
            vocabulary=Vocabulary.empty(value_type),
            embedding_rows=np.zeros(FIRST_ID, np.int32),
        )

    @property
    def name(self) -> str:
        return f"{self.column}\t{self.part}" if self.part else self.column

    @functools.cached_property
    def num_embeddings(self) -> int:
        return int(self.embedding_rows.max()) + 1

    @property
    def slot(self) -> EmbeddingSlot:
        return EmbeddingSlot(self.name, self.column, self.num_embeddings, self.size, self.pooled)

    def ids(self, rows: pa.RecordBatch) -> pa.Array:
        """This field's ids, or lists of ids, in some encoded rows."""
        return rows[ids_column(self.name)]

    def encode(self, keys: pa.Array) -> pa.Array:
        """The ids of hashed texts, or of numbers."""
        look_up = self.vocabulary.ids if self.vocabulary.holds_text else self.vocabulary.number_ids
        return map_items(keys, lambda items: look_up(items.to_numpy()))

    def look_up_embeddings(self, rows: pa.RecordBatch) -> pa.Array:
        """The embedding row of each of this field's ids in some encoded rows."""
        return map_items(self.ids(rows), lambda ids: self.embedding_rows.take(ids.to_numpy()))

    def with_vocabulary(self, vocabulary: Vocabulary) -> Self:
        """The field for a new vocabulary. A value that had an embedding keeps one."""
        had_embedding = self.embedding_rows[self.vocabulary.ids_of(vocabulary)] > 0
        return replace(self, vocabulary=vocabulary, embedding_rows=_numbered(had_embedding))

    def with_embeddings(self, is_frequent: np.ndarray) -> Self:
        """The field with an embedding for each frequent id, beside those that it has."""
        return replace(self, embedding_rows=_numbered((self.embedding_rows > 0) | is_frequent))

    def previous_rows(self, previous: Self) -> np.ndarray:
        """For each embedding, its value's row in an earlier state of the field, or 0 if none."""
        ids = previous.vocabulary.ids_of(self.vocabulary)[self.embedding_rows > 0]
        return np.append(0, previous.embedding_rows[ids])


def count_ids(fields: Iterable[Field], keys: Iterable[pa.RecordBatch]) -> dict[Field, np.ndarray]:
    """How often each id of each field occurs, in rows that `Feature.read_keys` has read."""
    counts = {field: np.zeros(len(field.vocabulary)) for field in fields}
    for block in keys:
        for field, total in counts.items():
            ids = items_of(field.encode(block[keys_column(field.name)]))
            total += np.bincount(ids, minlength=len(total))
    return counts


def _numbered(has_embedding: np.ndarray) -> np.ndarray:
    """Rows 1, 2, 3... for the ids that have an embedding, and row 0 for the rest."""
    has_embedding[UNKNOWN_ID] = False
    return np.asarray(np.cumsum(has_embedding) * has_embedding, np.int32)


def embedding_size(settings: Settings, *, num_embeddings: int, lookups: int, fields: int) -> int:
    """The size for a field whose embeddings are looked up so many times in an epoch."""
    if settings.embedding_size == "paper":
        return round(6 * math.pow(num_embeddings, 0.25))
    if settings.embedding_size != "auto":
        return settings.embedding_size
    if lookups < SMALL_LOG:
        return 8
    # A wide embedding pays only where there are many values, and many rows to each.
    wanted = 3 * math.sqrt(min(num_embeddings, lookups / num_embeddings))
    if fields <= 16:
        return min(32, 8 * math.ceil(wanted / 8))
    # On a wide log the input's width decides the time, so a field of few values gets less of it.
    return min(16, 8 * math.ceil(wanted / 8), 4 * math.ceil(math.sqrt(num_embeddings) / 4))
