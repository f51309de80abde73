"""Cells to doubles."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.values import cells
from deepcross._data.values.categories import to_text, widen
from deepcross._data.values.cells import BadCell, quote

# These words and patterns are all for lower-case text.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", r"\n", "?", "-")

_SPACE = "[ '’\u00a0\u202f]"
_EXPONENT = r"(?:e[-+]?\d+)?"
_GROUPED = r"[1-9]\d{{0,2}}(?:{}\d{{3}})+".format
_WITH_POINT = (
    rf"[-+−]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|inf|infinity"
    rf"|(?:{_GROUPED(',')}|{_GROUPED(_SPACE)})(?:\.\d+)?)"
)
# A bare "1.234" is not in this style: a batch of such cells alone would be read with a point.
_WITH_COMMA = (
    rf"[-+−]?(?:\d+(?:,\d+)?{_EXPONENT}|inf|infinity"
    rf"|{_GROUPED('[.]')},\d+|{_GROUPED(_SPACE)}(?:,\d+)?)"
)
NUMBER = f"(?:{_WITH_POINT}|{_WITH_COMMA})"

_WRITE_PLAINLY = "Write all numbers with a decimal point and no thousands separator."


def to_numbers(array: pa.Array, *, decimal_commas: bool = False) -> NDArray[np.float64]:
    """A column as doubles, with NaN for missing. ``decimal_commas``: its file has some.

    >>> to_numbers(pa.array(["1,5", " 2", "NA", "", "-inf"])).tolist()
    [1.5, 2.0, nan, nan, -inf]
    """
    array = cells.unwrap(array)
    if pa.types.is_floating(array.type):
        doubles = widen(array)
    elif pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        doubles = array.cast(pa.float64(), safe=False)
    else:
        text = cells.empty_to_null(to_text(array))
        if decimal_commas:
            _refuse_thousands_points(text)
        try:
            doubles = text.cast(pa.float64())
        except pa.ArrowInvalid:
            doubles = cells.per_value(text, _parse)
    numbers: NDArray[np.float64] = doubles.to_numpy(zero_copy_only=False, writable=True)
    return numbers


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.casefold(), re.ASCII) is not None


def shows_decimal_commas(column: Sequence[str]) -> bool:
    """Whether these cells are numbers that can only be read with a decimal comma."""
    commas = [cell for cell in column if "," in cell]
    return all(re.fullmatch(_WITH_COMMA, cell) for cell in commas) and not all(
        re.fullmatch(_WITH_POINT, cell) for cell in commas
    )


def normalize(text: pa.StringArray) -> pa.StringArray:
    """Text in trimmed lower case, with null for the words that mean a missing number."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS)), None, text)


def _refuse_thousands_points(text: pa.StringArray) -> None:
    """Beside a column of "2,5", one of "1.200" and "25.000" probably holds thousands."""
    if b"." not in cells.content(text):
        return
    grouped = pc.match_substring_regex(text, rf"^\s*[-+]?{_GROUPED('[.]')}\s*$")
    if grouped.true_count == pc.match_substring(text, ".").true_count:
        row = cells.first(grouped)
        raise BadCell(
            row,
            f"the file has decimal commas, so the point in {quote(text[row])} may be a thousands "
            f"separator.\n{_WRITE_PLAINLY}",
        )


def _parse(values: pa.StringArray) -> pa.DoubleArray:
    """Numbers as people write them, provided that the column has just one reading."""
    text = normalize(values)
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(pc.equal(text, word), digit, text)
    not_point = pc.invert(pc.match_substring_regex(text, f"^{_WITH_POINT}$"))
    not_comma = pc.invert(pc.match_substring_regex(text, f"^{_WITH_COMMA}$"))
    if (row := cells.first(pc.and_(not_point, not_comma))) >= 0:
        raise BadCell(
            row,
            f"{quote(values[row])} is not a number.\n"
            "Correct or empty the cell, or read the column as categories with --categorical.",
        )
    comma_row, point_row = cells.first(not_point), cells.first(not_comma)
    if comma_row >= 0 and point_row >= 0:
        raise BadCell(
            comma_row,
            f"{quote(values[comma_row])} has a decimal comma, and {quote(values[point_row])} "
            f"does not.\n{_WRITE_PLAINLY}",
        )
    if comma_row >= 0:
        text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    elif point_row < 0 and (row := cells.first(pc.match_substring(text, ","))) >= 0:
        raise BadCell(
            row,
            f"the comma in {quote(values[row])} may be a decimal comma or a thousands separator.\n"
            f"{_WRITE_PLAINLY}",
        )
    text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), rf",|^\+|{_SPACE}", "")
    return text.cast(pa.float64())
