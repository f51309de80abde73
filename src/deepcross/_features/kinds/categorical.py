"""A category: one embedding for each row."""

from typing import Self

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._features.buckets import Buckets, most_common
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.vocabulary import MISSING_ID, UNKNOWN_ID
from deepcross._settings import Role, Settings


class CategoricalFeature(Feature):
    role = Role.categorical

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        return cls(column=column.name, fields=(Field.empty(column.name, pa.string()),))

    @property
    def field(self) -> Field:
        return self.fields[0]

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        return {self.field.name: batch.categories(self.column)}

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(self.field.ids(rows).to_numpy() == MISSING_ID)

    def is_unknown(self, rows: pa.RecordBatch, *, are_training_rows: bool) -> np.ndarray:
        ids = self.field.ids(rows).to_numpy()
        return self.field.vocabulary.is_unknown(ids, were_counted=are_training_rows)

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        ids = self.field.ids(rows).to_numpy()

        def name(row: int) -> str | None:
            if ids[row] == UNKNOWN_ID:
                return None
            if ids[row] == MISSING_ID:
                return "missing"
            return f"= {self.field.vocabulary.value(ids[row])}"

        return most_common(ids, name)
