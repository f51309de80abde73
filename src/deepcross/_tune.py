"""A search for better settings, within a time budget, on a log that is encoded once."""

import dataclasses
import itertools
import json
import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from time import monotonic
from typing import Any, get_args

import optuna
from optuna.trial import TrialState

from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write
from deepcross._model import folder
from deepcross._model.member import by_recipe
from deepcross._model.model import Model, ValidationResult
from deepcross._pipeline import training
from deepcross._pipeline.job import Job, prepare
from deepcross._pipeline.sources import Source
from deepcross._settings import Cross, Recipe, Settings
from deepcross._stores import PathOrUri, locate
from deepcross._threads import limit_library_threads

# The two forms of DCN-V2 get the first trials.
FIRST_CROSSES = ("v2", "low-rank")
RANDOM_TRIALS = 7  # Trials before the sampler starts to follow the results.
PENALTY_RANGE = 30.0  # A penalty is searched from this many times smaller to this many larger.
LEARNING_RATE_RANGE = 3.0
SETTINGS_FILE = "tuned.toml"

logger = logging.getLogger("deepcross")


class _OutOfTime(Exception):
    pass


def tune(
    train: Source, valid: Source | None, start: Settings, *, minutes: float, out: PathOrUri | None
) -> Model:
    """The best model that a search finds. It goes to the folder `out`, with its settings."""

    def save(model: Model) -> None:
        if out is not None and save_model:
            save_model(model)
            with atomic_write(locate(out) / SETTINGS_FILE) as draft:
                draft.write_text(model.settings.updated({"scratch": ""}).to_toml(), "utf-8")

    if not 0 <= minutes < math.inf:
        raise DeepcrossError(
            f"the value of --minutes must be a number of at least 0, not {minutes}."
        )
    reserved = nullcontext() if out is None else folder.reserve(out)
    with reserved as save_model, limit_library_threads(start.threads):
        job = prepare(train, valid, start)
        assert job is not None  # Only an update can have no job.
        # Saving each new best means that an interrupted search still leaves its result.
        best = search(job, seconds=60 * minutes, on_best=save)
    if out:
        logger.info(f"wrote the best model to {out}, with its settings in {SETTINGS_FILE}")
    return best


def search(job: Job, *, seconds: float, on_best: Callable[[Model], None]) -> Model:
    """The model of least validation log loss. `on_best` gets each that is the best so far.

    The first trial has the job's own settings, and finishes however long it takes. A later one is
    dropped at its first validation check after the deadline.
    """
    deadline = monotonic() + seconds
    start, loss_name = job.settings, "log loss" if job.train.targets.is_one_label else "loss"
    with training.build_dataset(job) as dataset:
        best = training.fit(job, dataset)
        kept = list(by_recipe(best.members))
        study = _new_study(start, recipe=str(kept[0]) if len(kept) == 1 else "both")
        first = study.ask()
        _suggest(first, start)  # Tells the sampler where the search starts.
        for step, result in enumerate(best.history):
            first.report(result.log_loss, step)
        study.tell(first, best.validation_loss)
        _log_trial(first, f"{loss_name} {best.validation_loss:.4f}", "the starting settings")
        on_best(best)

        while monotonic() < deadline:
            trial = study.ask()
            changes = _suggest(trial, start)
            try:
                model = training.fit(
                    dataclasses.replace(job, settings=start.updated(changes)),
                    dataset,
                    on_validation=_pruning_callback(trial, best, deadline),
                )
            except _OutOfTime:
                outcome = "out of time"
            except optuna.TrialPruned:
                study.tell(trial, state=TrialState.PRUNED)
                outcome = "pruned"
            except DeepcrossError as error:
                study.tell(trial, state=TrialState.FAIL)
                outcome = f"skipped, since {str(error).partition(':')[0]}"
            else:
                study.tell(trial, model.validation_loss)
                outcome = f"{loss_name} {model.validation_loss:.4f}"
                if model.validation_loss < best.validation_loss:
                    best = model
                    on_best(best)
                    outcome += ", the best so far"
            _log_trial(
                trial, outcome, ", ".join(f"{k} = {json.dumps(v)}" for k, v in changes.items())
            )
    return best


def _new_study(start: Settings, *, recipe: str) -> optuna.Study:
    """The first trials keep the `recipe` that the starting settings led to."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=start.seed % 2**32),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
    )
    recipe = recipe if recipe in _recipes(start) else _recipes(start)[-1]
    study.enqueue_trial(
        {
            "recipe": recipe,
            "cross": start.cross,
            "cross_layers": start.cross_layers,
            "dropout": start.dropout,
            "large_dropout": start.large_dropout,
            # The rest are relative to the start.
            **dict.fromkeys(["rank", "hidden", "large_hidden"], 0),
            **dict.fromkeys(["embedding_l2", "weight_decay", "large_weight_decay"], 1.0),
            **dict.fromkeys(["learning_rate", "large_learning_rate"], 1.0),
        }
    )
    for cross in FIRST_CROSSES * 2:
        study.enqueue_trial({"recipe": recipe, "cross": cross})
    return study


def _recipes(start: Settings) -> list[str]:
    """The values of `recipe` to search. Each must use whatever the start sets for a recipe."""
    if (fixed := start.in_effect().recipe) != "auto":
        return [fixed]
    changed = {recipe for recipe in Recipe if start.changed_in(recipe)}
    return [*(str(recipe) for recipe in Recipe if changed <= {recipe}), "both"]


def _suggest(trial: optuna.Trial, start: Settings) -> dict[str, Any]:
    """Changes to the settings. The ranges lie around `start`, so they follow the defaults."""

    def resized(name: str, size: int) -> int:
        return max(1, int(size * 2.0 ** trial.suggest_int(name, -2, 1)))

    def scaled(name: str, most: float) -> float:
        factor = trial.suggest_float(name, 1 / most, most, log=True)
        return float(f"{getattr(start, name) * factor:.2g}")

    changes: dict[str, Any] = {"recipe": trial.suggest_categorical("recipe", _recipes(start))}
    if start.structure != "deep-only":
        changes["cross"] = trial.suggest_categorical("cross", get_args(Cross))
        changes["cross_layers"] = trial.suggest_int("cross_layers", 1, start.cross_layers + 2)
        if changes["cross"] in ("low-rank", "mix"):
            changes["rank"] = resized("rank", start.rank)
    changes["embedding_l2"] = scaled("embedding_l2", PENALTY_RANGE)
    for recipe in Recipe if changes["recipe"] == "both" else [Recipe(changes["recipe"])]:
        own = start.of_recipe(recipe)
        hidden, dropout, learning_rate, weight_decay = recipe.setting_names
        if start.structure != "cross-only":
            changes[hidden] = [resized(hidden, width) for width in own.hidden]
            changes[dropout] = round(trial.suggest_float(dropout, 0, max(0.5, own.dropout)), 2)
        changes[learning_rate] = scaled(learning_rate, LEARNING_RATE_RANGE)
        changes[weight_decay] = scaled(weight_decay, PENALTY_RANGE)
    return changes


def _pruning_callback(
    trial: optuna.Trial, best: Model, deadline: float
) -> Callable[[ValidationResult], None]:
    """A callback that ends a trial at the deadline, or once it is behind most finished trials."""
    steps = itertools.count()
    # A strong penalty starts slowly and may still win, so no trial is judged by its start.
    grace = min(best.history, key=lambda result: result.log_loss).epoch / 2

    def on_validation(result: ValidationResult) -> None:
        if monotonic() >= deadline:
            raise _OutOfTime
        trial.report(result.log_loss, next(steps))
        if result.epoch >= grace and trial.should_prune():
            raise optuna.TrialPruned

    return on_validation


def _log_trial(trial: optuna.Trial, outcome: str, settings: str) -> None:
    logger.info(f"trial {trial.number + 1}: {outcome} ({settings})")
