import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from deepcross._data import find_roles, open_log
from deepcross._errors import DeepcrossError

pytestmark = pytest.mark.usefixtures("small_batches")


def years(*, words, rows):
    """A column whose words all lie together, from row 2."""
    cells = [str(1950 + row % 50) for row in range(rows)]
    cells[2 : 2 + words] = ["unknown"] * words
    return pa.table({"year": cells})


@pytest.mark.parametrize(("words", "rows"), [(10, 1000), (1, 6)])
def test_a_few_words_are_missing_with_one_warning(read, caplog, words, rows):
    numbers = read(years(words=words, rows=rows), "numbers_or_missing")["year"]
    assert np.flatnonzero(np.isnan(numbers)).tolist() == list(range(2, 2 + words))
    [warning] = caplog.messages
    assert 'row 2 (counting from 0), column "year": "unknown" is not a number' in warning
    assert f"{words} of the column's {rows:,} values" in warning


@pytest.mark.parametrize(("words", "rows"), [(11, 1000), (2, 100), (1, 5)])
def test_more_words_are_refused(read, words, rows):
    with pytest.raises(DeepcrossError, match=rf"row 2 .* {words} of the column's .* too many"):
        read(years(words=words, rows=rows), "numbers_or_missing")


@pytest.mark.parametrize(("words", "role"), [(1, "numeric"), (2, "categorical")])
def test_a_column_is_numeric_only_if_its_words_would_be_missing(words, role):
    assert find_roles(open_log(years(words=words, rows=100)), label=None)[0].role == role


def test_a_word_is_counted_once_however_often_it_is_read(caplog):
    log = open_log(years(words=1, rows=10))
    next(log.batches(["year"])).numbers_or_missing("year")  # A pass that is not finished.
    for _ in range(2):
        for batch in log.batches(["year"]):
            batch.numbers_or_missing("year")
            taken = batch.take(np.array([2, 2, 0])).numbers_or_missing("year")
            assert_array_equal(taken, [np.nan, np.nan, 1950])
    [warning] = caplog.messages
    assert "1 of the column's 10 values" in warning


def test_a_stray_word_hides_no_ambiguous_number(read):
    with pytest.raises(DeepcrossError, match=r"row 7 .* decimal comma or a thousands separator"):
        read(pa.table({"x": ["oops", *"123456", "1,234"]}), "numbers_or_missing")


def test_weights_and_impressions_take_no_stray_word(read):
    table = years(words=1, rows=1000)
    with pytest.raises(DeepcrossError, match=r'row 2 .* "unknown" is not a number'):
        read(table, "weights")
    with pytest.raises(DeepcrossError, match=r'row 2 .* "unknown" is not a number'):
        next(open_log(table).batches(["year"])).totals(np.zeros(20), "year")
