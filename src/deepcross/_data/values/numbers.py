"""Convert cells to float64, allowing for decimal commas and thousands separators."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.values import cells
from deepcross._data.values.categories import to_float64, to_seconds, to_text
from deepcross._data.values.cells import BadCell, quote


def _thousands(separator: str) -> str:
    """A pattern for an integer whose digits are grouped in threes, such as "1,234,567"."""
    return rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"


# These words and patterns are all for lower-case text.
_DASHES = ("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}")
_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", r"\n", "?")
MISSING_WORDS = (*_WORDS, *_DASHES)

_SPACE = "[ '’\u00a0\u202f]"  # Spaces and apostrophes, which can only separate thousands.
_EXPONENT = r"(?:e[-+]?\d+)?"
_DECIMAL_POINT_NUMBER = (
    rf"[-+−]?(?:(?:\d+\.?\d*|\.\d+){_EXPONENT}|inf|infinity"
    rf"|(?:{_thousands(',')}|{_thousands(_SPACE)})(?:\.\d+)?)"
)
# "1.234" must not match here as 1234, since a batch of only such cells would read it as 1.234.
_DECIMAL_COMMA_NUMBER = (
    rf"[-+−]?(?:\d+(?:,\d+)?{_EXPONENT}|inf|infinity"
    rf"|{_thousands('[.]')},\d+|{_thousands(_SPACE)}(?:,\d+)?)"
)
NUMBER = f"(?:{_DECIMAL_POINT_NUMBER}|{_DECIMAL_COMMA_NUMBER})"

_READABLE = f"^(?:{NUMBER}|true|false)$"

_FORMAT_ADVICE = "Write all numbers with a decimal point and no thousands separator."


def to_numbers(array: pa.Array, *, decimal_commas: bool = False) -> NDArray[np.float64]:
    """Convert a column to float64, with NaN for missing.

    ``decimal_commas`` says that some column of the same file has decimal commas.

    >>> to_numbers(pa.array(["1,5", " 2", "NA", "", "-inf"])).tolist()
    [1.5, 2.0, nan, nan, -inf]
    """
    array = cells.unwrap(array)
    if pa.types.is_floating(array.type):
        doubles = to_float64(array)
    elif pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        doubles = array.cast(pa.float64(), safe=False)
    elif pa.types.is_duration(array.type):
        doubles = to_seconds(array)
    else:
        text = cells.empty_to_null(to_text(array))
        if decimal_commas:
            _refuse_thousands_points(text)
        try:
            doubles = text.cast(pa.float64())
        except pa.ArrowInvalid:
            doubles = cells.map_distinct(text, _parse)
    numbers: NDArray[np.float64] = doubles.to_numpy(zero_copy_only=False, writable=True)
    return numbers


def without_stray_words(array: pa.Array) -> tuple[pa.StringArray, NDArray[np.intp]]:
    """The column with null for each cell that is neither a number nor missing, and those rows.

    >>> text, rows = without_stray_words(pa.array(["1995", "NA", "#DIV/0!"]))
    >>> text.to_pylist(), rows.tolist()
    (['1995', 'NA', None], [2])
    """
    text = to_text(array)
    is_stray = cells.map_distinct(text, _are_stray_words).fill_null(False)
    return pc.if_else(is_stray, None, text), np.flatnonzero(is_stray)


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.casefold(), re.ASCII) is not None


def has_decimal_commas(column: Sequence[str]) -> bool:
    """Whether these cells are numbers that can only be read with a decimal comma."""
    with_comma = [cell for cell in column if "," in cell]
    if not all(re.fullmatch(_DECIMAL_COMMA_NUMBER, cell) for cell in with_comma):
        return False
    return not all(re.fullmatch(_DECIMAL_POINT_NUMBER, cell) for cell in with_comma)


def normalize(text: pa.StringArray) -> pa.StringArray:
    """Trim and lower-case the text, and replace the words for a missing number with null."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS)), None, text)


def _are_stray_words(values: pa.StringArray) -> pa.BooleanArray:
    return pc.invert(pc.match_substring_regex(normalize(values), _READABLE))


def _refuse_thousands_points(text: pa.StringArray) -> None:
    """Raise if every point in the column could be a thousands separator.

    In a file with decimal commas, "1.200" and "25.000" probably mean 1200 and 25000.
    """
    if b"." not in cells.content(text):
        return
    grouped = pc.match_substring_regex(text, rf"^\s*[-+]?{_thousands('[.]')}\s*$")
    if grouped.true_count == pc.match_substring(text, ".").true_count:
        row = cells.first_true(grouped)
        raise BadCell(
            row,
            f"the file has decimal commas, so the point in {quote(text[row])} may be a thousands "
            f"separator.\n{_FORMAT_ADVICE}",
        )


def _parse(values: pa.StringArray) -> pa.DoubleArray:
    """Parse the formats that Arrow's cast refuses. Raise if they are mixed or ambiguous."""
    if (row := cells.first_true(_are_stray_words(values))) >= 0:
        raise BadCell(row, f"{quote(values[row])} is not a number.\nCorrect or empty the cell.")
    text = normalize(values)
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(pc.equal(text, word), digit, text)
    not_point = pc.invert(pc.match_substring_regex(text, f"^{_DECIMAL_POINT_NUMBER}$"))
    not_comma = pc.invert(pc.match_substring_regex(text, f"^{_DECIMAL_COMMA_NUMBER}$"))
    comma_row = cells.first_true(not_point)  # A value that needs a decimal comma, or -1.
    point_row = cells.first_true(not_comma)  # A value that needs a decimal point, or -1.
    if comma_row >= 0 and point_row >= 0:
        raise BadCell(
            comma_row,
            f"{quote(values[comma_row])} has a decimal comma, and {quote(values[point_row])} "
            f"does not.\n{_FORMAT_ADVICE}",
        )
    if comma_row >= 0:
        text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    elif point_row < 0 and (row := cells.first_true(pc.match_substring(text, ","))) >= 0:
        raise BadCell(
            row,
            f"the comma in {quote(values[row])} may be a decimal comma or a thousands separator.\n"
            f"{_FORMAT_ADVICE}",
        )
    text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), rf",|^\+|{_SPACE}", "")
    return text.cast(pa.float64())
