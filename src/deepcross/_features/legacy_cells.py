"""Read typed cells as models of format version 1 learnt them, so that those keep their scores."""

import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data import Batch
from deepcross._data.values import cells
from deepcross._data.values.categories import to_text
from deepcross._features.vocabulary import FIRST_ID, Vocabulary, keys_of

_BYTES = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)


def with_stored_units(batch: Batch, column: str) -> Batch:
    """Write durations and times of day in their own unit. The model's unit was not recorded."""
    raw = batch.raw(column)
    kind = raw.type.value_type if pa.types.is_dictionary(raw.type) else raw.type
    if pa.types.is_duration(kind):
        batch.warn_once(
            column,
            f'this model reads a duration in the unit that it comes in, here "{kind.unit}". '
            "Give it the unit of its training log, or train a new model, which reads any unit.",
        )
    elif not pa.types.is_time(kind):
        return batch
    return batch.with_only(column, cells.unwrap(raw).cast(pa.string()))


def with_known_bytes(batch: Batch, column: str, vocabulary: Vocabulary) -> Batch:
    """Write bytes in the spelling that the vocabulary has.

    All cells of a batch were hexadecimal if any was not UTF-8, and a frame's had backslashes.
    """
    array = cells.unwrap(batch.raw(column))
    if not any(is_kind(array.type) for is_kind in _BYTES):
        return batch
    values = [value or b"" for value in array.to_pylist()]
    hexadecimal = pa.array([value.hex() for value in values])
    escaped = pa.array([value.decode(errors="backslashreplace") for value in values])
    text = to_text(array)
    for spelled in (escaped, hexadecimal):
        text = pc.if_else(vocabulary.ids(keys_of(spelled)) >= FIRST_ID, spelled, text)
    return batch.with_only(column, text)
