"""Convert cells to vectors: lists of numbers of one length, such as pretrained embeddings.

A cell is a true list, or text such as `[0.1, 0.2]`. In text the brackets are optional, and may be
round or curly. Commas separate the numbers, or in a cell with no comma, bars or spaces do.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.values import cells
from deepcross._data.values.categories import to_text
from deepcross._data.values.cells import BadCell, quote
from deepcross._data.values.numbers import NUMBER, normalize, to_numbers

MAX_LENGTH = 4096
MAX_MAGNITUDE = 1e30  # Arithmetic in float32 could overflow on a larger number.
PROBED_CELLS, PROBED_ITEMS = 50, 1000  # These many show whether a column holds lists of numbers.


def to_vectors(array: pa.Array, length: int) -> NDArray[np.float32]:
    """A matrix with one row to a cell. A missing vector is a row of NaN.

    >>> to_vectors(pa.array(["[0.5, 2]", "", "[-1.  3.]", "NA", "4|5"]), 2).tolist()
    [[0.5, 2.0], [nan, nan], [-1.0, 3.0], [nan, nan], [4.0, 5.0]]
    """
    lists = _to_lists(array)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    ends = np.cumsum(lengths)
    items = lists.flatten()

    def row_of(item: int) -> int:
        return int(np.searchsorted(ends, item, side="right"))

    try:
        numbers = _to_floats(items)
    except BadCell as error:
        raise BadCell(row_of(error.row), _not_a_number(str(items[error.row]).strip())) from None
    if (is_huge := (numbers > MAX_MAGNITUDE) | (numbers < -MAX_MAGNITUDE)).any():
        raise BadCell(
            row_of(int(is_huge.argmax())),
            f"the vector holds {numbers[is_huge][0]:g}, and the limit is ±{MAX_MAGNITUDE:g}.\n"
            "Correct or empty the cell.",
        )
    absent = np.flatnonzero(np.isnan(numbers))
    absent_in_row = np.bincount(np.searchsorted(ends, absent, "right"), minlength=len(lists))
    is_present = absent_in_row < lengths
    _check_rows(lengths, absent_in_row, is_present, length)
    if is_present.all():
        return numbers.reshape(len(lists), length)
    vectors = np.full((len(lists), length), np.nan, np.float32)
    vectors[is_present] = np.delete(numbers, absent).reshape(-1, length)
    return vectors


def lengths_of(array: pa.Array) -> np.ndarray:
    """The length of each vector. One whose first number is missing is left out."""
    lists = _to_lists(array)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    starts = np.cumsum(lengths) - lengths
    first_items = lists.flatten().take(starts[lengths > 0])
    return np.asarray(lengths[lengths > 0][np.asarray(normalize(to_text(first_items)).is_valid())])


def holds_lists_of_numbers(arrays: Iterable[pa.Array]) -> bool:
    """Whether the first values of a column are mostly lists, and their items mostly numbers.

    Text needs brackets or bars to count, since `1,5` and `1 500` may be single numbers.
    """
    for array in arrays:
        if array.null_count == len(array):
            continue
        if _is_text(array):
            text = _first_filled(array, PROBED_CELLS)
            if 2 * pc.match_substring_regex(text, r"^[\[({]|\|").true_count < len(text):
                return False
            array = _to_lists(text)
        if not cells.is_list(array.type) or pa.types.is_nested(array.type.value_type):
            return False
        if len(items := _first_filled(array.flatten(), PROBED_ITEMS)):
            numbers = pc.match_substring_regex(items, f"^{NUMBER}$").true_count
            return bool(numbers > 0.9 * len(items))
    return False


def has_fractions(array: pa.Array) -> bool:
    """Whether any vector holds a number that is not whole."""
    items = _to_lists(array).flatten()
    if pa.types.is_floating(items.type):
        return bool((np.abs(np.modf(items.to_numpy(zero_copy_only=False))[0]) > 0).any())
    return bool(pc.match_substring_regex(to_text(items), r"\.\d*[1-9]|\d[eE]-").true_count)


def _to_lists(array: pa.Array) -> pa.Array:
    """The cells as lists whose items have yet to be checked. Text is split into items of text."""
    array = cells.unwrap(array)
    if cells.is_list(array.type):
        return array
    text = pc.ascii_trim(to_text(array), "[](){} \t\r\n")
    has_comma = pc.match_substring(text, ",")
    if has_comma.false_count:
        others = pc.if_else(has_comma, "", text)
        text = pc.if_else(has_comma, text, pc.replace_substring_regex(others, r"\s*\|\s*|\s+", ","))
    return pc.split_pattern(cells.empty_to_null(text), ",")


def _is_text(array: pa.Array) -> bool:
    return array.type in (pa.string(), pa.large_string(), pa.string_view())


def _first_filled(array: pa.Array, limit: int) -> pa.StringArray:
    """The first values that are not missing, as lower-case text."""
    if _is_text(array):
        array = cells.empty_to_null(to_text(array))
    first = np.flatnonzero(array.is_valid())[:limit]
    return normalize(to_text(array.take(first))).drop_null()


def _to_floats(items: pa.Array) -> NDArray[np.float32]:
    if pa.types.is_floating(items.type):
        numbers = items.to_numpy(zero_copy_only=False)
    elif items.type == pa.string():
        numbers = to_numbers(pc.ascii_trim_whitespace(items))
    else:
        numbers = to_numbers(items)
    with np.errstate(over="ignore"):  # What becomes infinite is then refused.
        return np.asarray(numbers, np.float32)


def _not_a_number(item: str) -> str:
    if item == "...":
        return (
            'the vector was cut short with "...", as NumPy prints a long array.\n'
            "Write it as a list, with tolist(), or save the log as Parquet."
        )
    return (
        f"the vector holds {quote(item)}, which is not a number.\n"
        "Write a vector as [0.1, 0.2], or leave the column out with --ignore."
    )


def _check_rows(
    lengths: np.ndarray, absent: np.ndarray, is_present: np.ndarray, length: int
) -> None:
    """Refuse a vector of another length, or one that lacks only some of its numbers."""
    if (is_wrong := is_present & (lengths != length)).any():
        row = int(is_wrong.argmax())
        raise BadCell(
            row,
            f"the vector has length {lengths[row]:,}, and this column's have length {length:,}.\n"
            "Correct or empty the cell. If the column holds lists of categories, give --multi.",
        )
    if (is_partial := is_present & (absent > 0)).any():
        row = int(is_partial.argmax())
        raise BadCell(
            row,
            f"the vector lacks {absent[row]:,} of its {length:,} numbers.\n"
            "Fill them in, or empty the whole cell.",
        )
