"""The rules behind "auto", against the table in docs/settings.md."""

from types import SimpleNamespace

import pytest

from deepcross._features.fields import embedding_size
from deepcross._settings import Recipe, Settings
from deepcross._training.plan import member_count
from deepcross._training.stopping import is_overfitting


@pytest.mark.parametrize(
    ("rows", "columns", "small", "large"),
    [
        (14_999, 500, 4, 4),
        (15_000, 500, 2, 4),
        (600_000, 9, 2, 2),
        (600_000, 10, 1, 2),
        (1_500_000, 2, 1, 1),
    ],
)
def test_the_number_of_members(rows, columns, small, large):
    dataset = SimpleNamespace(rows=rows, encoder=SimpleNamespace(features=range(columns)))
    counts = [member_count(Settings(), recipe, dataset, is_second=False) for recipe in Recipe]
    assert counts == [small, large]


@pytest.mark.parametrize(
    ("values", "narrow_log", "wide_log"), [(3, 8, 4), (16, 16, 4), (50, 24, 8), (5000, 32, 16)]
)
def test_the_size_of_an_embedding(values, narrow_log, wide_log):
    for fields, size in [(16, narrow_log), (17, wide_log)]:
        options = {"num_embeddings": values, "lookups": 10**6, "fields": fields}
        assert embedding_size(Settings(), **options) == size


@pytest.mark.parametrize(
    ("losses", "epoch", "recipe", "changes", "stops"),
    [
        ([0.5, 0.501, 0.502], 6, Recipe.small, {}, True),
        ([0.5, 0.501, 0.502], 4, Recipe.small, {}, False),
        ([0.5, 0.501, 0.502], 6, Recipe.large, {}, False),
        ([0.5, 0.501, 0.502], 6, Recipe.small, {"patience": 5}, False),
        ([0.5, 0.501, 0.502], 6, Recipe.small, {"averaging": False}, False),
        ([0.5, 0.5001, 0.5002], 6, Recipe.small, {}, False),
        ([0.5, 0.503, 0.502], 6, Recipe.small, {}, False),
    ],
)
def test_only_a_clear_rise_cuts_the_patience_short(losses, epoch, recipe, changes, stops):
    plan = SimpleNamespace(recipe=recipe, settings=Settings(**changes))
    assert is_overfitting(plan, losses, epoch) is stops
