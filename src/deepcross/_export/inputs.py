"""The encoder in the graph: raw values to each member's input, and to each value's state."""

from collections.abc import Mapping

import numpy as np

from deepcross._export import values
from deepcross._export.graph import Graph, Value
from deepcross._export.times import Clock
from deepcross._features import target_stats
from deepcross._features.encoder import Encoder
from deepcross._features.keys import MIXER
from deepcross._features.vocabulary import MISSING_ID, UNKNOWN_ID
from deepcross._runtime import KNOWN, MISSING, UNKNOWN
from deepcross._settings import Role


class EncoderGraph:
    """Holds what all members share: the ids, their lines in the table, and the dense inputs."""

    def __init__(self, graph: Graph, encoder: Encoder, inputs: Mapping[str, Value]) -> None:
        self._graph, self._encoder = graph, encoder
        self._singles = [field for field in encoder.fields if field.role is not Role.multi]
        self._states: list[tuple[list[str | None], Value]] = []
        self._dense: list[Value] = []
        # For each embedding size: the fields, and their rows in a table of their own.
        self._groups: list[tuple[list[int], Value]] = []
        self._lists: list[tuple[int, Value, Value]] = []
        if encoder.scales:
            self._add_numbers(graph.stack([inputs[scale.column] for scale in encoder.scales]))
        if self._singles:
            inputs = {**inputs, **self._add_times(inputs)}
            self._add_singles(values.single_ids(graph, self._singles, inputs))
        for number, field in enumerate(encoder.fields):
            if field.role is Role.multi:
                self._add_list(number, values.list_ids(field, inputs[field.column]))

    def states(self, columns: list[str]) -> Value:
        """Whether each value is known, missing or unknown: `(n, columns)`."""
        names = [name for some, _ in self._states for name in some]
        joined = self._graph.join([state for _, state in self._states])
        return joined.columns([names.index(column) for column in columns]).cast(np.int32)

    def network_input(self, table: np.ndarray, steps: np.ndarray | None) -> Value:
        """One member's input. With `steps`, one for each embedding input, the table is int8."""
        fields, starts, graph = self._encoder.fields, self._encoder.starts, self._graph
        tables = np.split(table, np.cumsum([field.num_embeddings for field in fields]))

        def embed(numbers: list[int], rows: Value) -> Value:
            own = np.concatenate([tables[i][:, : fields[i].size] for i in numbers])
            return graph.op("Gather", own, rows).cast(np.float32)

        parts = [embed(numbers, rows).reshape(0, -1) for numbers, rows in self._groups]
        parts += [(shares @ embed([i], rows)).reshape(0, -1) for i, rows, shares in self._lists]
        if not parts:
            return graph.join(self._dense)
        order = [i for numbers, _ in self._groups for i in numbers] + [i for i, *_ in self._lists]
        embeddings = graph.join(parts)
        if order != sorted(order):
            places = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in order])
            embeddings = embeddings.columns(np.argsort(places))
        return graph.join([embeddings if steps is None else embeddings * steps, *self._dense])

    def _add_numbers(self, numbers: Value) -> None:
        scales = self._encoder.scales
        missing = numbers.op("IsNaN").where(MISSING, KNOWN)
        self._states.append(([scale.column for scale in scales], missing))
        widths = np.array([scale.width for scale in scales])
        if not widths.any():
            return
        if scales[0].logarithmic:
            numbers = numbers.op("Sign") * (numbers.op("Abs") + 1.0).op("Log")
        x = numbers.columns(np.repeat(np.arange(len(scales)), widths))
        low = np.concatenate([scale.edges[:-1] for scale in scales])
        high = np.concatenate([scale.edges[1:] for scale in scales])
        shares = (x.op("Max", low).op("Min", high) - low) / (high - low)
        ramps = ((shares - 0.5) * (2 / np.sqrt(np.repeat(widths, widths)))).cast(np.float32)
        self._dense.append(x.op("IsNaN").where(np.float32(0), ramps))

    def _add_times(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Give each part of each time, by its source's name."""
        sources = [field.source for field in self._singles if field.role is Role.time]
        clocks = {}
        for column, form in dict.fromkeys((source.column, source.form) for source in sources):
            clocks[column] = clock = Clock.read(values.canonical(inputs[column]), form)
            state = clock.is_unreadable.where(
                UNKNOWN, clock.hours.op("IsNaN").where(MISSING, KNOWN)
            )
            self._states.append(([column], state.reshape(-1, 1)))
        return {source.name: clocks[source.column].part(source.part) for source in sources}

    def _add_singles(self, ids: Value) -> None:
        fields, graph = self._singles, self._graph
        known = ids.op("Equal", MISSING_ID).where(MISSING, KNOWN)
        # A number that is not one of the common ones is nothing unusual.
        names = [field.column if field.source.is_text else None for field in fields]
        self._states.append((names, ids.op("Equal", UNKNOWN_ID).where(UNKNOWN, known)))

        places = ids + np.cumsum([0, *(len(field.lines) for field in fields[:-1])])
        all_lines = np.concatenate([field.lines for field in fields])
        lines = graph.op("Gather", all_lines, places)
        for size in dict.fromkeys(field.size for field in fields):
            numbers = [i for i, field in enumerate(fields) if field.size == size]
            firsts = np.cumsum(
                [0, *(fields[i].num_embeddings for i in numbers[:-1])], dtype=np.int32
            )
            self._groups.append((numbers, lines.columns(numbers) + firsts))
        if self._encoder.statistics:
            codes = np.concatenate([field.vocabulary.codes for field in fields])
            self._add_statistics(graph.op("Gather", codes, places))

    def _add_statistics(self, codes: Value) -> None:
        """Mix every statistic's key at once, and look them all up in one table."""
        kept, names = self._encoder.statistics, [field.name for field in self._singles]
        longest, keys = max(len(statistic.columns) for statistic in kept), None
        for place in range(-longest, 0):  # A short combination starts with zeros.
            is_used = np.array([-place <= len(statistic.columns) for statistic in kept])
            columns = [names.index(s.columns[max(place, -len(s.columns))]) for s in kept]
            term = codes.columns(columns) * is_used.astype(np.int64)
            keys = (term if keys is None else keys + term) * MIXER
        assert keys is not None

        salts = np.random.default_rng(0).integers(0, 2**63, len(kept))
        all_keys, inputs = [], [np.zeros((1, target_stats.WIDTH), np.float32)]
        for statistic, salt in zip(kept, salts, strict=True):
            ids = 1 + np.flatnonzero(statistic.totals[1:, 1]).astype(np.int32)
            all_keys.append(statistic.index.keys[ids - 1] + salt)
            inputs.append(np.empty((len(ids), target_stats.WIDTH), np.float32))
            statistic.fill(ids, inputs[-1], 0)
        table = np.concatenate(all_keys)
        found = (keys + salts).look_up(table, 1 + np.arange(len(table)), 0)
        self._dense.append(self._graph.op("Gather", np.concatenate(inputs), found).reshape(0, -1))

    def _add_list(self, number: int, ids: Value) -> None:
        field = self._encoder.fields[number]
        is_item = ids.op("Equal", MISSING_ID).op("Not").cast(np.float32)
        count = is_item.op("ReduceSum", [1])
        shares = (is_item / count.op("Max", np.float32(1))).reshape(0, 1, -1)
        self._lists.append((number, self._graph.op("Gather", field.lines, ids), shares))
        known = count.op("Equal", np.float32(0)).where(MISSING, KNOWN)
        unknown = ids.op("Equal", UNKNOWN_ID).cast(np.float32).op("ReduceMax", [1]).cast(np.bool_)
        self._states.append(([field.column], unknown.where(UNKNOWN, known)))
