"""A column's distinct values, on which the rules for roles work."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MIN_ROWS_FOR_UNIQUE = 50  # In fewer rows, an ordinary column may well never repeat.


class ValueCounts(NamedTuple):
    """A column's distinct values in a sample, with the number of rows that hold each."""

    text: pa.StringArray
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, text: pa.ChunkedArray) -> "ValueCounts":
        counted = text.drop_null().value_counts()
        return cls(counted.field("values"), counted.field("counts").to_numpy())

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def is_unique(self) -> bool:
        """Whether no value repeats, in enough rows for that to mean something."""
        return len(self.text) == self.rows and self.rows >= MIN_ROWS_FOR_UNIQUE

    def matching(self, pattern: str) -> "ValueCounts":
        """The values that match the whole of a regular expression."""
        return self.where(pc.match_substring_regex(self.text, f"(?s)^(?:{pattern})$"))

    def containing(self, piece: str) -> "ValueCounts":
        return self.where(pc.match_substring(self.text, piece))

    def where(self, mask: pa.BooleanArray) -> "ValueCounts":
        keep = mask.fill_null(False).to_numpy(zero_copy_only=False)
        return ValueCounts(self.text.filter(keep), self.counts[keep])
