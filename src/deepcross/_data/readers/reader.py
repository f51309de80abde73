"""The interface that every format's reader implements, and the chunks that it yields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows as they were read, with one unconverted array per requested column."""

    rows: int
    arrays: list[pa.Array]
    locate: Callable[[int], str]  # Describes a row's position for a message, such as "line 12".
    empty_rows: Sequence[int] = ()  # The positions of rows that are nothing but delimiters.
    decimal_commas: bool = False  # Whether any column of the file is known to use them.

    def without_empty_rows(self) -> "Chunk":
        return self.take(np.delete(np.arange(self.rows), self.empty_rows))

    def within(self, rows: slice) -> "Chunk":
        """The rows in a slice, of which some may be empty."""
        empty_rows = [row - rows.start for row in self.empty_rows if rows.start <= row < rows.stop]
        return replace(self.take(np.arange(rows.start, rows.stop)), empty_rows=empty_rows)

    def take(self, rows: np.ndarray) -> "Chunk":
        """The rows at these positions, none of which is empty."""
        return replace(
            self,
            rows=len(rows),
            arrays=[array.take(rows) for array in self.arrays],
            locate=lambda row: self.locate(int(rows[row])),
            empty_rows=(),
        )


class Reader(Protocol):
    """The reader of one part of a log: a file or a data frame."""

    name: str
    is_empty: bool

    @property
    def columns(self) -> list[str]:
        """The column names, as the file or frame spells them."""

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """Yield the given columns in chunks, from the first row to the last."""
