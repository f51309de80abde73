"""What an update takes over from the model that it goes on from."""

import dataclasses
import logging
from collections.abc import Collection

from deepcross._data import Column, names
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._settings import Role, Settings

# These describe one run or one log, and start from their defaults each time.
OWN = ("negative_rate", "epochs", "seed", "device", "precision", "threads", "scratch")
# These made the shape of the model.
FIXED = (
    *("plain", "embedding_size", "numbers", "statistics", "cross", "structure", "cross_layers"),
    *("rank", "experts", "hidden", "batch_norm", "members"),
)


def inherited(
    older: Model, given: Settings, named: Collection[str] = ()
) -> tuple[Settings, list[Column]]:
    """The settings and the roles for an update. A default is no change, unless it was `named`."""
    defaults, changes = Settings(), {}
    for name, value in dataclasses.asdict(given).items():
        if name in (*OWN, *named) or value != getattr(defaults, name):
            changes[name], before = value, getattr(older.settings, name)
            if name in FIXED and value != before:
                raise _unchangeable(f'setting "{name}"', repr(before))
    settings, rate = older.settings.updated(changes), older.settings.negative_rate
    if rate < 1 == settings.negative_rate and "negative_rate" not in named:
        logging.getLogger("deepcross").warning(
            f"the model's last log kept {rate:g} of its non-clicks, and this one is taken to keep "
            "them all. If it is sampled too, give --negative-rate."
        )
    return settings, _with_weight(_checked(older.columns, settings), settings.weight)


def _checked(columns: list[Column], settings: Settings) -> list[Column]:
    roles = {column.name: column.role for column in columns}
    for name, role, _ in settings.named_roles():
        before = roles.get(names.match([name], roles).get(name, name), Role.ignored)
        if role not in (before, Role.weight):
            raise _unchangeable(f'column "{name}"', before)
    return columns


def _with_weight(columns: list[Column], weight: str) -> list[Column]:
    """The weights may move to any column that is not a feature."""
    weight = names.match([weight], [column.name for column in columns]).get(weight, weight)
    by_name = {
        c.name: Column(c.name, Role.ignored, "no longer the weight") if c.role is Role.weight else c
        for c in columns
    }
    if not weight:
        return list(by_name.values())
    if weight in by_name and by_name[weight].role is not Role.ignored:
        raise _unchangeable(f'column "{weight}"', by_name[weight].role)
    return list((by_name | {weight: Column(weight, Role.weight, "named by --weight")}).values())


def _unchangeable(what: str, before: str) -> DeepcrossError:
    return DeepcrossError(
        f"{what} is {before} in the model to go on from, and an update cannot change that.\n"
        "Leave it as it was, or train a new model."
    )
