"""What the features read from a raw log."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._features.keys import text_keys
from deepcross._features.rows import map_items
from deepcross._settings import Role

TIME_PARTS = ("hour", "weekday")


class Source(NamedTuple):
    """A column, or one part of a column of times."""

    column: str
    role: Role
    form: str = ""
    part: str = ""

    @property
    def name(self) -> str:
        return f"{self.column}\t{self.part}" if self.part else self.column

    @property
    def is_text(self) -> bool:
        return self.role in (Role.categorical, Role.multi)

    def read(self, batch: Batch, to_keys: Callable[[pa.Array], np.ndarray] = text_keys) -> pa.Array:
        """The values, with texts replaced by keys. Numbers stay numbers."""
        if self.role is Role.numeric:
            return pa.array(batch.numbers(self.column))
        if self.role is Role.time:
            return pa.array(batch.times(self.column, self.form).part(self.part))
        read = batch.lists if self.role is Role.multi else batch.categories
        return map_items(read(self.column), to_keys)


def sources_of(columns: Iterable[Column]) -> list[Source]:
    return [
        Source(column.name, column.role, column.form, part)
        for column in columns
        if column.is_feature
        for part in (TIME_PARTS if column.role is Role.time else [""])
    ]
