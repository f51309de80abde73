"""Quick looks at an Arrow array of cells, shared by the conversions."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


class BadCell(Exception):
    """A cell that cannot be read. The batch adds its file, line and column."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def first(mask: pa.BooleanArray) -> int:
    """The position of the first true value, or -1."""
    return int(pc.index(mask, True).as_py())


def quote(value: object) -> str:
    """A cell as a message shows it."""
    text = str(value)
    return f'"{text}"' if len(text) <= 40 else f'"{text[:37]}..."'


def unwrap(array: pa.Array) -> pa.Array:
    """The plain values of a dictionary or extension array."""
    if pa.types.is_dictionary(array.type):
        values = array.dictionary
        if pa.types.is_string_view(values.type):
            values = values.cast(pa.string())
        return unwrap(values.take(array.indices))
    if isinstance(array.type, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def is_list(kind: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)
    return isinstance(kind, (*lists, pa.LargeListViewType)) and not pa.types.is_map(kind)


def offsets(text: pa.StringArray) -> NDArray[np.int32]:
    """Where each cell starts in the array's bytes, and where the last ends."""
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)


def content(text: pa.StringArray) -> bytes:
    """All the cells end to end. Searching this for a byte costs far less than visiting each."""
    bounds, data = offsets(text), text.buffers()[2]
    return b"" if data is None else bytes(memoryview(data)[bounds[0] : bounds[-1]])


def empty_to_null(text: pa.StringArray) -> pa.StringArray:
    """The same bytes under a new validity mask."""
    bounds = offsets(text)
    filled = bounds[1:] != bounds[:-1]
    if filled.all():
        return text
    if text.null_count:
        filled &= text.is_valid().to_numpy(zero_copy_only=False)
    mask = pa.py_buffer(np.packbits(filled, bitorder="little"))
    return pa.StringArray.from_buffers(len(text), pa.py_buffer(bounds), text.buffers()[2], mask)


def per_value(array: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a costly conversion once to each distinct value."""
    encoded = array.dictionary_encode()
    try:
        return convert(encoded.dictionary).take(encoded.indices)
    except BadCell as error:
        raise BadCell(first(pc.equal(encoded.indices, error.row)), str(error)) from None
