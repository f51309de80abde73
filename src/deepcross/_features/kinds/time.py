"""A date or a timestamp: an embedding of its hour, and one of its weekday."""

import calendar
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._features.buckets import Buckets, most_common
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.vocabulary import MISSING_ID, UNKNOWN_ID
from deepcross._settings import Role, Settings

PARTS = ("hour", "weekday")


class _State(msgspec.Struct):
    form: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TimeFeature(Feature):
    """It reports no unknown values: a short log lacks some weekdays, and that is no fault."""

    role = Role.time

    form: str  # How the column is written, such as "DD/MM/YYYY".

    @classmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        fields = tuple(Field.empty(column.name, pa.float64(), part=part) for part in PARTS)
        return cls(column=column.name, fields=fields, form=column.form)

    def read(self, batch: Batch) -> dict[str, pa.Array]:
        times = batch.times(self.column, self.form)
        return {field.name: pa.array(times.part(field.part)) for field in self.fields}

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(self.fields[0].ids(rows).to_numpy() == MISSING_ID)

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        """By the hour, unless only the weekday varies."""
        field = max(self.fields, key=lambda field: len(field.vocabulary.values) > 1)
        ids = field.ids(rows).to_numpy()

        def name(row: int) -> str | None:
            if ids[row] == UNKNOWN_ID:
                return None
            if ids[row] == MISSING_ID:
                return "missing"
            value = int(field.vocabulary.value(ids[row]))
            return f"at hour {value}" if field.part == "hour" else f"on {calendar.day_name[value]}"

        return most_common(ids, name)

    def state(self) -> dict[str, Any]:
        return msgspec.structs.asdict(_State(form=self.form))

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        return cls(column=column, fields=fields, form=msgspec.convert(state, _State).form)
