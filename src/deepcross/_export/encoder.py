"""The encoder in the graph: from the raw inputs to embedding rows, dense inputs and states."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from deepcross._export.features import EXPORTERS, Encoded
from deepcross._export.graph import Graph, Value
from deepcross._export.tables import TableGraph
from deepcross._features import target_stats
from deepcross._features.encoder import Encoder
from deepcross._features.feature import Feature
from deepcross._features.keys import MIXER
from deepcross._features.layout import AnySlot, DenseSlot, EmbeddingSlot, Layout
from deepcross._features.vocabulary import MISSING_ID
from deepcross._tables.table import Table

Owner = TypeVar("Owner", bound=Hashable)

MIN_RANKED_ROWS = 64  # With fewer, setting the context apart costs more than it saves.


class Part(NamedTuple, Generic[Owner]):
    """A matrix in the graph, and what each of its columns, or else of its rows, belongs to."""

    matrix: Value
    owners: Sequence[Owner]


class RawInputs:
    """Declares the graph's inputs, whose `names` are given by column, and encodes them."""

    def __init__(
        self,
        graph: Graph,
        encoder: Encoder,
        tables: Sequence[Table],
        names: Mapping[str, str],
        history_name: str,
    ) -> None:
        self.graph = graph
        self.columns = list(names)
        joined = {name for table in tables for name in table.cells}
        self._inputs = {
            f.column: EXPORTERS[f.role].input(graph, f, names[f.column])
            for f in encoder.features
            if f.column not in joined
        }
        others = [column for column in names if column not in encoder.columns]
        self._inputs |= {column: graph.input(names[column], object) for column in others}
        self.key_states: dict[str, Value] = {}  # Of the inputs that only choose a table's row.
        for table in tables:
            rows = TableGraph(graph, table, self._inputs)
            self._inputs |= {c.name: rows.column(c, names[c.name]) for c in table.spec.columns}
            self.key_states |= {c: state for c, state in rows.states.items() if c in others}
        self._encoded: dict[tuple[Feature, ...], list[Encoded]] = {}
        self.history = self._history(encoder, history_name) if encoder.history else None

        lengths = graph.join([tensor.length() for tensor in self._inputs.values()], axis=0)
        self._fewest_rows, self._rows = lengths.op("ReduceMin"), lengths.op("ReduceMax")
        if self.history:  # Left out, it has one row, which does not make it a context.
            self._rows = self._rows.op("Max", self.history.length())
        self._shapes = graph.join([self._rows, graph.constant([1])], axis=0), self._rows

    def has_context(self) -> Value:
        """Whether some input has one row that stands for many."""
        are_many = self._rows.op("GreaterOrEqual", MIN_RANKED_ROWS)
        return self._fewest_rows.op("Equal", 1).op("And", are_many)

    def for_each_row(self, matrix: Value, axis: int = 0) -> Value:
        """Repeat a matrix n times along that axis, unless it has that size already."""
        return matrix.op("Expand", self._shapes[axis])

    def _history(self, encoder: Encoder, name: str) -> Value:
        """The dense slots of history, from measures that are NaN unless they are given."""
        lows, highs, means, scales = np.hstack([f.scaling for f in encoder.history_features])
        measures = self.graph.optional_input(name, np.full_like(lows, np.nan))
        scaled = (measures.op("Max", lows).op("Min", highs) - means) * scales
        return measures.op("IsNaN").where(np.float32(0), scaled)

    def encode(self, features: tuple[Feature, ...]) -> list[Encoded]:
        """Encode features of one kind. Those that both recipes read alike are encoded once."""
        if features not in self._encoded:
            inputs = [self._inputs[feature.column] for feature in features]
            self._encoded[features] = EXPORTERS[features[0].role].encode(
                self.graph, features, inputs
            )
        return self._encoded[features]


class EncoderGraph:
    """Adds what one recipe's members share: the ids, their embedding rows and the dense inputs."""

    def __init__(self, inputs: RawInputs, encoder: Encoder) -> None:
        self.inputs = inputs
        self.layout = encoder.layout
        self._graph = inputs.graph
        self._encoder = encoder
        # Slots of one embedding size, with their rows in a table of only those: `(slots, n)`.
        self.singles: list[Part[EmbeddingSlot]] = []
        # Each pooled slot, with its items' rows and their shares of the mean.
        self.pooled: list[tuple[EmbeddingSlot, Value, Value]] = []
        self.dense: list[Part[DenseSlot]] = []  # Like the pooled ones, each has n rows or one.

        self._states = [Part(own.reshape(1, -1), [c]) for c, own in inputs.key_states.items()]
        self._single_ids: list[Part[EmbeddingSlot]] = []
        for role in EXPORTERS:
            features = tuple(feature for feature in encoder.features if feature.role is role)
            for encoded in inputs.encode(features) if features else ():
                self._add(encoded)
        if self._single_ids:
            id_indices = self._id_indices(self._stacked(self._single_ids, self.layout.singles))
            self._add_singles(id_indices)
            if encoder.statistics:
                owners = each_column([encoder.statistics_slot])
                self.dense.append(Part(self._statistics(id_indices), owners))
        if inputs.history:
            history_slots = [feature.dense_slot for feature in encoder.history_features]
            self.dense.append(Part(inputs.history, each_column(history_slots)))

    def states(self) -> Value:
        """For each row and input, whether the value is known, missing or unknown."""
        return self._stacked(self._states, self.inputs.columns).cast(np.int32).transpose()

    def _add(self, encoded: Encoded) -> None:
        features = encoded.features
        slots = [field.slot for feature in features for field in feature.fields]
        self._states.append(Part(encoded.states, [feature.column for feature in features]))
        if encoded.single_ids:
            self._single_ids.append(Part(encoded.single_ids, slots))
        if encoded.list_ids:
            self._add_pooled(slots[0], encoded.list_ids)
        if encoded.dense:
            dense_slots = [feature.dense_slot for feature in features if feature.dense_slot]
            self.dense.append(Part(encoded.dense, each_column(dense_slots)))

    def _stacked(self, parts: Sequence[Part[Owner]], order: Sequence[Owner]) -> Value:
        """Join parts that have a row for each owner, as `(owners, n)`."""
        whole = [Part(self.inputs.for_each_row(matrix, axis=1), own) for matrix, own in parts]
        return arrange(whole, order, axis=0)

    def _id_indices(self, ids: Value) -> Value:
        """Where each id lies when the single fields' vocabularies are laid end to end."""
        lengths = [len(self._encoder.fields[slot.name].vocabulary) for slot in self.layout.singles]
        return ids + np.cumsum([0, *lengths[:-1]])[:, None]

    def _add_singles(self, id_indices: Value) -> None:
        """Slots of one size share a table, so that a member needs one lookup for each size."""
        singles = self.layout.singles
        sizes = dict.fromkeys(slot.size for slot in singles)
        by_size = {size: Layout([s for s in singles if s.size == size]) for size in sizes}
        rows_by_id = [
            self._encoder.fields[slot.name].embedding_rows
            + by_size[slot.size].table_rows(slot).start
            for slot in singles
        ]
        rows = self._graph.constant(np.concatenate(rows_by_id)).take(id_indices, len(singles))
        for same_size in by_size.values():
            numbers = [singles.index(slot) for slot in same_size.singles]
            own_rows = rows if len(by_size) == 1 else rows.rows(numbers)
            self.singles.append(Part(own_rows, same_size.singles))

    def _add_pooled(self, slot: EmbeddingSlot, ids: Value) -> None:
        is_item = ids.op("Equal", MISSING_ID).op("Not").cast(np.float32)
        items = is_item.op("ReduceSum", [1]).op("Max", np.float32(1))
        rows = self._graph.op("Gather", self._encoder.fields[slot.name].embedding_rows, ids)
        self.pooled.append((slot, rows, (is_item / items).reshape(0, 1, -1)))

    def _statistics(self, id_indices: Value) -> Value:
        """The inputs of all target statistics, from one table that holds them ready-made."""
        statistics = self._encoder.statistics
        # A random offset for each statistic keeps their keys apart in that table.
        salts = np.random.default_rng(0).integers(0, 2**63, len(statistics))
        keys = []
        inputs = [np.zeros((1, target_stats.WIDTH), np.float32)]  # Row 0 is for unknown keys.
        for statistic, salt in zip(statistics, salts, strict=True):
            ids = 1 + np.flatnonzero(statistic.totals[1:, 1]).astype(np.int32)
            keys.append(statistic.index.keys[ids - 1] + salt)
            inputs.append(np.empty((len(ids), target_stats.WIDTH), np.float32))
            statistic.fill(ids, inputs[-1].T)
        all_keys = np.concatenate(keys)
        salted = self._combined_keys(id_indices) + salts[:, None]
        width = target_stats.WIDTH
        starts = salted.look_up(all_keys, width * (1 + np.arange(len(all_keys))), default=0)
        places = starts.op("Unsqueeze", [1]) + np.arange(width)[:, None]
        table = self._graph.constant(np.concatenate(inputs).ravel())
        return table.take(places, width * len(statistics)).transpose()

    def _combined_keys(self, id_indices: Value) -> Value:
        """`keys.combined_keys` for all statistics at once: `(statistics, n)`."""
        names = [slot.name for slot in self.layout.singles]
        hashes_by_id = [self._encoder.fields[name].vocabulary.hashes for name in names]
        hashes = self._graph.constant(np.concatenate(hashes_by_id)).take(id_indices, len(names))
        combinations = [statistic.fields for statistic in self._encoder.statistics]
        longest = max(map(len, combinations))
        terms = []
        # The last field's hash is multiplied by the mixer, the one before by its square, and so on.
        for power, factor in enumerate(np.cumprod(np.full(longest, MIXER, np.int64)), 1):
            factors = np.array([[factor if power <= len(fields) else 0] for fields in combinations])
            rows = [names.index(fields[-min(power, len(fields))]) for fields in combinations]
            terms.append(hashes.rows(rows) * factors)
        return sum(terms[1:], start=terms[0])


def arrange(parts: Sequence[Part[Owner]], order: Sequence[Owner], axis: int) -> Value:
    """Join the parts along the axis of their owners, and put those in that order."""
    rank = {owner: number for number, owner in enumerate(order)}
    ranks = [rank[owner] for part in parts for owner in part.owners]
    joined = parts[0].matrix.graph.join([part.matrix for part in parts], axis)
    if ranks == sorted(ranks):
        return joined
    return joined.op("Gather", np.argsort(ranks, stable=True), axis=axis)


def each_column(slots: Sequence[AnySlot]) -> list[AnySlot]:
    """Each slot, as many times as it has columns."""
    return [slot for slot in slots for _ in range(slot.size)]
