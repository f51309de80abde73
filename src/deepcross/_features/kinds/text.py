"""A text, such as a title: the mean of its words' embeddings."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._data.values.words import to_words
from deepcross._features.fields import Field
from deepcross._features.kinds.pooled import PooledFeature
from deepcross._settings import Role, Settings


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TextFeature(PooledFeature):
    role = Role.text

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        return cls(column=column.name, fields=(Field.empty(column.name, pa.string(), pooled=True),))

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        return {self.field.name: batch.convert(self.column, to_words)}

    def joined(self, items: list[str]) -> str:
        return " ".join(items)
