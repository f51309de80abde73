"""The rules behind "auto", against the table in docs/settings.md."""

from types import SimpleNamespace

import pytest

from deepcross._features.fields import embedding_size
from deepcross._settings import Recipe, Settings
from deepcross._training.plan import TrainingPlan, member_count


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
    ("rows", "epoch", "recipe", "changes", "patience"),
    [
        (15_000, 5, Recipe.small, {}, 2),
        (15_000, 4.9, Recipe.small, {}, 5),
        (14_999, 9, Recipe.small, {}, 5),
        (15_000, 9, Recipe.large, {}, 5),
        (15_000, 9, Recipe.small, {"averaging": False}, 5),
        (15_000, 9, Recipe.small, {"patience": 7}, 7),
        (150_000, 1, Recipe.large, {}, 2),
    ],
)
def test_the_patience(rows, epoch, recipe, changes, patience):
    plan = SimpleNamespace(rows=rows, recipe=recipe, settings=Settings(**changes))
    assert TrainingPlan.patience(plan, epoch) == patience
