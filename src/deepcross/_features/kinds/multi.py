"""A list of categories: the mean of its items' embeddings."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._data.values.categories import LIST_SEPARATOR, Respellings
from deepcross._features.fields import Field
from deepcross._features.kinds.pooled import PooledFeature
from deepcross._features.respellings import respellings_for
from deepcross._settings import Role, Settings


class _State(msgspec.Struct):
    separator: str = ""  # Empty or absent, it is a bar.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MultiFeature(PooledFeature):
    role = Role.multi

    separator: str

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        field = Field.empty(column.name, pa.string(), pooled=True)
        return cls(column=column.name, fields=(field,), separator=column.form or LIST_SEPARATOR)

    @functools.cached_property
    def _respellings(self) -> Respellings:
        return respellings_for(self.field.vocabulary)

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        lists = batch.lists(self.column, separator=self.separator, respellings=self._respellings)
        return {self.field.name: lists}

    def state(self) -> dict[str, Any]:
        return msgspec.structs.asdict(_State(separator=self.separator))

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        separator = msgspec.convert(state, _State).separator or LIST_SEPARATOR
        return cls(column=column, fields=fields, separator=separator)
