"""Low-level operations on Arrow arrays, shared by the conversions."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


class BadCell(Exception):
    """A cell that cannot be read. `Batch` catches this and adds the file, line and column."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def first_true(mask: pa.BooleanArray) -> int:
    """The position of the first true value, or -1."""
    return int(pc.index(mask, True).as_py())


def quote(value: object) -> str:
    """Quote a value for a message, shortening it to 40 characters."""
    text = str(value)
    return f'"{text}"' if len(text) <= 40 else f'"{text[:37]}..."'


def tolerated_misfits(count: int) -> int:
    """How many of so many values may be odd ones out: 1%, or one among more than five."""
    return max(1, count // 100) if count > 5 else 0


def unwrap(array: pa.Array) -> pa.Array:
    """Decode a dictionary or extension array to plain values. Return any other array as it is."""
    if pa.types.is_dictionary(array.type):
        values = array.dictionary
        if pa.types.is_string_view(values.type):
            values = values.cast(pa.string())
        return unwrap(values.take(array.indices))
    if isinstance(array.type, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def is_list(kind: pa.DataType) -> bool:
    """Whether the type is one of Arrow's list types. A map is not, though it subclasses one."""
    list_types = (
        pa.ListType,
        pa.LargeListType,
        pa.FixedSizeListType,
        pa.ListViewType,
        pa.LargeListViewType,
    )
    return isinstance(kind, list_types) and not pa.types.is_map(kind)


def offsets(text: pa.StringArray) -> NDArray[np.int32]:
    """Where each cell starts in the array's bytes, and where the last ends."""
    return np.frombuffer(text.buffers()[1], np.int32, count=len(text) + 1, offset=4 * text.offset)


def content(text: pa.StringArray) -> bytes:
    """The concatenated bytes of all cells, which are far quicker to search than each cell is."""
    bounds = offsets(text)
    data = text.buffers()[2]
    return b"" if data is None else bytes(memoryview(data)[bounds[0] : bounds[-1]])


def empty_to_null(text: pa.StringArray) -> pa.StringArray:
    """Replace empty strings with null. Only the validity mask is new: the text is not copied."""
    bounds = offsets(text)
    filled = bounds[1:] != bounds[:-1]
    if filled.all():
        return text
    if text.null_count:
        filled &= text.is_valid().to_numpy(zero_copy_only=False)
    mask = pa.py_buffer(np.packbits(filled, bitorder="little"))
    return pa.StringArray.from_buffers(len(text), pa.py_buffer(bounds), text.buffers()[2], mask)


def map_distinct(array: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a costly conversion once to each distinct value."""
    encoded = array.dictionary_encode()
    try:
        return convert(encoded.dictionary).take(encoded.indices)
    except BadCell as error:
        # `error.row` indexes the distinct values, so report the first row that has that value.
        raise BadCell(first_true(pc.equal(encoded.indices, error.row)), str(error)) from None
