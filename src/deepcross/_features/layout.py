"""Where everything lies in the embedding table and in the network's input."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class EmbeddingSlot:
    """One embedding for each row, or with `pooled` the mean of the embeddings of a list."""

    name: str
    column: str
    num_embeddings: int
    size: int
    pooled: bool = False


@dataclass(frozen=True)
class DenseSlot:
    """Numbers that the network gets as they are. Target statistics belong to no `column`."""

    column: str | None
    size: int


Slot = EmbeddingSlot | DenseSlot
AnySlot = TypeVar("AnySlot", bound=Slot)


class Inputs(NamedTuple):
    """The flat arrays from which a kernel gathers the network's input for `n` rows."""

    single_rows: np.ndarray  # (n, single slots): a table row for each slot that is not pooled.
    list_rows: np.ndarray  # The table row of every item of every list, slot after slot.
    list_bounds: np.ndarray  # (pooled slots, n + 1): where each list starts in `list_rows`.
    dense: np.ndarray  # (n, dense width)


class Layout:
    """The order of the input: single embeddings, then pooled embeddings, then dense slots.

    All embeddings lie in one table, in the same order. A slot that is narrower than the table
    leaves its last columns unused.

    >>> tags = EmbeddingSlot("tags", "tags", num_embeddings=5, size=2, pooled=True)
    >>> ad = EmbeddingSlot("ad", "ad", num_embeddings=10, size=4)
    >>> layout = Layout([tags, DenseSlot("price", size=3), ad])
    >>> layout.table_shape, layout.table_rows(tags), layout.inputs(tags), layout.width
    ((15, 4), slice(10, 15, None), slice(4, 6, None), 9)
    """

    def __init__(self, slots: Sequence[Slot]) -> None:
        embeddings = [slot for slot in slots if isinstance(slot, EmbeddingSlot)]
        self.singles = [slot for slot in embeddings if not slot.pooled]
        self.pooled = [slot for slot in embeddings if slot.pooled]
        self.embeddings = [*self.singles, *self.pooled]
        self.dense = [slot for slot in slots if isinstance(slot, DenseSlot)]
        self.slots: list[Slot] = [*self.embeddings, *self.dense]

        self._table_rows = _consecutive({slot: slot.num_embeddings for slot in self.embeddings})
        self._inputs = _consecutive({slot: slot.size for slot in self.slots})
        self._dense_columns = _consecutive({slot: slot.size for slot in self.dense})

        self.width = sum(slot.size for slot in self.slots)
        self.dense_width = sum(slot.size for slot in self.dense)
        self.table_shape = (
            sum(slot.num_embeddings for slot in self.embeddings),
            max((slot.size for slot in self.embeddings), default=1),
        )
        # For the kernels: where each embedding starts in the input, and where the last one ends.
        self.starts = np.cumsum([0, *(slot.size for slot in self.embeddings)])

    def table_rows(self, slot: EmbeddingSlot) -> slice:
        """The slot's rows of the table. The first is the embedding of unknown and rare values."""
        return self._table_rows[slot]

    def inputs(self, slot: Slot) -> slice:
        """The slot's columns of the network's input."""
        return self._inputs[slot]

    def dense_columns(self, slot: DenseSlot) -> slice:
        """The slot's columns of `Inputs.dense`."""
        return self._dense_columns[slot]

    def assemble(self, rows: Mapping[EmbeddingSlot, pa.Array], dense: np.ndarray) -> Inputs:
        """Join the slots' embedding rows, each counted from its own first row, into `Inputs`."""
        single_rows = np.empty((len(self.singles), len(dense)), np.int32)
        for number, slot in enumerate(self.singles):
            single_rows[number] = rows[slot].to_numpy() + self.table_rows(slot).start

        list_rows = [np.empty(0, np.int32)]
        list_bounds = np.empty((len(self.pooled), len(dense) + 1), np.int64)
        for number, slot in enumerate(self.pooled):
            offsets = rows[slot].offsets.to_numpy().astype(np.int64)
            list_bounds[number] = offsets - offsets[0] + sum(map(len, list_rows))
            list_rows.append(rows[slot].flatten().to_numpy() + self.table_rows(slot).start)
        return Inputs(
            single_rows=np.ascontiguousarray(single_rows.T),
            list_rows=np.concatenate(list_rows),
            list_bounds=list_bounds,
            dense=dense,
        )

    def split(self, inputs: Inputs) -> dict[EmbeddingSlot, np.ndarray]:
        """The table rows that each slot reads in `inputs`, as views that can be written to."""
        lists = (inputs.list_rows[bounds[0] : bounds[-1]] for bounds in inputs.list_bounds)
        return dict(zip(self.embeddings, [*inputs.single_rows.T, *lists], strict=True))


def _consecutive(lengths: Mapping[AnySlot, int]) -> dict[AnySlot, slice]:
    ends = itertools.accumulate(lengths.values())
    return {
        slot: slice(end - length, end)
        for (slot, length), end in zip(lengths.items(), ends, strict=True)
    }
