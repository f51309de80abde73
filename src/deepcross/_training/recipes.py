"""Which recipes are trained, and in which order."""

from collections.abc import Sequence
from typing import NamedTuple

from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder
from deepcross._model.model import ValidationResult
from deepcross._settings import Recipe, Role, Settings

# Noise soon stops a small network. It lacks capacity if it gains for this many epochs, and the
# second half of them lowers its loss by this share.
UNDERFITTING_EPOCHS, UNDERFITTING_GAIN = 10, 0.03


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
                f'setting "{names[0]}" is for the {recipe} recipe, but "recipe" is '
                f'"{settings.recipe}".\nLeave it out, or set recipe = "both".'
            )


def first_recipe(settings: Settings, encoder: Encoder) -> Choice:
    if settings.recipe in ("small", "large"):
        return Choice(Recipe(settings.recipe), "the settings ask for it")
    if settings.recipe == "auto" and len(changed := _changed_recipes(settings)) == 1:
        return Choice(changed[0], f"{settings.changed_in(changed[0])[0]} is set")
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
    changed = _changed_recipes(settings)
    if settings.recipe == "both" or len(changed) == 2:
        return Choice(other, "the settings ask for both")
    is_fixed = changed or (settings.recipe, settings.members, settings.epochs) != ("auto",) * 3
    if is_fixed:
        return None
    if other is Recipe.small:
        return Choice(other, "its statistics and ranges may add to the large one")
    best = min(history, key=lambda result: result.log_loss)
    halfway = next(result for result in history if result.epoch >= best.epoch / 2)
    gain = 1 - best.log_loss / halfway.log_loss
    if best.epoch < UNDERFITTING_EPOCHS or gain < UNDERFITTING_GAIN:
        return None
    return Choice(other, f"the small one still gained {gain:.0%} after {halfway.epoch:.0f} epochs")


def _changed_recipes(settings: Settings) -> list[Recipe]:
    return [recipe for recipe in Recipe if settings.changed_in(recipe)]
