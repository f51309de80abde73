"""Which recipes are trained, and in which order."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder
from deepcross._model.model import Model, ValidationResult
from deepcross._settings import Recipe, Role, Settings

# Noise soon stops a small network. It lacks capacity if it gains for this many epochs, and the
# second half of them lowers its loss by this share.
UNDERFITTING_EPOCHS, UNDERFITTING_GAIN = 10, 0.03
SMALL_INPUTS = ("numbers", "statistics")  # These settings shape inputs that only it reads.

logger = logging.getLogger("deepcross")


class Choice(NamedTuple):
    recipe: Recipe
    reason: str


def check_recipe(settings: Settings) -> None:
    """Refuse a setting of a recipe that will not be trained."""
    for recipe in Recipe:
        if settings.recipe not in ("auto", "both", recipe) and (
            names := settings.changed_in(recipe)
        ):
            raise DeepcrossError(
                f'setting "{names[0]}" is for the {recipe} recipe, but only the {settings.recipe} '
                f'one is to be trained.\nLeave it out, or set recipe = "both".'
            )
    for name in SMALL_INPUTS if settings.recipe == "large" else ():
        if getattr(settings, name) not in ("auto", 0):
            logger.warning(f'setting "{name}" has no effect: only the small recipe reads it')


def warn_of_unused_settings(settings: Settings, model: Model) -> None:
    """Warn if an update of the model changes a setting of a recipe that the model lacks."""
    for recipe in set(Recipe) - {member.recipe for member in model.members}:
        for name in recipe.setting_names:
            if getattr(settings, name) != getattr(model.settings, name):
                logger.warning(f'setting "{name}" has no effect: the model has no {recipe} network')


def first_recipe(settings: Settings, encoder: Encoder) -> Choice:
    if settings.recipe in ("small", "large"):
        return Choice(Recipe(settings.recipe), "the settings ask for it")
    if settings.recipe == "auto" and len(changed := _changed_settings(settings)) == 1:
        [(recipe, names)] = changed.items()
        return Choice(recipe, f"{names[0]} is set")
    numbers = sum(feature.role is Role.numeric for feature in encoder.features)
    columns = len(encoder.features)
    if 2 * numbers >= columns:
        return Choice(Recipe.large, f"{numbers} of {columns} columns hold numbers")
    return Choice(Recipe.small, f"{columns - numbers} of {columns} columns are not numbers")


def second_recipe(
    settings: Settings, first: Recipe, history: Sequence[ValidationResult]
) -> Choice | None:
    """The recipe to try beside the `first`, whose training had that `history`."""
    other = Recipe.small if first is Recipe.large else Recipe.large
    changed = _changed_settings(settings)
    if settings.recipe == "both" or (settings.recipe == "auto" and len(changed) == 2):
        return Choice(other, "the settings ask for both")
    if changed or settings.recipe != "auto":
        return None
    if other is Recipe.small:
        return Choice(other, "its statistics and ranges may add to the large one")
    best = min(history, key=lambda result: result.log_loss)
    halfway = next(result for result in history if result.epoch >= best.epoch / 2)
    gain = 1 - best.log_loss / halfway.log_loss
    if best.epoch < UNDERFITTING_EPOCHS or gain < UNDERFITTING_GAIN:
        return None
    return Choice(other, f"the small one still gained {gain:.0%} after {halfway.epoch:.0f} epochs")


def _changed_settings(settings: Settings) -> dict[Recipe, list[str]]:
    """The settings that are not at their defaults, by the one recipe on which they have effect."""
    changed = {recipe: settings.changed_in(recipe) for recipe in Recipe}
    changed[Recipe.small] += [n for n in SMALL_INPUTS if getattr(settings, n) != "auto"]
    return {recipe: names for recipe, names in changed.items() if names}
