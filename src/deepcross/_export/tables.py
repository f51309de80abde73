"""Side tables in the graph: from raw keys to the tables' cells. It repeats `_tables`."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from deepcross._data.values.categories import BOOLEANS, RESPELLINGS, join_lists
from deepcross._data.values.times import Times, iso_texts
from deepcross._data.values.vectors import to_vectors
from deepcross._data.values.words import to_words
from deepcross._export import values
from deepcross._export.graph import Graph, Value
from deepcross._export.times import instant
from deepcross._features.keys import MIXER, combined_keys
from deepcross._runtime import KNOWN, MISSING, UNKNOWN
from deepcross._settings import Role
from deepcross._tables.cells import blank_pattern
from deepcross._tables.table import NO_MATCH, Table, TableColumn


class TableGraph:
    """Finds each row's row of one table, from the graph's `inputs`, which are given by column."""

    def __init__(self, graph: Graph, table: Table, inputs: Mapping[str, Value]) -> None:
        self._graph, self._table = graph, table
        spec = table.spec
        texts = {name: values.canonical(inputs[name]) for name in spec.log_columns}
        key_ids = self._key_ids([texts[name] for name in spec.keys])
        found = key_ids.op("Equal", NO_MATCH).where(UNKNOWN, KNOWN)
        # For each column that chooses a row, whether its value is known, missing or unknown.
        self.states = {
            name: texts[name].op("Equal", "").where(MISSING, found) for name in spec.keys
        }
        self._rows = key_ids
        if spec.time:
            seconds = instant(texts[spec.time], spec.time_form)
            self.states[spec.time] = seconds.op("IsNaN").where(MISSING, KNOWN)
            self._rows = self._versions(key_ids, seconds)

    def column(self, column: TableColumn, name: str) -> Value:
        """Declare the optional input `name`. Give its values, or else the table's."""
        graph, cells = self._graph, self._table.cells[column.name]
        if column.role is Role.vector:
            stored = to_vectors(cells, int(column.form))
        elif column.role is Role.numeric:
            stored = cells.to_numpy(zero_copy_only=False)
        else:
            given = graph.optional_input(name, np.array("", object))
            encoded = cells.fill_null("").dictionary_encode()
            codes = graph.op("Gather", encoded.indices.to_numpy(), self._rows)
            texts = encoded.dictionary
            if column.role is Role.text:  # The graph finds words that are ready at less cost.
                texts = join_lists(to_words(texts), " ")
            own = graph.op("Gather", texts.to_numpy(zero_copy_only=False), codes)
            return given.op("RegexFullMatch", pattern=blank_pattern(column)).where(own, given)
        given = graph.optional_input(name, stored[NO_MATCH, ...])
        return given.op("IsNaN").where(graph.op("Gather", stored, self._rows), given)

    def _key_ids(self, texts: list[Value]) -> Value:
        """The `Table.key_ids` of some canonical texts, one vector for each key column."""
        table = self._table
        if len(texts) == 1:
            return _look_up(texts[0], table.keys[0][1:], table.key_ids[1:])
        combined, codes = self._graph.constant(0), []
        for text, column in zip(texts, table.keys, strict=True):
            codes.append(1 + column[1:].dictionary_encode().indices.to_numpy())
            combined = (combined + _look_up(text, column[1:], codes[-1])) * MIXER
        keys, first_rows = np.unique(combined_keys(codes), return_index=True)
        return combined.look_up(keys, table.key_ids[1:][first_rows], default=NO_MATCH)

    def _versions(self, key_ids: Value, seconds: Value) -> Value:
        """The last row of each key that holds at that time, by a binary search."""
        graph, table = self._graph, self._table
        times = seconds.op("IsNaN").where(np.inf, (seconds * 1000.0).op("Round"))
        counts = np.bincount(table.key_ids)
        last = graph.op("Gather", np.cumsum(counts) - 1, key_ids)
        rows = before_first = last - graph.op("Gather", counts, key_ids)
        starts = graph.constant(table.times)
        for power in reversed(range(int(counts.max()).bit_length())):
            later = (rows + 2**power).op("Min", last)
            rows = starts.op("Gather", later).op("LessOrEqual", times).where(later, rows)
        return rows.op("Equal", before_first).where(NO_MATCH, rows)


def probes(table: Table, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Awkward values of the columns that choose a row. The first are missing."""
    chosen = np.append(NO_MATCH, rng.integers(len(table) + 1, size=rows - 1))
    columns = {}
    for name, keys in zip(table.spec.keys, table.keys, strict=True):
        endings = np.append("", rng.choice(["", "", "", "", " ", ".0", "?"], rows - 1))
        columns[name] = keys.take(chosen).fill_null("").to_numpy(zero_copy_only=False) + endings
    if table.spec.time:  # Around the start of a version, on clocks of several zones.
        starts = np.where(table.times[chosen] > 0, table.times[chosen] / 1000, np.nan)
        seconds = starts + rng.choice([0, 0, 1, -1, -0.001, -86_400], rows)
        offsets = rng.choice([0, 3600, -19_800], rows)
        columns[table.spec.time] = iso_texts(Times(seconds + offsets, seconds))
    return columns


def _look_up(texts: Value, keys: pa.StringArray, ids: np.ndarray) -> Value:
    """The id of each text among the keys, in any spelling of it, or else 0."""
    known = dict(zip(keys.to_pylist(), ids.tolist(), strict=True))
    respellings = {**RESPELLINGS, **{word: word.lower() for word in BOOLEANS}}
    known |= {text: known[meant] for text, meant in respellings.items() if meant in known}
    return texts.look_up(np.array(list(known), object), np.array(list(known.values())), default=0)
