"""A list of categories: the mean of its items' embeddings."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._data.values.categories import LIST_SEPARATOR, Respellings
from deepcross._features.buckets import Buckets, most_common
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.respellings import respellings_for
from deepcross._features.vocabulary import FIRST_ID
from deepcross._settings import Role, Settings


class _State(msgspec.Struct):
    separator: str = ""  # Empty or absent, it is a bar.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MultiFeature(Feature):
    role = Role.multi

    separator: str

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        field = Field.empty(column.name, pa.string(), pooled=True)
        return cls(column=column.name, fields=(field,), separator=column.form or LIST_SEPARATOR)

    @property
    def field(self) -> Field:
        return self.fields[0]

    @functools.cached_property
    def _respellings(self) -> Respellings:
        return respellings_for(self.field.vocabulary)

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        lists = batch.lists(self.column, separator=self.separator, respellings=self._respellings)
        return {self.field.name: lists}

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(self.field.ids(rows).value_lengths().to_numpy() == 0)

    def is_unknown(self, rows: pa.RecordBatch, *, are_training_rows: bool) -> np.ndarray:
        lists = self.field.ids(rows)
        items = lists.flatten().to_numpy()
        is_unknown = self.field.vocabulary.is_unknown(items, were_counted=are_training_rows)
        row_of_item = lists.value_parent_indices().to_numpy()
        return np.bincount(row_of_item[is_unknown], minlength=len(rows)) > 0

    def groupings(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        return [_list_keys(self.field.ids(rows))]

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        lists = self.field.ids(rows)

        def name(row: int) -> str | None:
            ids = lists[row].as_py()
            if not ids:
                return "missing"
            if min(ids) < FIRST_ID:
                return None
            return "= " + "|".join(map(self.field.vocabulary.value, ids))

        return most_common(_list_keys(lists), name)

    def state(self) -> dict[str, Any]:
        return msgspec.structs.asdict(_State(separator=self.separator))

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        separator = msgspec.convert(state, _State).separator or LIST_SEPARATOR
        return cls(column=column, fields=fields, separator=separator)


def _list_keys(lists: pa.ListArray) -> np.ndarray:
    """One number for each list of ids, which is the same for the same ids in any order."""
    scattered = np.sin(lists.flatten().to_numpy() + 1.0).astype(np.float32)
    return np.bincount(lists.value_parent_indices().to_numpy(), scattered, len(lists)).round(9)
