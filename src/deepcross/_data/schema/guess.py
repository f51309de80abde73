"""The rules that guess a column's role from its values and name, and check a named role."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.schema.hints import Hint, hint_from
from deepcross._data.schema.sample import Sample
from deepcross._data.schema.time_forms import find_forms, is_named_like_time, look_like_dates
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR, may_be_rounded
from deepcross._data.values.cells import quote
from deepcross._data.values.numbers import NUMBER, normalize
from deepcross._data.values.times import ISO
from deepcross._errors import DeepcrossError
from deepcross._settings import Role

MIN_ROWS_FOR_UNIQUE = 50  # In fewer rows, an ordinary column may well never repeat.
IN_BRACKETS = r"\[[^|]*\]"


class Guess(NamedTuple):
    """A role and its reason. ``advice`` is set when the user may have meant something else."""

    role: Role
    reason: str
    advice: str = ""
    form: str = ""  # How a column of times is written.


class _Values(NamedTuple):
    """A column's distinct values in a sample, with the number of rows that hold each."""

    text: pa.StringArray
    counts: NDArray[np.int64]

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def is_unique(self) -> bool:
        return len(self.text) == self.rows >= MIN_ROWS_FOR_UNIQUE

    def matching(self, pattern: str) -> "_Values":
        return self.where(pc.match_substring_regex(self.text, f"(?s)^(?:{pattern})$"))

    def where(self, mask: pa.BooleanArray) -> "_Values":
        keep = mask.fill_null(False).to_numpy(zero_copy_only=False)
        return _Values(self.text.filter(keep), self.counts[keep])


def guess_role(sample: Sample, name: str, *, is_code: bool = False) -> Guess:
    """The role of a column that the user said nothing about."""
    hint = Hint.code if is_code else hint_from(name)
    if guess := _by_type(sample, name, hint):
        return guess
    values = _Values(*sample.count_values(name))
    if not values.rows:
        if sample.whole:
            return Guess(Role.ignored, "always empty")
        role = Role.numeric if hint is Hint.quantity else Role.categorical
        return Guess(role, f"empty in the first {sample.rows:,} rows")
    if sample.whole and len(values.text) == 1 and values.rows == sample.rows:
        return Guess(Role.ignored, f"constant: always {quote(values.text[0])}")
    return (
        _as_times(sample, name, values)
        or _as_numbers(sample, name, values, hint)
        or _as_text(sample, name, values, hint)
    )


def check_named_role(sample: Sample, name: str, role: Role, source: str) -> Guess:
    """Refuse cells that do not fit the role that the user named, and find how they are written.

    The reason holds only what the cells add to the user's word, and may be empty.
    """
    if role is Role.time:
        values, _ = sample.count_values(name)
        forms = find_forms(name, values, is_known=True) or [ISO]
        for batch in sample.batches:  # As ISO, ambiguous dates and other text are refused by row.
            batch.instants(name, forms[0] if len(forms) == 1 else ISO)
        return Guess(role, f"times as {forms[0]}", form=forms[0])
    if role is Role.multi:
        items = sample.batches[0].lists(name).values[:100].to_pylist()
        if items and all(re.fullmatch(IN_BRACKETS, item) for item in items):
            raise DeepcrossError(
                f'{source}, column "{name}": a list in brackets, such as {quote(items[0])}, would '
                "be read as one item.\nWrite lists as a|b|c, or save the log as Parquet or JSON "
                "Lines."
            )
    return Guess(role, "")


def _as_times(sample: Sample, name: str, values: _Values) -> Guess | None:
    forms, example = find_forms(name, values.text), quote(values.text[0])
    if len(forms) == 1:
        for batch in sample.batches:
            batch.times(name, forms[0])  # Reports a stray word, with its row.
        return Guess(Role.time, f"times as {forms[0]}, giving hour and weekday", form=forms[0])
    if forms or look_like_dates(values.text):
        what = "could be read in two ways" if forms else "are spelled in a way that is not read"
        advice = f"To get hour and weekday from them, write them as {ISO}."
        return Guess(Role.categorical, f"dates that {what}, such as {example}", advice)
    return None


def _by_type(sample: Sample, name: str, hint: Hint) -> Guess | None:
    """What a typed column settles. Any other goes by its text, as it would in a CSV file."""
    arrays = [cells.unwrap(batch.raw(name)) for batch in sample.batches]
    kinds = {array.type for array in arrays}
    for kind in filter(pa.types.is_nested, kinds):
        if not cells.is_list(kind) or pa.types.is_nested(kind.value_type):
            return _NESTED
        items = pa.chunked_array([batch.lists(name).values for batch in sample.batches])
        if pc.any(pc.match_substring_regex(items[:1000], r"^-?\d+\.\d{3,}$")).as_py():
            return Guess(Role.ignored, "lists of measurements", "Give each its own column.")
        if sample.whole and not len(items):
            return Guess(Role.ignored, "always empty")
        return Guess(Role.multi, "lists")
    if all(map(pa.types.is_floating, kinds)) and not is_named_like_time(name):
        numbers = sample.numbers(name)
        fractional = (numbers != np.trunc(numbers)).any()
        huge = hint in (Hint.quantity, Hint.none) and any(map(may_be_rounded, arrays))
        if (fractional or huge) and numbers.min() < numbers.max():
            return _MEASURED
    return None


_NESTED = Guess(Role.ignored, "nested records", "Give each of their fields its own column.")
_MEASURED = Guess(Role.numeric, "numbers with fractions or exponents")


def _as_text(sample: Sample, name: str, values: _Values, hint: Hint) -> Guess:
    if 2 * values.matching(r'\{".*\}').rows > values.rows:
        return _NESTED
    barred = values.where(pc.match_substring(values.text, LIST_SEPARATOR))
    if 100 * barred.rows >= values.rows:
        sample.batches[0].lists(name)  # Reports a list past the limit, with its row.
        return Guess(Role.multi, f"lists joined by a bar, such as {quote(barred.text[0])}")
    for pattern, what, advice in (
        (IN_BRACKETS, "lists in brackets", "To read them as lists, write them as a|b|c."),
        (
            r"[-(]?[$€£¥] ?-?[\d.,]+\)?|-?[\d.,]+\pZ?[%$€£¥]",
            "numbers with a unit",
            "To read them as numbers, remove the unit.",
        ),
    ):
        if 2 * (found := values.matching(pattern)).rows > values.rows:
            return Guess(Role.categorical, f"{what}, such as {quote(found.text[0])}", advice)
    return _as_codes(sample, values, hint, "text")


def _as_codes(sample: Sample, values: _Values, hint: Hint, what: str) -> Guess:
    """A category, unless it only names the row."""
    if not values.is_unique or values.rows < 0.9 * sample.rows:  # Having a value may matter.
        count = len(values.text)
        return Guess(Role.categorical, f"{what}, {count:,} value{'s' * (count > 1)}")
    # A log sorted by day may list each user once before any comes back.
    if sample.whole or hint is Hint.row_id:
        return Guess(Role.ignored, "a row id: unique in every row")
    return Guess(Role.categorical, f"{what}, unique in the first {sample.rows:,} rows")


def _as_numbers(sample: Sample, name: str, values: _Values, hint: Hint) -> Guess | None:
    """The role of a column that is mostly numbers, and None for any other."""
    present = _Values(normalize(values.text), values.counts)
    present = present.where(present.text.is_valid())
    numbers = present.matching(NUMBER)
    # Distinct values count too: the commonest of some hashes may happen to be all digits.
    if 2 * numbers.rows <= present.rows or 2 * len(numbers.text) <= len(present.text):
        return None
    if code := _why_codes(numbers, hint):
        guess = _as_codes(sample, values, hint, code)
    elif numbers.matching(r"[-+]?\d+").rows < numbers.rows:
        guess = _MEASURED
    else:
        guess = _as_integers(sample, numbers, hint)
    if stray := present.rows - numbers.rows:
        if guess.role is not Role.numeric or values.matching(r".*\|.*").rows * 100 >= values.rows:
            return None
        if stray > max(1, present.rows // 100):
            word = present.where(pc.invert(pc.is_in(present.text, numbers.text))).text[0]
            return Guess(
                Role.categorical,
                f"numbers mixed with text such as {quote(word)}",
                "To read it as numbers, correct or empty those cells.",
            )
    if guess.role is Role.numeric:
        sample.numbers(name)  # Reports a stray word or a doubtful comma, with its row.
    return guess


def _why_codes(numbers: _Values, hint: Hint) -> str | None:
    """What shows that these numbers are names, before their sizes are looked at."""
    if numbers.matching(r".*[.,].*").rows:
        return None
    if hint in (Hint.code, Hint.row_id):
        return "integers named like an id or code"
    if hint is Hint.none and numbers.matching(r"0\d+").rows:
        return "integers with leading zeros"
    if hint is Hint.none and 2 * numbers.matching(r"-?\d{12,}").rows > numbers.rows:
        return "integers too long to be counts"
    return None


def _as_integers(sample: Sample, values: _Values, hint: Hint) -> Guess:
    """Tell counts from codes by how their rows are spread over the number line."""
    in_order = values.text.cast(pa.float64()).to_numpy()
    numbers, inverse = np.unique(in_order, return_inverse=True)
    counts = np.bincount(inverse, values.counts).astype(np.float64)
    span = numbers[-1] - numbers[0] + 1
    if len(numbers) > 1 and span == len(numbers) and numbers[0] >= 1000 * span:
        return _as_codes(sample, values, hint, "consecutive codes")
    if hint is Hint.quantity:
        return Guess(Role.numeric, "integers named like a quantity")
    if values.is_unique and span == len(numbers):
        return _as_codes(sample, values, hint, "serial numbers")
    if _is_block(numbers, counts):
        return _as_codes(sample, values, hint, "integers in a block far from zero")
    if _is_jagged(numbers, counts):
        return _as_codes(sample, values, hint, "integers that recur like codes")
    return Guess(Role.numeric, "integers spread like counts")


def _is_block(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether the values fill a range that starts abruptly, far from zero.

    A measurement thins out towards its least value. Codes that were handed out in turn do not.
    """
    span = numbers[-1] - numbers[0] + 1
    lowest = counts[numbers <= numbers[0] + span / 20].sum()
    dense = 1 < span <= 4 * len(numbers) and counts.sum() >= 2 * len(numbers)
    return bool(numbers[0] >= 500 and dense and (span <= 50 or lowest >= counts.sum() / 40))


def _is_jagged(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether many values are far more common than the integer before them.

    A count of 41 is about as common as one of 40, but ad 41 has nothing to do with ad 40.
    """
    if len(numbers) < 3:
        return False
    gaps = np.diff(numbers)
    before = np.concatenate([[0], np.where(gaps == gaps.min(), counts[:-1], 0)])
    rises = np.sort(np.maximum(counts - before - 2 * np.sqrt(counts + before), 0))
    # A count may have two peaks of its own, such as 0 and a stand-in like 999.
    others = counts.sum() - rises[-2:].sum()
    return bool(rises[:-2].sum() > max(others / 10, counts.sum() / 50))
