"""One recipe's members in the graph: their embeddings, their networks' inputs, and their logits."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from deepcross._export import network
from deepcross._export.encoder import EncoderGraph, Part, arrange, each_column
from deepcross._export.graph import Value
from deepcross._export.quantize import quantize
from deepcross._export.split import SplitMatrix
from deepcross._features.layout import DenseSlot, EmbeddingSlot, Slot
from deepcross._model.member import Member


class _Table(NamedTuple):
    """A member's embeddings for some slots of one size."""

    embeddings: Value
    scales: Value | None  # `(slots, size)`, if the embeddings are int8.

    def embed(self, rows: Value, slots: Value | None = None) -> Value:
        """From `(n, k)` to `(n, k, size)`. The columns may be for only some of the `slots`."""
        found = self.embeddings.rows(rows)
        if not self.scales:
            return found
        return found.cast(np.float32) * (self.scales.rows(slots) if slots else self.scales)


class _Learnt(NamedTuple):
    """What differs between the members' inputs. Each part has n rows or one."""

    singles: list[_Table]  # For each of the encoder's `singles`.
    pooled: list[Part[EmbeddingSlot]]
    projected: list[Part[DenseSlot]]


class _Varying(NamedTuple):
    """The columns of an input that differ between its n rows, and their positions in it."""

    matrix: Value
    positions: Value


class RecipeGraph:
    """`members` are those that the graph holds. With `int8`, their tables are rounded."""

    def __init__(self, encoder: EncoderGraph, members: Sequence[Member], *, int8: bool) -> None:
        self.encoder = encoder
        self._graph, self._layout = encoder.inputs.graph, encoder.layout
        self._dense = [part for part in encoder.dense if not part.owners[0].projected_size]
        self.members: list[Member] = []
        self._learnt: list[_Learnt] = []
        for member in members:
            table, scales = member.table.numpy(), None
            if int8:
                table, scales, dequantized = quantize(table, member.layout)
                member = copy.deepcopy(member)
                member.table = torch.from_numpy(dequantized)
            self.members.append(member)
            self._learnt.append(self._add(member, table, scales))

    def weighted_logits(self) -> Value:
        """Those of all members, side by side."""
        inputs = self.encoder.inputs

        def plain() -> Value:
            return self._logits(self._inputs(inputs.for_each_row))

        def split() -> Value:
            return self._logits(self._split_inputs())

        if not network.can_split(self.members[0].network):
            return plain()
        return self._graph.branch(inputs.has_context(), split, plain, dtype=np.float32, axes=2)

    def _logits(self, inputs: Sequence[Value | SplitMatrix]) -> Value:
        weighted = []
        for member, x0 in zip(self.members, inputs, strict=True):
            logits = network.logits(member.network, x0)
            weighted.append(logits if member.weight == 1 else logits * np.float32(member.weight))
        return self._graph.join(weighted)

    def _add(self, member: Member, table: np.ndarray, scales: np.ndarray | None) -> _Learnt:
        graph, layout = self._graph, self._layout

        def table_of(slots: Sequence[EmbeddingSlot]) -> _Table:
            embeddings = np.concatenate([table[layout.table_rows(s), : s.size] for s in slots])
            own_scales = None if scales is None else graph.constant(scales[self._positions(slots)])
            return _Table(graph.constant(embeddings), own_scales)

        pooled = [
            Part((shares @ table_of([slot]).embed(rows)).reshape(0, -1), each_column([slot]))
            for slot, rows, shares in self.encoder.pooled
        ]
        wide = {part.owners[0]: part.matrix for part in self.encoder.dense}
        projected = [
            Part(wide[slot] @ weight.detach().numpy().T, [slot] * len(weight))
            for slot, (weight, *_) in zip(layout.projected, member.network.projections, strict=True)
        ]
        return _Learnt([table_of(part.owners) for part in self.encoder.singles], pooled, projected)

    def _inputs(self, resize: Callable[[Value], Value]) -> list[Value]:
        """Each member's input, with the rows that `resize` makes of a matrix of n rows or one."""
        rows = [resize(part.matrix.transpose()) for part in self.encoder.singles]
        dense = [Part(resize(matrix), owners) for matrix, owners in self._dense]
        arranged = [arrange(dense, self._layout.dense, axis=1)] if dense else []
        inputs = []
        for learnt in self._learnt:
            parts = [
                Part(table.embed(own).reshape(0, -1), each_column(part.owners))
                for table, own, part in zip(learnt.singles, rows, self.encoder.singles, strict=True)
            ]
            parts += [Part(resize(matrix), owners) for matrix, owners in learnt.pooled]
            embeddings = [arrange(parts, self._layout.embeddings, axis=1)] if parts else []
            projected = [resize(part.matrix) for part in learnt.projected]
            inputs.append(self._graph.join([*embeddings, *arranged, *projected]))
        return inputs

    def _split_inputs(self) -> list[SplitMatrix]:
        """Each member's input, with only the columns that differ between rows worked out for all.

        They are found by their values, so nothing need follow a column through the side tables,
        the statistics and the history.
        """
        graph, singles = self._graph, []
        for rows, slots in self.encoder.singles:
            chosen = _varying_rows(rows)
            positions = graph.constant(self._positions(slots)).rows(chosen).reshape(-1)
            singles.append((rows.rows(chosen).transpose(), chosen, positions))
        dense = [self._varying(*part) for part in self._dense]
        first_rows = self._inputs(lambda matrix: matrix.rows([0]))
        inputs = []
        for learnt, first_row in zip(self._learnt, first_rows, strict=True):
            parts = [
                _Varying(table.embed(rows, chosen).reshape(0, -1), positions)
                for table, (rows, chosen, positions) in zip(learnt.singles, singles, strict=True)
            ]
            parts += [self._varying(*part) for part in learnt.pooled]
            parts += dense + [self._varying(*part) for part in learnt.projected]
            own = graph.join([part.matrix for part in parts])
            positions = graph.join([part.positions for part in parts], axis=0)
            inputs.append(SplitMatrix.of(own, positions, first_row))
        return inputs

    def _varying(self, matrix: Value, owners: Sequence[Slot]) -> _Varying:
        columns = matrix.transpose()
        chosen = _varying_rows(columns)
        positions = np.hstack([self._positions([slot])[0] for slot in dict.fromkeys(owners)])
        own = self.encoder.inputs.for_each_row(columns.rows(chosen), axis=1).transpose()
        return _Varying(own, self._graph.constant(positions).rows(chosen))

    def _positions(self, slots: Sequence[Slot]) -> np.ndarray:
        """The columns of the network's input for some slots of one size: `(slots, size)`."""
        return np.array([np.r_[self._layout.inputs(slot)] for slot in slots], np.int64)


def _varying_rows(matrix: Value) -> Value:
    """The rows that hold several values. If none does, the first, so that no tensor is empty."""
    lows, highs = (matrix.op(kind, [1], keepdims=0) for kind in ("ReduceMin", "ReduceMax"))
    varies = lows.op("Equal", highs).op("Not")
    first = varies.op("Gather", [0]).op("Or", varies.any().op("Not"))
    return varies.op("ScatterElements", [0], first).op("NonZero").rows(0)
