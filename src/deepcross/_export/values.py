"""Raw values to ids, in the graph. It repeats `_data.values.categories` and the vocabularies."""

from collections.abc import Callable, Sequence

import numpy as np

from deepcross._data.values.categories import BOOLEANS, ZERO_FRACTION
from deepcross._export.graph import Value
from deepcross._features.fields import Field
from deepcross._features.respellings import respellings_for
from deepcross._features.vocabulary import FIRST_ID, MISSING_ID, UNKNOWN_ID


def canonical(texts: Value) -> Value:
    """A vector of texts, trimmed and without zero fractions."""
    needs_change = texts.op("RegexFullMatch", pattern=f"(?s) .*|.* |{ZERO_FRACTION}").any()
    return texts.graph.branch(
        needs_change, lambda: _changed(texts), lambda: texts, dtype=object, axes=1
    )


def _changed(texts: Value) -> Value:
    # If all texts are blank, a split has no first piece. So a dummy is added, and dropped again.
    padded = texts.graph.join([texts.graph.constant(["x"]), texts], axis=0)
    trimmed = padded.split("", maxsplit=0).reshape(-1)
    before_point = trimmed.split(".", maxsplit=1).columns(0)
    chosen = trimmed.op("RegexFullMatch", pattern=ZERO_FRACTION).where(before_point, trimmed)
    return chosen.op("Slice", [1], [2**62])


def text_ids(texts: Value, fields: Sequence[Field], field_numbers: Value | Sequence[int]) -> Value:
    """The ids of a vector of canonical texts, each in the field with that number.

    All fields share one lookup table, whose keys start with the field's number.
    """
    prefixes = [f"{number}:" for number in range(len(fields))]
    keys: list[str] = []
    ids: list[int] = []
    for prefix, field in zip(prefixes, fields, strict=True):
        known = {text: i for i, text in enumerate(field.vocabulary.values.to_pylist(), FIRST_ID)}
        known[""] = MISSING_ID
        respellings = respellings_for(field.vocabulary)
        known |= {text: known[meant] for text, meant in respellings.items() if meant in known}
        known |= {word: known[word.lower()] for word in BOOLEANS if word.lower() in known}
        keys += [prefix + text for text in known]
        ids += known.values()
    prefixed = (
        texts.graph.constant(prefixes).op("GatherElements", field_numbers).op("StringConcat", texts)
    )
    return prefixed.look_up(np.array(keys, object), np.array(ids), default=UNKNOWN_ID)


def list_ids(text: Value, field: Field, separator: str) -> Value:
    """The ids of lists joined by `separator`: `(n, longest list)`, padded with `MISSING_ID`."""
    items = text.op("StringConcat", separator).split(separator)
    return text_ids(canonical(items.reshape(-1)), [field], [0]).op("Reshape", items.op("Shape"))


def number_ids(
    numbers: Sequence[Value], fields: Sequence[Field], stack: Callable[[Sequence[Value]], Value]
) -> Value:
    """Each number's own id, or else that of its bin: `(fields, n)`.

    `stack` makes a matrix of vectors that have the lengths of `numbers`.
    """
    vocabularies = [field.vocabulary for field in fields]
    columns = []
    for column, vocabulary in zip(numbers, vocabularies, strict=True):
        keys = np.append(np.nan, vocabulary.values.to_numpy())  # In this operator NaN equals NaN.
        columns.append(column.look_up(keys, MISSING_ID + np.arange(len(keys)), default=UNKNOWN_ID))
    ids = stack(columns)
    max_bins = max(vocabulary.bins for vocabulary in vocabularies)
    if not max_bins:
        return ids
    # A number's bin is the count of cuts that it reaches. None reaches the NaN that pads them.
    cuts = np.full((len(fields), max_bins - 1), np.nan)
    for row, vocabulary in zip(cuts, vocabularies, strict=True):
        row[: len(vocabulary.bin_starts[1:])] = vocabulary.bin_starts[1:]
    reached = stack(numbers).op("Unsqueeze", [2]).op("GreaterOrEqual", cuts[:, None]).cast(np.int64)
    first_bin_ids = [[v.first_bin_id if v.bins else UNKNOWN_ID] for v in vocabularies]
    bin_ids = reached.op("ReduceSum", [2], keepdims=0) + first_bin_ids
    return ids.op("Equal", UNKNOWN_ID).where(bin_ids, ids)
