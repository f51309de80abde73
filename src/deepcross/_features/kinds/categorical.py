"""A category: one embedding for each row."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._data.values.categories import BOOLEAN_FORM, Respellings
from deepcross._features import legacy_cells
from deepcross._features.buckets import Buckets, most_common
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.respellings import respellings_for
from deepcross._features.vocabulary import MISSING_ID, UNKNOWN_ID
from deepcross._settings import Role, Settings


class _State(msgspec.Struct):
    legacy_cells: bool = True  # Format version 1 had no such key.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CategoricalFeature(Feature):
    role = Role.categorical

    legacy_cells: bool = False  # See the module of that name.
    expects_booleans: bool = False  # It is not stored: after training, the vocabulary shows it.

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        return cls(
            column=column.name,
            fields=(Field.empty(column.name, pa.string()),),
            expects_booleans=column.form == BOOLEAN_FORM,
        )

    @property
    def field(self) -> Field:
        return self.fields[0]

    @functools.cached_property
    def _respellings(self) -> Respellings:
        return respellings_for(self.field.vocabulary, expects_booleans=self.expects_booleans)

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        if self.legacy_cells:
            batch = legacy_cells.with_stored_units(batch, self.column)
            batch = legacy_cells.with_known_bytes(batch, self.column, self.field.vocabulary)
        return {self.field.name: batch.categories(self.column, respellings=self._respellings)}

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

    def state(self) -> dict[str, Any]:
        return msgspec.structs.asdict(_State(legacy_cells=self.legacy_cells))

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        stored = msgspec.convert(state, _State)
        return cls(column=column, fields=fields, legacy_cells=stored.legacy_cells)
