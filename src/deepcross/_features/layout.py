"""Where everything lies in the embedding table and in the network's input."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

BLOCK_ROWS = 2**17
BLOCK_VALUES = 2**25  # In the projected slots of a block: 128 MiB of float32.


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
    """`size` numbers for each row. Target statistics belong to no `column`.

    With a `projected_size`, a learnt linear map reduces them to that many before the first layer.
    """

    column: str | None
    size: int
    projected_size: int | None = None


Slot = EmbeddingSlot | DenseSlot
AnySlot = TypeVar("AnySlot", bound=Slot)


class Inputs(NamedTuple):
    """The flat arrays from which a kernel gathers the network's input for `n` rows."""

    single_rows: np.ndarray  # (n, single slots): a table row for each slot that is not pooled.
    list_rows: np.ndarray  # The table row of every item of every list, slot after slot.
    list_bounds: np.ndarray  # (pooled slots, n + 1): where each list starts in `list_rows`.
    dense: np.ndarray  # (n, dense width)


class Layout:
    """The order of the input: single embeddings, pooled ones, dense slots, and projected ones.

    The input has `gathered_width` columns before the projections, and `width` after them.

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
        dense = [slot for slot in slots if isinstance(slot, DenseSlot)]
        self.projected = [slot for slot in dense if slot.projected_size]
        self.dense = [slot for slot in dense if not slot.projected_size] + self.projected
        self.slots: list[Slot] = [*self.embeddings, *self.dense]

        self._table_rows = _consecutive({slot: slot.num_embeddings for slot in self.embeddings})
        self._gathered = _consecutive({slot: slot.size for slot in self.slots})
        self._inputs = _consecutive({slot: _final_size(slot) for slot in self.slots})
        self._dense_columns = _consecutive({slot: slot.size for slot in self.dense})

        self.gathered_width = sum(slot.size for slot in self.slots)
        self.width = sum(map(_final_size, self.slots))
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
        """The slot's columns of the first layer's input."""
        return self._inputs[slot]

    def gathered(self, slot: Slot) -> slice:
        """The slot's columns before the projections. Only a projected slot's differ afterwards."""
        return self._gathered[slot]

    @property
    def block_rows(self) -> int:
        """How many rows to hold in memory together. Wide slots make it fewer."""
        wide_values = sum(slot.size for slot in self.projected)
        return min(BLOCK_ROWS, BLOCK_VALUES // max(wide_values, 1))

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


def _final_size(slot: Slot) -> int:
    if isinstance(slot, DenseSlot) and slot.projected_size:
        return slot.projected_size
    return slot.size


def _consecutive(lengths: Mapping[AnySlot, int]) -> dict[AnySlot, slice]:
    ends = itertools.accumulate(lengths.values())
    return {
        slot: slice(end - length, end)
        for (slot, length), end in zip(lengths.items(), ends, strict=True)
    }
