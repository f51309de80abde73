"""Where a row was shown. It is no input of the network, but a learnt term beside its output."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data import Batch
from deepcross._errors import DeepcrossError

MAX_SLOTS, MAX_DISTINCT = 200, 2000
COMMON = 0  # The id of the slot that scores are for.


@dataclass(frozen=True)
class Positions:
    """`slots` are canonical texts, the commonest first. The id after theirs is for all others."""

    column: str
    slots: tuple[str, ...]

    @classmethod
    def find(cls, column: str, parts: Iterable[pa.StringArray], source: str) -> Self:
        counts: Counter[str] = Counter()
        for slots in parts:
            counted = slots.drop_null().value_counts()
            counts.update(dict(zip(*(part.to_pylist() for part in counted.flatten()), strict=True)))
            if len(counts) > MAX_DISTINCT:
                break
        if not 2 <= len(counts) <= MAX_DISTINCT:
            found = f"over {MAX_DISTINCT:,}" if len(counts) > 2 else len(counts)
            raise DeepcrossError(
                f'{source}, column "{column}" cannot be the position: its number of values is '
                f"{found}.\nGive --position the slot in which each row was shown, such as 1, 2, 3."
            )
        # Of slots that are about as common, as those of full pages are, the top one comes first.
        most = max(counts.values())
        ordered = sorted(counts, key=lambda s: (-min(counts[s], 0.9 * most), in_page_order(s)))
        return cls(column, tuple(ordered[:MAX_SLOTS]))

    def __len__(self) -> int:
        return len(self.slots) + 1

    @functools.cached_property
    def _texts(self) -> pa.Array:
        return pa.array(self.slots, pa.string())

    def read(self, batch: Batch) -> pa.Array:
        """The id of each row's slot."""
        ids = pc.index_in(batch.categories(self.column), self._texts)
        return ids.fill_null(len(self.slots)).cast(pa.int16())


def in_page_order(slot: str) -> tuple[float, str]:
    """A key that sorts numbers by their value, and other texts after them."""
    return (int(slot), "") if slot.removeprefix("-").isdecimal() else (np.inf, slot)
