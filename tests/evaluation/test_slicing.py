import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import open_log
from deepcross._evaluation.slicing import Slicing
from deepcross._settings import Role


def slicing(values, role=Role.ignored):
    return Slicing.find(open_log(pa.table({"x": values})), "x", role)


@pytest.mark.parametrize("offset", [-0.5, 1.7e9])
def test_ranges_hold_about_equal_rows_in_any_order(offset):
    numbers = offset + np.random.default_rng(0).lognormal(size=70_000)
    found = slicing(numbers, Role.numeric)
    assert found == slicing(np.sort(numbers)[::-1], Role.numeric)
    sizes, _ = np.histogram(numbers, [-np.inf, *found.edges, np.inf])
    assert sizes / len(numbers) == pytest.approx([0.1] * 10, abs=0.021)


def test_a_common_least_value_has_its_own_range_and_infinities_join_the_ends():
    numbers = [0] * 2000 + [*range(1, 60), np.inf, -np.inf, None]
    [batch] = open_log(pa.table({"x": numbers})).batches(["x"])
    sizes = {name: len(rows) for name, rows in slicing(numbers).split(batch).items()}
    assert sizes == {"< 1": 2001, ">= 1": 60, None: 1}


@pytest.mark.parametrize(
    ("values", "role"),
    [
        (list(range(32)), Role.numeric),
        (list(range(100)), Role.categorical),
        ([*map(str, range(100)), "a", "b"], Role.ignored),
        ([None] * 100, Role.numeric),
    ],
)
def test_few_numbers_and_categories_keep_their_values(values, role):
    assert not slicing(values, role).edges
