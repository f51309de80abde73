"""The exporter of each kind of feature: from its raw input to ids, dense inputs and states.

An exporter gets all the features of its kind together, since for a small request each node of the
graph costs more than a row does. Each input has n rows, or one that stands for all.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

import numpy as np

from deepcross._data.values import times
from deepcross._data.values.words import WORD_BREAKS
from deepcross._export import values
from deepcross._export.columns import Columns
from deepcross._export.graph import Graph, Value
from deepcross._export.times import Clock
from deepcross._export.words import words_of
from deepcross._features.feature import Feature
from deepcross._features.kinds.categorical import CategoricalFeature
from deepcross._features.kinds.multi import MultiFeature
from deepcross._features.kinds.numeric import NumericFeature
from deepcross._features.kinds.text import TextFeature
from deepcross._features.kinds.time import TimeFeature
from deepcross._features.kinds.vector import VectorFeature
from deepcross._features.standardizer import KNEE
from deepcross._features.vocabulary import MISSING_ID, UNKNOWN_ID
from deepcross._runtime import KNOWN, MISSING, UNKNOWN
from deepcross._settings import Role

_ODD_TEXTS = ["", " ", "never seen", "日本語 é", "007", "1.0", "-0.0", "1.50", "True", "FALSE", "."]
_RESPELLED_TEXTS = [r"\N", "0E-9", "1", "0"]
_ODD_NUMBERS = [np.nan, 0.0, -0.0, np.inf, -np.inf, 1e30, -1.5]


class Encoded(NamedTuple):
    """The encoding of some features of one kind, in their order.

    It has n rows, or one if all their inputs have one.
    """

    features: Sequence[Feature]
    states: Value  # (features, rows): whether each value is known, missing or unknown.
    single_ids: Value | None = None  # (fields, rows)
    list_ids: Value | None = None  # (rows, longest list) of one pooled field, padded as missing.
    dense: Value | None = None  # (rows, width): the dense slots, side by side.


class Exporter(Protocol):
    def input(self, graph: Graph, feature: Any, name: str) -> Value:
        """Declare the graph's input for a feature."""

    def encode(
        self, graph: Graph, features: Sequence[Any], inputs: Sequence[Value]
    ) -> list[Encoded]:
        """Repeat in the graph what the features do to their raw values."""

    def probes(self, feature: Any, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Awkward values of the input, on which to check the graph. The first is missing."""


class CategoricalExporter:
    def input(self, graph: Graph, feature: CategoricalFeature, name: str) -> Value:
        return graph.input(name, object)

    def encode(
        self, graph: Graph, features: Sequence[CategoricalFeature], inputs: Sequence[Value]
    ) -> list[Encoded]:
        columns, fields = Columns(inputs), [feature.field for feature in features]
        texts = values.canonical(graph.join(inputs, axis=0))
        ids = columns.spread(values.text_ids(texts, fields, columns.numbers()))
        unless_unknown = ids.op("Equal", MISSING_ID).where(MISSING, KNOWN)
        states = ids.op("Equal", UNKNOWN_ID).where(UNKNOWN, unless_unknown)
        return [Encoded(features, states, single_ids=ids)]

    def probes(
        self, feature: CategoricalFeature, rows: int, rng: np.random.Generator
    ) -> np.ndarray:
        return np.array(["", *rng.choice(_probe_texts(feature), rows - 1)], object)


class MultiExporter:
    def input(self, graph: Graph, feature: MultiFeature, name: str) -> Value:
        return graph.input(name, object)

    def encode(
        self, graph: Graph, features: Sequence[MultiFeature], inputs: Sequence[Value]
    ) -> list[Encoded]:
        return [
            _encoded_list(feature, values.list_ids(text, feature.field, feature.separator))
            for feature, text in zip(features, inputs, strict=True)
        ]

    def probes(self, feature: MultiFeature, rows: int, rng: np.random.Generator) -> np.ndarray:
        texts = _probe_texts(feature)
        lengths = rng.integers(0, 4, rows - 1)
        lists = [feature.separator.join(rng.choice(texts, length)) for length in lengths]
        return np.array(["", *lists], object)


class TextExporter:
    def input(self, graph: Graph, feature: TextFeature, name: str) -> Value:
        return graph.input(name, object)

    def encode(
        self, graph: Graph, features: Sequence[TextFeature], inputs: Sequence[Value]
    ) -> list[Encoded]:
        encoded = []
        for feature, text in zip(features, inputs, strict=True):
            known = feature.field.vocabulary.values.to_pylist()
            keys, ids = np.array(["", *known], object), MISSING_ID + np.arange(1 + len(known))
            word_ids = words_of(text, known).look_up(keys, ids, default=UNKNOWN_ID)
            encoded.append(_encoded_list(feature, word_ids))
        return encoded

    def probes(self, feature: TextFeature, rows: int, rng: np.random.Generator) -> np.ndarray:
        known = [word[:100] for word in feature.field.vocabulary.values[:50].to_pylist()]
        cased = [change(word) for word in known for change in (str, str.upper, str.title)]
        words = np.array([*cased, *_ODD_TEXTS, *_RESPELLED_TEXTS], object)
        breaks = np.array([*WORD_BREAKS, *[" "] * len(WORD_BREAKS), ""], object)
        texts = [
            "".join(rng.choice(breaks, length) + rng.choice(words, length))
            for length in rng.integers(0, 6, rows - 1)
        ]
        return np.array(["", *texts], object)


class NumericExporter:
    def input(self, graph: Graph, feature: NumericFeature, name: str) -> Value:
        return graph.input(name, np.float64)

    def encode(
        self, graph: Graph, features: Sequence[NumericFeature], inputs: Sequence[Value]
    ) -> list[Encoded]:
        # All the numbers of an encoder are encoded in one way.
        columns, ids = Columns(inputs), None
        numbers = columns.stack(inputs)
        dense: Value | None
        if features[0].is_standardized:
            dense = self._standardized(numbers.transpose(), features)
        elif features[0].logarithmic:
            logarithms = numbers.op("Sign") * (numbers.op("Abs") + 1.0).op("Log")
            dense = self._piecewise_linear(logarithms, features)
        else:
            fields = [feature.fields[0] for feature in features]
            ids = values.number_ids(inputs, fields, columns.stack)
            dense = self._piecewise_linear(numbers, features)
        states = numbers.op("IsNaN").where(MISSING, KNOWN)
        return [Encoded(features, states, single_ids=ids, dense=dense)]

    def probes(self, feature: NumericFeature, rows: int, rng: np.random.Generator) -> np.ndarray:
        known = [x for field in feature.fields for x in field.vocabulary.values[:20].to_pylist()]
        between = rng.uniform(feature.edges[0], feature.edges[-1], 20)
        return np.append(np.nan, rng.choice([*known, *_ODD_NUMBERS, *between], rows - 1))

    def _standardized(self, numbers: Value, features: Sequence[NumericFeature]) -> Value:
        fitted = [feature.standardizer for feature in features]
        centers, spreads, lows, highs = np.array(
            [(s.center, s.spread, s.low, s.high) for s in fitted]
        ).T
        z = ((numbers - centers) / spreads).op("Max", lows).op("Min", highs).cast(np.float32)
        knee, is_missing = np.float32(KNEE), numbers.op("IsNaN")
        values = is_missing.where(np.float32(0), (z / knee).op("Asinh") * knee)
        if not any(s.flags_missing for s in fitted):
            return values
        # Each flag follows its number.
        order = [i + part * len(fitted) for i, s in enumerate(fitted) for part in range(s.size)]
        return numbers.graph.join([values, is_missing.cast(np.float32)]).columns(order)

    def _piecewise_linear(self, numbers: Value, features: Sequence[NumericFeature]) -> Value | None:
        sizes = np.array([feature.dense_slot.size for feature in features])
        if not sizes.any():
            return None
        x = numbers.rows(np.repeat(np.arange(len(features)), sizes)).transpose()
        low = np.concatenate([feature.edges[:-1] for feature in features])
        high = np.concatenate([feature.edges[1:] for feature in features])
        shares = (x.op("Max", low).op("Min", high) - low) / (high - low)
        encoding = ((shares - 0.5) * (2 / np.sqrt(np.repeat(sizes, sizes)))).cast(np.float32)
        return x.op("IsNaN").where(np.float32(0), encoding)


class TimeExporter:
    def input(self, graph: Graph, feature: TimeFeature, name: str) -> Value:
        return graph.input(name, object)

    def encode(
        self, graph: Graph, features: Sequence[TimeFeature], inputs: Sequence[Value]
    ) -> list[Encoded]:
        encoded = []
        for feature, text in zip(features, inputs, strict=True):
            clock = Clock.read(values.canonical(text), feature.form)
            parts = [clock.part(field.part) for field in feature.fields]
            ids = values.number_ids(parts, feature.fields, graph.stack)
            unless_unreadable = clock.hours.op("IsNaN").where(MISSING, KNOWN)
            states = clock.is_unreadable.where(UNKNOWN, unless_unreadable).reshape(1, -1)
            encoded.append(Encoded([feature], states, single_ids=ids))
        return encoded

    def probes(self, feature: TimeFeature, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Moments from 2001 to 2030, in the column's form and in ISO's."""
        codes = {"YYYY": "Y", "YY": "y", "MM": "m", "DD": "d", "HH": "H", "mm": "M", "ss": "S"}
        date = re.sub("|".join(codes), lambda match: f"%{codes[match[0]]}", feature.form)
        clocks = ["", " %H:%M", " %I:%M:%S PM"] if feature.form in times.DELIMITED_FORMS else [""]
        iso = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.5-05:00", "%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M+0100"]
        formats = [*(date + clock for clock in clocks), *iso]
        texts = [""]
        for seconds in rng.integers(10**9, 19 * 10**8, rows - 1).tolist():
            chosen = str(rng.choice(formats))
            if chosen.startswith(times.EPOCH):
                texts.append(str(seconds * 1000 ** int(rng.integers(4))))
            else:
                texts.append(datetime.fromtimestamp(seconds, UTC).strftime(chosen))
        return np.array(texts, object)


class VectorExporter:
    def input(self, graph: Graph, feature: VectorFeature, name: str) -> Value:
        return graph.input(name, np.float32, row_shape=[feature.length])

    def encode(
        self, graph: Graph, features: Sequence[VectorFeature], inputs: Sequence[Value]
    ) -> list[Encoded]:
        encoded = []
        for feature, vectors in zip(features, inputs, strict=True):
            is_missing = _any_in_row(vectors.op("IsNaN"))
            lows, highs = feature.bounds
            scaled = (vectors.op("Max", lows).op("Min", highs) - feature.means) * feature.scales
            parts = [is_missing.where(np.float32(0), scaled), is_missing.cast(np.float32)]
            states = is_missing.where(MISSING, KNOWN).reshape(1, -1)
            encoded.append(Encoded([feature], states, dense=graph.join(parts)))
        return encoded

    def probes(self, feature: VectorFeature, rows: int, rng: np.random.Generator) -> np.ndarray:
        vectors = rng.normal(feature.means, feature.deviations, (rows, feature.length))
        vectors[0] = np.nan
        vectors[1] = 0
        vectors[2, 0] = 1e20
        return vectors.astype(np.float32)


EXPORTERS: dict[Role, Exporter] = {
    Role.categorical: CategoricalExporter(),
    Role.multi: MultiExporter(),
    Role.numeric: NumericExporter(),
    Role.text: TextExporter(),
    Role.time: TimeExporter(),
    Role.vector: VectorExporter(),
}


def _encoded_list(feature: Feature, ids: Value) -> Encoded:
    has_items = _any_in_row(ids.op("Equal", MISSING_ID).op("Not"))
    has_unknown = _any_in_row(ids.op("Equal", UNKNOWN_ID))
    states = has_unknown.where(UNKNOWN, has_items.where(KNOWN, MISSING))
    return Encoded([feature], states.reshape(1, -1), list_ids=ids)


def _any_in_row(mask: Value) -> Value:
    """Whether each row of an `(n, items)` mask has a true value, as `(n, 1)`."""
    return mask.cast(np.float32).op("ReduceMax", [1]).cast(np.bool_)


def _probe_texts(feature: CategoricalFeature | MultiFeature) -> np.ndarray:
    """Known values, other spellings of them, and odd ones."""
    known = feature.field.vocabulary.values[:20].to_pylist()
    spellings = [text for value in known[:3] for text in (f" {value}  ", f"{value}.0")]
    return np.array([*known * 3, *spellings, *_ODD_TEXTS, *_RESPELLED_TEXTS], object)
