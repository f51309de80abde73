import dataclasses
import logging
from types import SimpleNamespace

import pytest

from deepcross import DeepcrossError, _tune
from deepcross._data.synthetic import ad_log
from deepcross._model.model import ValidationResult
from deepcross._pipeline import training
from deepcross._settings import Recipe, Settings
from deepcross._training.recipes import check_recipe

START = Settings(statistics=0, threads=1)
CHECKS = 10


@pytest.fixture
def search(job, monkeypatch, caplog):
    """Searches with a stand-in for training, whose every validation check takes a second."""
    caplog.set_level(logging.INFO, "deepcross")

    def run(seconds, loss, start=START):
        seen = SimpleNamespace(now=0, tried=[], datasets=[], finished=[], bests=[])

        def fit(trial_job, dataset, on_validation=lambda _: None):
            settings = trial_job.settings
            seen.tried.append(settings)
            seen.datasets.append(dataset)
            history = []
            for epoch in range(1, CHECKS + 1):
                seen.now += 1
                history.append(ValidationResult(epoch, loss(settings) + 1 / epoch, None))
                on_validation(history[-1])
            model = SimpleNamespace(settings=settings, history=history)
            model.validation_loss = history[-1].log_loss
            model.members = [SimpleNamespace(recipe=Recipe.small)]
            seen.finished.append(model)
            return model

        monkeypatch.setattr(training, "fit", fit)
        monkeypatch.setattr(_tune, "monotonic", lambda: seen.now)
        seen.best = _tune.search(
            dataclasses.replace(job(ad_log(200)), settings=start),
            seconds=seconds,
            on_best=seen.bests.append,
        )
        return seen

    return run


def changed(tried, start):
    fields = dataclasses.asdict(start)
    return {name for name in fields for other in tried if getattr(other, name) != fields[name]}


def test_the_first_trial_is_the_start_and_always_finishes(search):
    seen = search(0, lambda settings: 0.5)
    assert seen.tried == [START]
    assert seen.bests == seen.finished == [seen.best]


def test_a_trial_is_dropped_at_the_deadline(search, caplog):
    seen = search(CHECKS + 3, lambda settings: float(settings == START))
    assert (seen.now, len(seen.tried), seen.best.settings) == (CHECKS + 3, 2, START)
    assert "trial 2: out of time" in caplog.text


def test_the_search_covers_its_space_on_one_encoding_and_keeps_the_best(search):
    seen = search(300, lambda settings: -settings.dropout)
    assert changed(seen.tried, START) == {
        "recipe",
        "cross",
        "cross_layers",
        "rank",
        "embedding_l2",
        *Recipe.small.setting_names,
        *Recipe.large.setting_names,
    }
    for settings in seen.tried:
        check_recipe(settings)  # Or `train` would refuse the file that the search writes.
    assert all(dataset is seen.datasets[0] for dataset in seen.datasets)
    assert seen.best.settings.dropout == max(model.settings.dropout for model in seen.finished)
    assert seen.best.settings.dropout > START.dropout
    assert seen.bests[-1] is seen.best


def test_settings_that_a_structure_ignores_are_not_searched(search):
    start = START.updated({"structure": "deep-only", "recipe": "small"})
    seen = search(100, lambda settings: 0.5, start)
    assert changed(seen.tried, start) == {"embedding_l2", *Recipe.small.setting_names}


def test_no_trial_drops_a_recipe_that_the_start_has_set(search):
    seen = search(200, lambda settings: 0.5, START.updated({"hidden": [8]}))
    assert {settings.recipe for settings in seen.tried} == {"auto", "small", "both"}


def test_a_fixed_recipe_is_kept_though_a_linear_member_joined_it(search):
    seen = search(30, lambda settings: 0.5, START.updated({"recipe": "large"}))
    assert {settings.recipe for settings in seen.tried} == {"large"}


def test_the_start_wins_if_every_trial_is_worse_however_little(search):
    seen = search(100, lambda settings: 1e-9 * (settings != START))
    assert len(seen.tried) > 5
    assert seen.best.settings == START


def test_poor_trials_are_pruned_but_not_at_their_start(search):
    seen = search(CHECKS + 20, lambda settings: float(settings != START))
    assert len(seen.finished) == 1
    assert len(seen.tried) == 1 + 20 // (CHECKS // 2)


def test_a_diverging_trial_is_skipped(search, caplog):
    def loss(settings):
        if settings != START and settings.cross == "v2":
            raise DeepcrossError("training diverged: the scores are no longer finite.")
        return float(settings == START)

    seen = search(40, loss)
    assert "trial 2: skipped, since training diverged" in caplog.text
    assert seen.best.settings != START
