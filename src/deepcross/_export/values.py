"""Raw values to ids, in the graph. It repeats `_data.categories` and the vocabularies."""

from collections.abc import Mapping, Sequence

import numpy as np

from deepcross._data.values.categories import BOOLEANS, LIST_SEPARATOR, ZERO_FRACTION
from deepcross._export.graph import Graph, Value
from deepcross._features.fields import Field
from deepcross._features.vocabulary import FIRST_ID, MISSING_ID, UNKNOWN_ID
from deepcross._settings import Role


def single_ids(graph: Graph, fields: Sequence[Field], inputs: Mapping[str, Value]) -> Value:
    """Ids of shape `(n, fields)`, from each source's values.

    All texts share each step, since a step costs more than a row.
    """
    texts = [field for field in fields if field.role is Role.categorical]
    others = [field for field in fields if field.role is not Role.categorical]
    parts = []
    if texts:
        raw = graph.join([inputs[field.column] for field in texts], axis=0)
        parts.append(_text_ids(canonical(raw).reshape(len(texts), -1), texts).op("Transpose"))
    if others:
        parts.append(_number_ids(graph, [inputs[field.name] for field in others], others))
    places = {id(field): place for place, field in enumerate([*texts, *others])}
    return graph.join(parts).columns([places[id(field)] for field in fields])


def list_ids(field: Field, text: Value) -> Value:
    """Ids of shape `(n, longest list)`, padded with `MISSING_ID`."""
    items = text.op("StringConcat", LIST_SEPARATOR).split(LIST_SEPARATOR)
    return _text_ids(canonical(items.reshape(-1)), [field]).op("Reshape", items.op("Shape"))


def canonical(texts: Value) -> Value:
    """A vector of texts, trimmed and without zero fractions."""
    # A split of only empty texts has no first piece, so one more text comes along.
    padded = texts.graph.join([texts.graph.constant(["x"]), texts], axis=0)
    trimmed = padded.split("", maxsplit=0).columns(0)
    whole = trimmed.split(".", maxsplit=1).columns(0)
    chosen = trimmed.op("RegexFullMatch", pattern=ZERO_FRACTION).where(whole, trimmed)
    return chosen.op("Slice", [1], [2**62])


def _text_ids(texts: Value, fields: Sequence[Field]) -> Value:
    """Look up one row of texts for each field, in one table whose keys start with the row."""
    prefixes = [f"{number}:" for number in range(len(fields))]
    keys: list[str] = []
    ids: list[int] = []
    for prefix, field in zip(prefixes, fields, strict=True):
        known = {text: i for i, text in enumerate(field.vocabulary.values.to_pylist(), FIRST_ID)}
        known |= {word: known[word.lower()] for word in BOOLEANS if word.lower() in known}
        keys += [prefix, *(prefix + text for text in known)]
        ids += [MISSING_ID, *known.values()]
    prefixed = texts.graph.op("StringConcat", np.array(prefixes)[:, None], texts)
    return prefixed.look_up(np.array(keys, object), np.array(ids), UNKNOWN_ID)


def _number_ids(graph: Graph, numbers: Sequence[Value], fields: Sequence[Field]) -> Value:
    """Each number's own id, or else that of its range."""
    vocabularies, columns = [field.vocabulary for field in fields], []
    for column, vocabulary in zip(numbers, vocabularies, strict=True):
        keys = np.append(np.nan, vocabulary.values.to_numpy())  # In this operator NaN is NaN.
        columns.append(column.look_up(keys, MISSING_ID + np.arange(len(keys)), UNKNOWN_ID))
    ids, most = graph.stack(columns), max(vocabulary.ranges for vocabulary in vocabularies)
    if not most:
        return ids
    cuts = np.full((len(fields), most - 1), np.nan)  # No number reaches the padding.
    for own, vocabulary in zip(cuts, vocabularies, strict=True):
        own[: len(vocabulary.lows[1:])] = vocabulary.lows[1:]
    passed = graph.stack(numbers).reshape(0, -1, 1).op("GreaterOrEqual", cuts).cast(np.int64)
    firsts = [v.first_range_id if v.ranges else UNKNOWN_ID for v in vocabularies]
    return ids.op("Equal", UNKNOWN_ID).where(passed.op("ReduceSum", [2], keepdims=0) + firsts, ids)
