r"""Convert categories to canonical text, so that a value reads the same from every source.

1. Spaces around it are trimmed, and what is then empty is missing.
2. A whole number loses its zero fraction: ``1.0`` is ``1``.
3. ``True`` and ``TRUE`` are ``true``, and likewise ``false``.
4. A few whole values are respelled: Hive's ``\N`` is missing, and the decimal ``0E-9`` is ``0``.

Each step needs only a full regex match, a split or a lookup, so that the ONNX export can repeat it
exactly.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.limits import MAX_CELL_BYTES, MAX_LIST_LENGTH
from deepcross._data.values import cells
from deepcross._data.values.cells import BadCell

ZERO_FRACTION = r"(-?[0-9]+)\.0+"  # A whole number written as a float, such as "1.0".
BOOLEANS = ("True", "TRUE", "False", "FALSE")  # The only words that are lower-cased.
BOOLEAN_FORM = "true/false"  # The form of a column of only booleans, some perhaps as 1 and 0.
LIST_SEPARATOR = "|"  # Unless a column has its own.

Respellings = Mapping[str, str]  # From a value to the one that it stands for, with "" for missing.
# Arrow and Java print a decimal zero of more than six places with an exponent.
RESPELLINGS: Respellings = {r"\N": ""} | {f"0E-{places}": "0" for places in range(7, 39)}

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_categories(array: pa.Array, *, respellings: Respellings = RESPELLINGS) -> pa.StringArray:
    """Convert a column to canonical text, with null for missing.

    >>> to_categories(pa.array([" a ", "", "1.0", "007", "1e5", "NA", "True"])).to_pylist()
    ['a', None, '1', '007', '1e5', 'NA', 'true']
    """
    text = to_text(array)
    _check_cell_sizes(text)
    return _canonicalize(text, respellings)


def to_lists(
    array: pa.Array, *, separator: str = LIST_SEPARATOR, respellings: Respellings = RESPELLINGS
) -> pa.ListArray:
    """Convert a column to lists of canonical text, with an empty list for missing.

    The separator always splits, even inside an item of a typed list. Empty items are dropped.

    >>> to_lists(pa.array(["a| b", None, "1.0||c"])).to_pylist()
    [['a', 'b'], [], ['1', 'c']]
    """
    array = cells.unwrap(array)
    text = join_lists(array, separator) if cells.is_list(array.type) else to_text(array)
    _check_cell_sizes(text)
    lists = pc.split_pattern(text.fill_null(""), separator)
    items = _canonicalize(lists.values, respellings)
    # Recompute the list offsets, since the empty items are dropped.
    kept_before = np.concatenate([[0], np.cumsum(items.is_valid().to_numpy(zero_copy_only=False))])
    bounds = kept_before[lists.offsets.to_numpy()].astype(np.int32)
    if (lengths := np.diff(bounds)).max(initial=0) > MAX_LIST_LENGTH:
        row = int(np.argmax(lengths > MAX_LIST_LENGTH))
        raise BadCell(
            row,
            f"the list has {lengths[row]:,} items, and the limit is {MAX_LIST_LENGTH:,}.\n"
            "Keep the most recent ones, or leave the column out with --ignore.",
        )
    return pa.ListArray.from_arrays(bounds, items.drop_null())


def to_text(array: pa.Array) -> pa.StringArray:
    """Convert a column of scalars to the text that a CSV file would hold."""
    array = cells.unwrap(array)
    if array.type == pa.string():
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string())
    if pa.types.is_floating(array.type):
        return _float_text(to_float64(array))
    if pa.types.is_timestamp(array.type):
        # Match pandas, which omits a zero fraction of a second, and the time at midnight.
        return pc.replace_substring_regex(array.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    if pa.types.is_time(array.type):  # Its unit decides how many zeros Arrow prints at the end.
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    if pa.types.is_duration(array.type):
        return _float_text(to_seconds(array))
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid:  # Some bytes are not text.
        return pa.array([value and bytes_text(value) for value in array.to_pylist()], pa.string())
    except pa.ArrowNotImplementedError:
        raise BadCell(
            cells.first_true(array.is_valid()),
            f"expected a single value, and this is a {array.type}.\n"
            "Read a column of lists with --multi, or leave it out with --ignore.",
        ) from None


def bytes_text(value: bytes) -> str:
    r"""Bytes as text, or in hexadecimal if they are not UTF-8, as a raw hash is not.

    >>> bytes_text(b"ad"), bytes_text(b"\xffad")
    ('ad', 'ff6164')
    """
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def to_seconds(durations: pa.Array) -> pa.DoubleArray:
    """Convert durations to seconds. The result is the same to the last bit from every unit."""
    per_second = _TICKS_PER_SECOND[durations.type.unit]
    whole, rest = np.divmod(durations.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    return pa.array(whole + rest / per_second, mask=np.asarray(durations.is_null()))


def to_float64(floats: pa.Array) -> pa.DoubleArray:
    """Cast floats to float64 through their shortest decimal form, so a float32 0.1 stays 0.1."""
    if floats.type == pa.float64():
        return floats
    singles = floats.cast(pa.float32())
    if not may_be_rounded(singles) and pc.all(pc.equal(singles, pc.trunc(singles))).as_py():
        return singles.cast(pa.float64())  # Small integers are exact, so skip the slow text step.
    return singles.cast(pa.string()).cast(pa.float64())


def may_be_rounded(array: pa.Array) -> bool:
    """Whether the array holds floats too large to tell consecutive integers apart."""
    if array.type not in (pa.float32(), pa.float64()):
        return False
    largest = pc.max(pc.abs(array)).as_py() or 0
    return bool(largest >= (2**24 if array.type == pa.float32() else 2**53))


def _float_text(floats: pa.DoubleArray) -> pa.StringArray:
    """Format floats as text: whole numbers without a fraction, and NaN as null."""
    values = floats.to_numpy(zero_copy_only=False)
    whole = (values == np.trunc(values)) & (np.abs(values) < 2**53)
    whole &= (values != 0) | ~np.signbit(values)  # A CSV file keeps the sign of -0.0.
    text = pa.array(np.where(whole, values, 0).astype(np.int64), mask=~whole).cast(pa.string())
    if (other := ~whole & ~np.isnan(values)).any():
        # NumPy formats floats as Python and pandas do. Arrow switches to exponents at other sizes.
        formatted = cells.map_distinct(
            pa.array(values, mask=~other),
            lambda distinct: pa.array(distinct.to_numpy().astype(str), pa.string()),
        )
        return pc.coalesce(text, formatted)
    return text


def join_lists(lists: pa.Array, separator: str) -> pa.StringArray:
    """Join each list's items, as a text file would hold them."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    bounds = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    try:
        items = to_text(lists.flatten()).fill_null("")
    except BadCell as error:
        row = int(np.searchsorted(bounds, error.row, side="right")) - 1
        raise BadCell(row, str(error)) from None
    return pc.binary_join(pa.ListArray.from_arrays(bounds, items), separator)


def _check_cell_sizes(text: pa.StringArray) -> None:
    if (sizes := np.diff(cells.offsets(text))).max(initial=0) > MAX_CELL_BYTES:
        row = int(np.argmax(sizes > MAX_CELL_BYTES))
        raise BadCell(
            row,
            f"the cell has {sizes[row]:,} bytes, and the limit is {MAX_CELL_BYTES:,}.\n"
            "Shorten it, or leave the column out with --ignore.",
        )


def _canonicalize(text: pa.StringArray, respellings: Respellings) -> pa.StringArray:
    """Apply the module's four rules, skipping any that a search of the raw bytes rules out."""
    content = cells.content(text)

    def contains(piece: bytes) -> bool:
        # One byte is far quicker to rule out than several are.
        return all(byte in content for byte in piece) and piece in content

    if contains(b" "):
        text = pc.ascii_trim(text, " ")
    if contains(b".0"):
        text = cells.map_distinct(
            text, lambda values: pc.replace_substring_regex(values, f"^{ZERO_FRACTION}$", r"\1")
        )
    if any(contains(word.encode()) for word in BOOLEANS):
        text = pc.if_else(pc.is_in(text, pa.array(BOOLEANS)), pc.ascii_lower(text), text)
    if any(contains(start.encode()) for start in {spelling[:3] for spelling in respellings}):
        positions = pc.index_in(text, pa.array(list(respellings)))
        text = pc.coalesce(pa.array(list(respellings.values())).take(positions), text)
    return cells.empty_to_null(text)
