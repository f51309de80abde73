"""The rules that guess a column's role from its values and name, and check a named role."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.schema.hints import Hint, hint_from_name
from deepcross._data.schema.sample import Sample
from deepcross._data.schema.time_forms import detect_forms, is_named_like_time, look_like_dates
from deepcross._data.values import cells, vectors
from deepcross._data.values.categories import LIST_SEPARATOR, may_be_rounded
from deepcross._data.values.cells import quote
from deepcross._data.values.numbers import NUMBER, normalize
from deepcross._data.values.times import ISO
from deepcross._errors import DeepcrossError
from deepcross._settings import Role

MIN_ROWS_FOR_UNIQUE = 50  # In fewer rows, an ordinary column may well never repeat.
IN_BRACKETS = r"\[[^|]*\]"  # A list printed as text, such as "['a', 'b']".
MIN_SUSPECTED_LENGTH = 8  # Lists of this many whole numbers each get a hint about --vector.


class Guess(NamedTuple):
    """A role and its reason. ``advice`` is set when the user may have meant something else."""

    role: Role
    reason: str
    advice: str = ""
    form: str = ""  # How a column of times is written, or the length of its vectors.


ROW_ID = Guess(Role.ignored, "a row id: unique in every row")
_NESTED = Guess(Role.ignored, "nested records", "Give each of their fields its own column.")
_MEASURED = Guess(Role.numeric, "numbers with fractions or exponents")


class _ValueCounts(NamedTuple):
    """A column's distinct values in a sample, with the number of rows that hold each."""

    text: pa.StringArray
    counts: NDArray[np.int64]

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def is_unique(self) -> bool:
        """Whether no value repeats, in enough rows for that to mean something."""
        return len(self.text) == self.rows and self.rows >= MIN_ROWS_FOR_UNIQUE

    def matching(self, pattern: str) -> "_ValueCounts":
        """The values that match the whole of a regular expression."""
        return self.where(pc.match_substring_regex(self.text, f"(?s)^(?:{pattern})$"))

    def where(self, mask: pa.BooleanArray) -> "_ValueCounts":
        keep = mask.fill_null(False).to_numpy(zero_copy_only=False)
        return _ValueCounts(self.text.filter(keep), self.counts[keep])


def guess_role(sample: Sample, name: str, *, is_code: bool = False) -> Guess:
    """Guess the role of a column that the user gave none.

    ``is_code`` says that its integers are known to be ids, whatever its name suggests.
    """
    hint = Hint.code if is_code else hint_from_name(name)
    if guess := _as_vectors(sample, name) or _guess_from_type(sample, name, hint):
        return guess
    text, counts = sample.count_values(name)
    values = _ValueCounts(text, counts)
    if not values.rows:
        if sample.is_whole_log:
            return Guess(Role.ignored, "always empty")
        role = Role.numeric if hint is Hint.quantity else Role.categorical
        return Guess(role, f"empty in the first {sample.rows:,} rows")
    if sample.is_whole_log and len(values.text) == 1 and values.rows == sample.rows:
        return Guess(Role.ignored, f"constant: always {quote(values.text[0])}")
    return (
        _as_times(sample, name, values)
        or _as_numbers(sample, name, values, hint)
        or _as_text(sample, name, values, hint)
    )


def check_named_role(sample: Sample, name: str, role: Role, source: str) -> Guess:
    """Check that a column's cells fit the role that the user named, and detect their form.

    The result's ``reason`` holds only what was learned from the cells, and may be empty.
    """
    if role is Role.time:
        values, _ = sample.count_values(name)
        forms = detect_forms(name, values, is_known_time=True) or [ISO]
        # If the form is unknown or ambiguous, parsing as ISO raises an error that names the row.
        for batch in sample.batches:
            batch.days_since_epoch(name, forms[0] if len(forms) == 1 else ISO)
        return Guess(role, f"times as {forms[0]}", form=forms[0])
    if role is Role.multi:
        items = sample.batches[0].lists(name).values[:100].to_pylist()
        if items and all(re.fullmatch(IN_BRACKETS, item) for item in items):
            raise DeepcrossError(
                f'{source}, column "{name}": a list in brackets, such as {quote(items[0])}, would '
                "be read as one item.\nWrite lists as a|b|c, or save the log as Parquet or JSON "
                "Lines."
            )
    if role is Role.vector:
        lengths = _vector_lengths(sample, name)
        if not len(lengths):
            raise DeepcrossError(
                f'{source}, column "{name}" has no vector in its first rows, so their length is '
                "not known.\nPut rows that have one first, or leave the column out with --ignore."
            )
        length = int(np.bincount(lengths).argmax())
        if length > vectors.MAX_LENGTH:
            raise DeepcrossError(
                f'{source}, column "{name}": its vectors have length {length:,}, and the limit is '
                f"{vectors.MAX_LENGTH:,}.\nReduce them first, for example by PCA."
            )
        return _checked_vectors(sample, name, length)
    return Guess(role, "")


def _as_vectors(sample: Sample, name: str) -> Guess | None:
    """Guess the role of a column of equally long lists of numbers. Return None for any other."""
    arrays = [cells.unwrap(batch.raw(name)) for batch in sample.batches]
    if not vectors.holds_lists_of_numbers(arrays):
        return None
    lengths = _vector_lengths(sample, name)
    length = int(np.bincount(lengths, minlength=1).argmax())
    # A few other lengths are mistakes, to be reported by row. Many mean that these are no vectors.
    if length < 2 or np.count_nonzero(lengths != length) > max(1, len(lengths) // 10):
        return None
    if length > vectors.MAX_LENGTH:
        advice = f"To read them as vectors, reduce them to {vectors.MAX_LENGTH:,} or fewer."
        return Guess(Role.ignored, f"lists of {length:,} numbers", advice)
    if any(map(vectors.has_fractions, arrays)):
        return _checked_vectors(sample, name, length)
    # Whole numbers may be ids, such as those of the last items that a user saw.
    if length >= MIN_SUSPECTED_LENGTH and any(cells.is_list(array.type) for array in arrays):
        advice = "If they are vectors, give --vector. If they are ids, --multi ends this warning."
        return Guess(Role.multi, f"lists of {length:,} whole numbers", advice)
    return None


def _vector_lengths(sample: Sample, name: str) -> np.ndarray:
    return np.concatenate([batch.convert(name, vectors.lengths_of) for batch in sample.batches])


def _checked_vectors(sample: Sample, name: str, length: int) -> Guess:
    for batch in sample.batches:
        batch.convert(name, partial(vectors.to_vectors, length=length))  # Raises, naming the row.
    return Guess(Role.vector, f"vectors of length {length:,}", form=str(length))


def _as_times(sample: Sample, name: str, values: _ValueCounts) -> Guess | None:
    """Guess the role of a column of dates or times. Return None for any other column."""
    forms = detect_forms(name, values.text)
    example = quote(values.text[0])
    if len(forms) == 1:
        for batch in sample.batches:
            batch.times(name, forms[0])  # Raises on a cell that is not a time, naming its row.
        return Guess(Role.time, f"times as {forms[0]}, giving hour and weekday", form=forms[0])
    if forms or look_like_dates(values.text):
        what = "could be read in two ways" if forms else "are spelled in a way that is not read"
        advice = f"To get hour and weekday from them, write them as {ISO}."
        return Guess(Role.categorical, f"dates that {what}, such as {example}", advice)
    return None


def _guess_from_type(sample: Sample, name: str, hint: Hint) -> Guess | None:
    """Guess from the Arrow type. Return None to judge the column by its text, as in a CSV file."""
    arrays = [cells.unwrap(batch.raw(name)) for batch in sample.batches]
    kinds = {array.type for array in arrays}
    for kind in filter(pa.types.is_nested, kinds):
        if not cells.is_list(kind) or pa.types.is_nested(kind.value_type):
            return _NESTED
        items = pa.chunked_array([batch.lists(name).values for batch in sample.batches])
        if pc.any(pc.match_substring_regex(items[:1000], r"^-?\d+\.\d{3,}$")).as_py():
            advice = "To read them as vectors, give them all one length."
            return Guess(Role.ignored, "lists of measurements", advice)
        if sample.is_whole_log and not len(items):
            return Guess(Role.ignored, "always empty")
        return Guess(Role.multi, "lists")
    if all(map(pa.types.is_floating, kinds)) and not is_named_like_time(name):
        numbers = sample.numbers(name)
        fractional = (numbers != np.trunc(numbers)).any()
        huge = hint in (Hint.quantity, Hint.none) and any(map(may_be_rounded, arrays))
        if (fractional or huge) and numbers.min() < numbers.max():
            return _MEASURED
    return None


def _as_text(sample: Sample, name: str, values: _ValueCounts, hint: Hint) -> Guess:
    """Guess the role of a column that holds neither times nor plain numbers."""
    if 2 * values.matching(r'\{".*\}').rows > values.rows:
        return _NESTED
    with_separator = values.where(pc.match_substring(values.text, LIST_SEPARATOR))
    if 100 * with_separator.rows >= values.rows:
        sample.batches[0].lists(name)  # Raises on a list that is too long, naming its row.
        return Guess(Role.multi, f"lists joined by a bar, such as {quote(with_separator.text[0])}")
    for pattern, what, advice in (
        (
            IN_BRACKETS,
            "lists in brackets",
            "To read them as lists, write them as a|b|c. If they are vectors, give --vector.",
        ),
        (
            r"[-(]?[$€£¥] ?-?[\d.,]+\)?|-?[\d.,]+\pZ?[%$€£¥]",
            "numbers with a unit",
            "To read them as numbers, remove the unit.",
        ),
    ):
        found = values.matching(pattern)
        if 2 * found.rows > values.rows:
            return Guess(Role.categorical, f"{what}, such as {quote(found.text[0])}", advice)
    return _as_codes(sample, values, hint, "text")


def _as_codes(sample: Sample, values: _ValueCounts, hint: Hint, what: str) -> Guess:
    """Make the column categorical, or ignore it if it is a row id. `what` describes its values."""
    # A unique column that is often empty is kept, since whether it has a value may be a signal.
    if not values.is_unique or values.rows < 0.9 * sample.rows:
        count = len(values.text)
        noun = "values" if count > 1 else "value"
        return Guess(Role.categorical, f"{what}, {count:,} {noun}")
    # Being unique in the first rows is not enough: a log sorted by day may list each user once.
    if sample.is_whole_log or hint is Hint.row_id:
        return ROW_ID
    return Guess(Role.categorical, f"{what}, unique in the first {sample.rows:,} rows")


def _as_numbers(sample: Sample, name: str, values: _ValueCounts, hint: Hint) -> Guess | None:
    """Guess the role of a column that is mostly numbers. Return None for any other column."""
    present = _ValueCounts(normalize(values.text), values.counts)
    present = present.where(present.text.is_valid())
    numbers = present.matching(NUMBER)
    # Most distinct values must be numbers too, since a very common hash may be all digits.
    if 2 * numbers.rows <= present.rows or 2 * len(numbers.text) <= len(present.text):
        return None
    if reason := _reason_for_codes(numbers, hint):
        guess = _as_codes(sample, values, hint, reason)
    elif numbers.matching(r"[-+]?\d+").rows < numbers.rows:
        guess = _MEASURED
    else:
        guess = _as_integers(sample, numbers, hint)
    if text_rows := present.rows - numbers.rows:
        if guess.role is not Role.numeric or values.matching(r".*\|.*").rows * 100 >= values.rows:
            return None
        if text_rows > max(1, present.rows // 100):
            word = present.where(pc.invert(pc.is_in(present.text, numbers.text))).text[0]
            return Guess(
                Role.categorical,
                f"numbers mixed with text such as {quote(word)}",
                "To read it as numbers, correct or empty those cells.",
            )
    if guess.role is Role.numeric:
        sample.numbers(name)  # Raises on stray text or an ambiguous comma, naming its row.
    return guess


def _reason_for_codes(numbers: _ValueCounts, hint: Hint) -> str | None:
    """The reason why the name or the digits show these numbers to be codes, or None."""
    if numbers.matching(r".*[.,].*").rows:
        return None
    if hint in (Hint.code, Hint.row_id):
        return "integers named like an id or code"
    if hint is Hint.none and numbers.matching(r"0\d+").rows:
        return "integers with leading zeros"
    if hint is Hint.none and 2 * numbers.matching(r"-?\d{12,}").rows > numbers.rows:
        return "integers too long to be counts"
    return None


def _as_integers(sample: Sample, values: _ValueCounts, hint: Hint) -> Guess:
    """Tell counts from categorical codes by the distribution of the integers."""
    parsed = values.text.cast(pa.float64()).to_numpy()
    numbers, inverse = np.unique(parsed, return_inverse=True)
    counts = np.bincount(inverse, weights=values.counts).astype(np.float64)
    span = numbers[-1] - numbers[0] + 1
    if len(numbers) > 1 and span == len(numbers) and numbers[0] >= 1000 * span:
        return _as_codes(sample, values, hint, "consecutive codes")
    if hint is Hint.quantity:
        return Guess(Role.numeric, "integers named like a quantity")
    if values.is_unique and span == len(numbers):
        return _as_codes(sample, values, hint, "serial numbers")
    if _is_dense_range(numbers, counts):
        return _as_codes(sample, values, hint, "integers in a block far from zero")
    if _is_jagged(numbers, counts):
        return _as_codes(sample, values, hint, "integers that recur like codes")
    return Guess(Role.numeric, "integers spread like counts")


def _is_dense_range(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether the values fill a range that starts abruptly, far from zero.

    A measurement thins out towards its least value. Sequentially assigned codes do not.
    """
    span = numbers[-1] - numbers[0] + 1
    is_dense = 1 < span <= 4 * len(numbers) and counts.sum() >= 2 * len(numbers)
    rows_near_start = counts[numbers <= numbers[0] + span / 20].sum()
    starts_abruptly = span <= 50 or rows_near_start >= counts.sum() / 40
    return bool(numbers[0] >= 500 and is_dense and starts_abruptly)


def _is_jagged(numbers: NDArray[np.float64], counts: NDArray[np.float64]) -> bool:
    """Whether many values are far more common than the integer before them.

    A count of 41 is about as common as one of 40, but ad 41 has nothing to do with ad 40.
    """
    if len(numbers) < 3:
        return False
    gaps = np.diff(numbers)
    before = np.concatenate([[0], np.where(gaps == gaps.min(), counts[:-1], 0)])
    # How far each frequency exceeds the one before, beyond two standard deviations of noise.
    rises = np.sort(np.maximum(counts - before - 2 * np.sqrt(counts + before), 0))
    # Leave out the two largest rises: a real count may peak at 0 and at a placeholder like 999.
    others = counts.sum() - rises[-2:].sum()
    return bool(rises[:-2].sum() > max(others / 10, counts.sum() / 50))
