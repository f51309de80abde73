import pytest

from deepcross._serve.spelling import MAX_WARNINGS, near_misses, unknown_keys

COLUMNS = ("ad_id", "site_id", "price", "ad_category", "user_age", "C1", "C15", "feature_1", "os")


@pytest.mark.parametrize(
    ("key", "column"),
    [
        ("Ad ID", "ad_id"),
        ("ad_ids", "ad_id"),
        ("pirce", "price"),
        ("prce", "price"),
        ("prize", "price"),
        ("ad_categorie", "ad_category"),
        ("category", "ad_category"),
        ("c1", "C1"),
        ("OS ", "os"),
    ],
)
def test_a_slip_is_a_near_miss_unless_the_row_has_the_column_too(key, column):
    assert near_misses([{key: 1, column: 1}, {key: 1}, {key: 1}], {key, column}, COLUMNS) == [
        f'row 1: the key "{key}" is ignored. Did you mean "{column}"?'
    ]


@pytest.mark.parametrize("key", ["item_id", "user_id", "C14", "I1", "feature_2", "id", "ts", ""])
def test_another_columns_name_is_no_near_miss(key):
    assert near_misses([{key: 1}], {key}, COLUMNS) == []


def test_warnings_are_few_and_short():
    warnings = unknown_keys({f"{n}{'x' * 1000}": 1 for n in range(100)}, ["rows"])
    assert len(warnings) == MAX_WARNINGS
    assert max(map(len, warnings)) < 200
