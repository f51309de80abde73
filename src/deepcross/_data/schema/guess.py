"""The rules that guess a column's role from its values and name, and check a named role."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.schema import integers, separators
from deepcross._data.schema.hints import Hint, hint_from_name
from deepcross._data.schema.sample import Sample
from deepcross._data.schema.time_forms import detect_forms, is_named_like_time, look_like_dates
from deepcross._data.schema.value_counts import ValueCounts
from deepcross._data.values import cells, vectors
from deepcross._data.values.categories import (
    BOOLEAN_FORM,
    LIST_SEPARATOR,
    may_be_rounded,
    to_categories,
    to_lists,
)
from deepcross._data.values.cells import quote
from deepcross._data.values.numbers import NUMBER, normalize, to_numbers
from deepcross._data.values.times import ISO
from deepcross._data.values.words import to_words
from deepcross._errors import DeepcrossError
from deepcross._settings import Role

IN_BRACKETS = r"\[[^|]*\]"  # A list printed as text, such as "['a', 'b']".
MIN_SUSPECTED_LENGTH = 8  # Lists of this many whole numbers each get a hint about --vector.
MIN_SENTENCES = 50  # Fewer distinct texts are learnt as well whole, so get no hint about --text.
_SENTENCE = r"\S*\pL\S* +\S+ +\S.*"  # Three words or more.


class Guess(NamedTuple):
    """A role and its reason. ``advice`` is set when the user may have meant something else."""

    role: Role
    reason: str
    advice: str = ""
    form: str = ""  # See `Column`.


ROW_ID = Guess(Role.ignored, "a row id: unique in every row")
_EMPTY = Guess(Role.ignored, "always empty")
_SERIAL_DATE = r"4\d{4}([.,]\d+)?"  # A spreadsheet's days since 1900, from 2009 to 2036.
_NESTED = Guess(Role.ignored, "nested records", "Give each of their fields its own column.")
_MEASURED = Guess(Role.numeric, "numbers with fractions or exponents")


def guess_role(sample: Sample, *, is_code: bool, list_separator: str | None) -> Guess:
    """Guess the role of a column that the user gave none.

    ``is_code`` says that its integers are known to be ids, whatever its name suggests.
    """
    hint = hint_from_name(sample.name)
    if is_code or (sample.is_dictionary and hint is not Hint.row_id):
        hint = Hint.code
    if guess := _as_vectors(sample) or _guess_from_type(sample, hint):
        return guess
    values = sample.count_values()
    if not values.rows:
        if sample.is_whole_log:
            return _EMPTY
        role = Role.numeric if hint is Hint.quantity else Role.categorical
        return Guess(role, f"empty in a sample of {sample.rows:,.0f} rows")
    if sample.is_whole_log and len(values.text) == 1 and values.rows == sample.rows:
        return Guess(Role.ignored, f"constant: always {quote(values.text[0])}")
    if 2 * values.matching(r'\{".*\}').rows > values.rows:
        return _NESTED
    return (
        _as_booleans(values)
        or _as_times(sample, values)
        or _as_lists(sample, values, list_separator)
        or _as_numbers(sample, values, hint)
        or _as_text(sample, values, hint)
    )


def check_named_role(sample: Sample, role: Role, *, list_separator: str | None) -> Guess:
    """Check that a column's cells fit the role that the user named, and detect their form.

    The result's ``reason`` holds only what was learned from the cells, and may be empty.
    """
    if role is Role.time:
        forms = detect_forms(sample.name, sample.count_values().text, is_known_time=True)
        # If the form is unknown or ambiguous, parsing as ISO raises an error that names the row.
        form = forms[0] if len(forms) == 1 else ISO
        sample.first_batch.days_since_epoch(sample.name, form)
        return Guess(role, f"times as {form}", form=form)
    if role is Role.multi:
        return _check_named_lists(sample, list_separator)
    if role is Role.vector:
        return _check_named_vectors(sample)
    return Guess(role, "")


def _check_named_lists(sample: Sample, given_separator: str | None) -> Guess:
    def as_text(array: pa.Array) -> pa.Array:
        return pa.nulls(0, pa.string()) if cells.is_list(array.type) else to_categories(array)

    values = ValueCounts.of(pa.chunked_array(sample.convert(as_text), pa.string()))
    if sample.arrays and not values.rows:
        # True lists need no separator, and their items may hold any character but a bar.
        return _checked_lists(sample, LIST_SEPARATOR, reason="")
    if values.matching(rf"{IN_BRACKETS}|\{{[^|]*\}}").rows == values.rows > 0:
        raise DeepcrossError(
            f'{sample.log.source_of(sample.name)}, column "{sample.name}": a list in brackets, '
            f"such as {quote(values.text[0])}, would be misread.\n"
            "Write lists as a|b|c, or save the log as Parquet or JSON Lines."
        )
    separator = separators.likeliest_separator(sample.name, values, given_separator)
    return _checked_lists(
        sample, separator, f"joined by {separators.describe_separator(separator)}"
    )


def _check_named_vectors(sample: Sample) -> Guess:
    place = f'{sample.log.source_of(sample.name)}, column "{sample.name}"'
    lengths = _vector_lengths(sample)
    if not len(lengths):
        raise DeepcrossError(
            f"{place} has no vector, so their length is not known.\n"
            "Leave the column out with --ignore."
        )
    length = int(np.bincount(lengths).argmax())
    if length > vectors.MAX_LENGTH:
        raise DeepcrossError(
            f"{place}: its vectors have length {length:,}, and the limit is "
            f"{vectors.MAX_LENGTH:,}.\nReduce them first, for example by PCA."
        )
    return _checked_vectors(sample, length)


def _as_vectors(sample: Sample) -> Guess | None:
    """Guess the role of a column of equally long lists of numbers. Return None for any other."""
    if not vectors.holds_lists_of_numbers(sample.arrays):
        return None
    lengths = _vector_lengths(sample)
    length = int(np.bincount(lengths, minlength=1).argmax())
    # A few other lengths are mistakes, to be reported by row. Many mean that these are no vectors.
    if length < 2 or np.count_nonzero(lengths != length) > max(1, len(lengths) // 10):
        return None
    if length > vectors.MAX_LENGTH:
        advice = f"To read them as vectors, reduce them to {vectors.MAX_LENGTH:,} or fewer."
        return Guess(Role.ignored, f"lists of {length:,} numbers", advice)
    if any(map(vectors.has_fractions, sample.arrays)):
        return _checked_vectors(sample, length)
    # Whole numbers may be ids, such as those of the last items that a user saw.
    if length >= MIN_SUSPECTED_LENGTH and any(cells.is_list(a.type) for a in sample.arrays):
        advice = "If they are vectors, give --vector. If they are ids, --multi ends this warning."
        return Guess(Role.multi, f"lists of {length:,} whole numbers", advice)
    return None


def _vector_lengths(sample: Sample) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int32), *sample.convert(vectors.lengths_of)])


def _checked_vectors(sample: Sample, length: int) -> Guess:
    # Raises on a cell that is no such vector, naming its row.
    sample.first_batch.convert(sample.name, partial(vectors.to_vectors, length=length))
    return Guess(Role.vector, f"vectors of length {length:,}", form=str(length))


def _as_booleans(values: ValueCounts) -> Guess | None:
    """Guess the role of a column of true and false, which some files may write as 1 and 0."""
    if len(values.text) > 4:
        return None
    spellings = set(values.text.to_pylist())
    if spellings & {"true", "false"} and spellings <= {"true", "false", "1", "0"}:
        return Guess(Role.categorical, "true or false", form=BOOLEAN_FORM)
    return None


def _as_times(sample: Sample, values: ValueCounts) -> Guess | None:
    """Guess the role of a column of dates or times. Return None for any other column."""
    forms = detect_forms(sample.name, values.text)
    example = quote(values.text[0])
    if len(forms) == 1:
        sample.first_batch.times(sample.name, forms[0])  # Raises on a bad time, naming its row.
        return Guess(Role.time, f"times as {forms[0]}, giving hour and weekday", form=forms[0])
    if forms or look_like_dates(values.text):
        what = "could be read in two ways" if forms else "are spelled in a way that is not read"
        advice = f"To get hour and weekday from them, write them as {ISO}."
        return Guess(Role.categorical, f"dates that {what}, such as {example}", advice)
    return None


def _as_lists(sample: Sample, values: ValueCounts, given_separator: str | None) -> Guess | None:
    """Guess the role of a column of lists in text. Return None for any other column."""
    if 2 * values.matching(IN_BRACKETS).rows > values.rows:
        return None
    separator = separators.plain_separator(sample.name, values, given_separator)
    if separator is None:
        return None
    return _checked_lists(sample, separator, _describe_lists(values, separator))


def _describe_lists(values: ValueCounts, separator: str) -> str:
    example = quote(values.containing(separator).text[0])
    return f"lists joined by {separators.describe_separator(separator)}, such as {example}"


def _checked_lists(sample: Sample, separator: str, reason: str) -> Guess:
    sample.first_batch.lists(sample.name, separator=separator)  # Raises on too long a list.
    return Guess(Role.multi, reason, form="" if separator == LIST_SEPARATOR else separator)


def _guess_from_type(sample: Sample, hint: Hint) -> Guess | None:
    """Guess from the Arrow type. Return None to judge the column by its text, as in a CSV file."""
    kinds = [array.type for array in sample.arrays]
    if not kinds:
        return _EMPTY
    if nested := list(filter(pa.types.is_nested, kinds)):
        if any(not cells.is_list(kind) or pa.types.is_nested(kind.value_type) for kind in nested):
            return _NESTED
        items = pa.chunked_array([lists.values for lists in sample.convert(to_lists)])
        if pc.any(pc.match_substring_regex(items[:1000], r"^-?\d+\.\d{3,}$")).as_py():
            advice = "To read them as vectors, give them all one length."
            return Guess(Role.ignored, "lists of measurements", advice)
        return _EMPTY if sample.is_whole_log and not len(items) else Guess(Role.multi, "lists")
    are_durations = all(map(pa.types.is_duration, kinds))
    if are_durations or (
        all(map(pa.types.is_floating, kinds)) and not is_named_like_time(sample.name)
    ):
        numbers = np.concatenate(sample.convert(to_numbers))
        if numbers.min() == numbers.max():
            return None
        if are_durations:
            return Guess(Role.numeric, "durations, read in seconds")
        huge = hint in (Hint.quantity, Hint.none) and any(map(may_be_rounded, sample.arrays))
        if huge or (numbers != np.trunc(numbers)).any():
            return _MEASURED
    return None


def _as_text(sample: Sample, values: ValueCounts, hint: Hint) -> Guess:
    """Guess the role of a column that holds neither times nor lists nor plain numbers."""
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
    guess = _as_codes(sample, values, hint, "text")
    separator = None if guess is ROW_ID else separators.suspected_separator(sample.name, values)
    if separator in (None, " ", ",") and (sentence := _example_sentence(values)):
        advice = "To learn from its words, give --text."
        advice += " If they are lists, give --multi." if separator else ""
        advice += " Otherwise, --categorical or --ignore ends this warning."
        if guess is ROW_ID:
            return ROW_ID._replace(advice=advice)
        return Guess(Role.categorical, f"text like sentences, such as {quote(sentence)}", advice)
    if separator:
        advice = "If they are lists, give --multi. If not, --categorical ends this warning."
        return Guess(Role.categorical, f"text like {_describe_lists(values, separator)}", advice)
    return guess


def _example_sentence(values: ValueCounts) -> str | None:
    """One of the column's values, if many have several words and share some with each other."""
    sentences = values.matching(_SENTENCE).text
    if len(sentences) < MIN_SENTENCES or 3 * len(sentences) < len(values.text):
        return None
    words = to_words(sentences[:1000]).flatten()
    return str(sentences[0]) if len(words.unique()) < 0.8 * len(words) else None


def _as_codes(sample: Sample, values: ValueCounts, hint: Hint, what: str) -> Guess:
    """Make the column categorical, or ignore it if it is a row id. `what` describes its values."""
    # A unique column that is often empty is kept, since whether it has a value may be a signal.
    if not values.is_unique or values.rows < 0.9 * sample.rows:
        count = len(values.text)
        noun = "values" if count > 1 else "value"
        return Guess(Role.categorical, f"{what}, {count:,} {noun}")
    # Being unique in a sample is not enough: a large log may have few rows to each user.
    if sample.is_whole_log or hint is Hint.row_id:
        return ROW_ID
    return Guess(Role.categorical, f"{what}, unique in a sample of {values.rows:,} rows")


def _as_numbers(sample: Sample, values: ValueCounts, hint: Hint) -> Guess | None:
    """Guess the role of a column that is mostly numbers. Return None for any other column."""
    present = ValueCounts(normalize(values.text), values.counts)
    present = present.where(present.text.is_valid())
    numbers = present.matching(NUMBER)
    # Most distinct values must be numbers too, since a very common hash may be all digits.
    if 2 * numbers.rows <= present.rows or 2 * len(numbers.text) <= len(present.text):
        return None
    if reason := _reason_for_codes(numbers, hint):
        if sample.is_dictionary:
            reason = "integers stored as categories"
        guess = _as_codes(sample, values, hint, reason)
    elif numbers.matching(r"[-+]?\d+").rows < numbers.rows:
        guess = _MEASURED
    else:
        guess = _as_integers(sample, numbers, hint)
    if text_rows := present.rows - numbers.rows:
        if guess.role is not Role.numeric:
            return None
        if text_rows > cells.tolerated_misfits(present.rows):
            word = present.where(pc.invert(pc.is_in(present.text, numbers.text))).text[0]
            return Guess(
                Role.categorical,
                f"numbers mixed with text such as {quote(word)}",
                "To read it as numbers, correct or empty those cells.",
            )
    if guess.role is Role.numeric:
        # Raises on an ambiguous comma, naming its row.
        sample.first_batch.numbers_or_missing(sample.name)
    if is_named_like_time(sample.name) and numbers.matching(_SERIAL_DATE).rows == numbers.rows:
        advice = "To get hour and weekday from them, write them as YYYY-MM-DD."
        return Guess(guess.role, "numbers like a spreadsheet's serial dates", advice)
    return guess


def _reason_for_codes(numbers: ValueCounts, hint: Hint) -> str | None:
    """The reason why the name or the digits show these numbers to be codes, or None."""
    if numbers.matching(r".*[.,].*").rows:
        return None
    is_named_like_code = hint in (Hint.code, Hint.row_id)
    if (is_named_like_code or hint is Hint.none) and numbers.matching(r"0\d+").rows:
        return "integers that keep their leading zeros"
    if is_named_like_code:
        return "integers named like an id or code"
    if hint is Hint.none and 2 * numbers.matching(r"-?\d{12,}").rows > numbers.rows:
        return "integers too long to be counts"
    return None


def _as_integers(sample: Sample, values: ValueCounts, hint: Hint) -> Guess:
    """Tell counts from categorical codes by the distribution of the integers."""
    parsed = values.text.cast(pa.float64()).to_numpy()
    numbers, inverse = np.unique(parsed, return_inverse=True)
    counts = np.bincount(inverse, weights=values.counts).astype(np.float64)
    span = numbers[-1] - numbers[0] + 1
    if len(numbers) > 1 and span == len(numbers) and numbers[0] >= 1000 * span:
        return _as_codes(sample, values, hint, "consecutive codes")
    if hint is Hint.quantity:
        return Guess(Role.numeric, "integers named like a quantity")
    # A sample of serial numbers has its share of their range, give or take some chance.
    least_serials = span if sample.is_whole_log else 0.8 * sample.share * span
    if values.is_unique and len(numbers) >= least_serials:
        return _as_codes(sample, values, hint, "serial numbers")
    if integers.is_dense_range(numbers, counts):
        return _as_codes(sample, values, hint, "integers in a block far from zero")
    if integers.is_jagged(numbers, counts):
        if integers.is_rounded_measurement(numbers, counts):
            return Guess(Role.numeric, "integers spread like rounded measurements")
        return _as_codes(sample, values, hint, "integers that recur like codes")
    return Guess(Role.numeric, "integers spread like counts")
