"""The encoder in the graph: from the raw inputs to each member's input, and to the states."""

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


class _Part(NamedTuple, Generic[Owner]):
    """A matrix in the graph, and what each of its columns belongs to."""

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
        self._encoded: dict[tuple[Feature, ...], Encoded] = {}
        self.history = self._history(encoder, history_name) if encoder.history else None

    def _history(self, encoder: Encoder, name: str) -> Value:
        """The dense slots of history, from measures that are NaN unless they are given."""
        lows, highs, means, scales = np.hstack([f.scaling for f in encoder.history_features])
        measures = self.graph.optional_input(name, np.full_like(lows, np.nan))
        scaled = (measures.op("Max", lows).op("Min", highs) - means) * scales
        rows = next(iter(self._inputs.values())).op("Shape", end=1)
        shape = self.graph.join([rows, self.graph.constant([1])], axis=0)
        return measures.op("IsNaN").where(np.float32(0), scaled).op("Expand", shape)

    def encode(self, features: tuple[Feature, ...]) -> Encoded:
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
        self._graph = inputs.graph
        self._encoder = encoder
        self._layout = encoder.layout
        # Slots of one embedding size, with their rows in a table that holds only those slots.
        self._singles: list[tuple[list[EmbeddingSlot], Value]] = []
        # Each pooled slot, with its items' rows and their shares of the mean.
        self._pooled: list[tuple[EmbeddingSlot, Value, Value]] = []

        states = [_Part(own.reshape(-1, 1), [column]) for column, own in inputs.key_states.items()]
        single_ids: list[_Part[EmbeddingSlot]] = []
        dense: list[_Part[DenseSlot]] = []
        for role in EXPORTERS:
            features = tuple(feature for feature in encoder.features if feature.role is role)
            if not features:
                continue
            encoded = inputs.encode(features)
            slots = [field.slot for feature in features for field in feature.fields]
            states.append(_Part(encoded.states, [feature.column for feature in features]))
            if encoded.single_ids:
                single_ids.append(_Part(encoded.single_ids, [s for s in slots if not s.pooled]))
            for slot, ids in zip([s for s in slots if s.pooled], encoded.list_ids, strict=True):
                self._add_pooled(slot, ids)
            if encoded.dense:
                dense_slots = [feature.dense_slot for feature in features if feature.dense_slot]
                dense.append(_Part(encoded.dense, _each_column(dense_slots)))
        if single_ids:
            id_indices = self._id_indices(self._arrange(single_ids, self._layout.singles))
            self._add_singles(id_indices)
            if encoder.statistics:
                owners = _each_column([encoder.statistics_slot])
                dense.append(_Part(self._statistics(id_indices), owners))
        if inputs.history:
            history_slots = [feature.dense_slot for feature in encoder.history_features]
            dense.append(_Part(inputs.history, _each_column(history_slots)))
        self._dense = [self._arrange(dense, self._layout.dense)] if dense else []
        # For each row and input, whether the value is known, missing or unknown.
        self.states = self._arrange(states, inputs.columns).cast(np.int32)

    def network_input(self, table: np.ndarray, scales: np.ndarray | None = None) -> Value:
        """One member's input. With `scales`, one for each embedding input, the table is int8."""

        def embed(slots: Sequence[EmbeddingSlot], rows: Value) -> Value:
            own_table = np.concatenate([table[self._layout.table_rows(s), : s.size] for s in slots])
            return self._graph.op("Gather", own_table, rows).cast(np.float32)

        parts = [
            _Part(embed(slots, rows).reshape(0, -1), _each_column(slots))
            for slots, rows in self._singles
        ]
        parts += [
            _Part((shares @ embed([slot], rows)).reshape(0, -1), _each_column([slot]))
            for slot, rows, shares in self._pooled
        ]
        if not parts:
            return self._graph.join(self._dense)
        embeddings = self._arrange(parts, self._layout.embeddings)
        if scales is not None:
            embeddings = embeddings * scales
        return self._graph.join([embeddings, *self._dense])

    def _arrange(self, parts: Sequence[_Part[Owner]], order: Sequence[Owner]) -> Value:
        """Join the parts side by side, with their columns in that order of owners."""
        rank = {owner: number for number, owner in enumerate(order)}
        ranks = [rank[owner] for part in parts for owner in part.owners]
        joined = self._graph.join([part.matrix for part in parts])
        return joined if ranks == sorted(ranks) else joined.columns(np.argsort(ranks, stable=True))

    def _id_indices(self, ids: Value) -> Value:
        """Where each id lies when the single fields' vocabularies are laid end to end."""
        lengths = [len(self._encoder.fields[slot.name].vocabulary) for slot in self._layout.singles]
        return ids + np.cumsum([0, *lengths[:-1]])

    def _add_singles(self, id_indices: Value) -> None:
        """Slots of one size share a table, so that a member needs one lookup for each size."""
        singles = self._layout.singles
        rows_by_id = [self._encoder.fields[slot.name].embedding_rows for slot in singles]
        rows = self._graph.op("Gather", np.concatenate(rows_by_id), id_indices)
        for size in dict.fromkeys(slot.size for slot in singles):
            numbers = [number for number, slot in enumerate(singles) if slot.size == size]
            slots = [singles[number] for number in numbers]
            same_size = Layout(slots)
            first_rows = np.array([same_size.table_rows(slot).start for slot in slots], np.int32)
            self._singles.append((slots, rows.columns(numbers) + first_rows))

    def _add_pooled(self, slot: EmbeddingSlot, ids: Value) -> None:
        is_item = ids.op("Equal", MISSING_ID).op("Not").cast(np.float32)
        items = is_item.op("ReduceSum", [1]).op("Max", np.float32(1))
        rows = self._graph.op("Gather", self._encoder.fields[slot.name].embedding_rows, ids)
        self._pooled.append((slot, rows, (is_item / items).reshape(0, 1, -1)))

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
            statistic.fill(ids, inputs[-1], 0)
        all_keys = np.concatenate(keys)
        salted = self._combined_keys(id_indices) + salts
        rows = salted.look_up(all_keys, 1 + np.arange(len(all_keys)), default=0)
        return self._graph.op("Gather", np.concatenate(inputs), rows).reshape(0, -1)

    def _combined_keys(self, id_indices: Value) -> Value:
        """`keys.combined_keys` for all statistics at once: `(n, statistics)`."""
        names = [slot.name for slot in self._layout.singles]
        hashes_by_id = [self._encoder.fields[name].vocabulary.hashes for name in names]
        hashes = self._graph.op("Gather", np.concatenate(hashes_by_id), id_indices)
        combinations = [statistic.fields for statistic in self._encoder.statistics]
        keys = None
        # Positions count from the end. A short combination starts with zeros, which change no key.
        for position in range(-max(map(len, combinations)), 0):
            is_used = np.array([-position <= len(fields) for fields in combinations], np.int64)
            columns = [names.index(fields[max(position, -len(fields))]) for fields in combinations]
            term = hashes.columns(columns) * is_used
            keys = (term if keys is None else keys + term) * MIXER
        assert keys is not None
        return keys


def _each_column(slots: Sequence[AnySlot]) -> list[AnySlot]:
    """Each slot, as many times as it has columns."""
    return [slot for slot in slots for _ in range(slot.size)]
