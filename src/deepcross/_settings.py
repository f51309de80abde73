"""The settings. The TOML file, the flags and the estimator all fill this one object."""

import dataclasses
import datetime
import json
import math
import numbers
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from deepcross._errors import DeepcrossError, did_you_mean
from deepcross._joins import JoinSetting, parse_joins

Auto = Literal["auto"]
Cross = Literal["v1", "v2", "low-rank", "mix", "gated"]
Structure = Literal["parallel", "stacked", "cross-only", "deep-only"]
Names = tuple[str, ...]

SMALL_LOG, LARGE_LOG = 150_000, 1_500_000  # Training rows at which the "auto" rules change.
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_PLAIN = {
    "embedding_size": "paper",
    "numbers": "log",
    "statistics": 0,
    "recipe": "small",
    "members": 1,
}


class Role(StrEnum):
    """What a column is to the model."""

    label = auto()
    target = auto()
    categorical = auto()
    numeric = auto()
    multi = auto()
    text = auto()
    vector = auto()
    time = auto()
    weight = auto()
    impressions = auto()
    group = auto()
    position = auto()
    ignored = auto()


class Recipe(StrEnum):
    """A kind of member: its network, what that reads, and how it is trained."""

    small = auto()  # Strongly regularised, with target statistics and piecewise-linear numbers.
    large = auto()  # Lightly regularised, with no statistics and one input for each number.

    @property
    def setting_names(self) -> list[str]:
        """Its own settings, in the order of `RecipeSettings`."""
        prefix = "large_" if self is Recipe.large else ""
        return [prefix + name for name in RecipeSettings._fields]


class RecipeSettings(NamedTuple):
    """The settings of which each recipe has its own."""

    hidden: tuple[int, ...]
    dropout: float
    learning_rate: float
    weight_decay: float


class NamedRole(NamedTuple):
    """A role that the user gave a column, and the setting that gave it."""

    column: str
    role: Role
    setting: str


def _setting(
    default: Any, text: str, *, low: float = 1, high: float = 2**31, role: Role | None = None
) -> Any:
    """A field with its help text.

    A number must lie in `low <= value < high`. A setting with a `role` gives it to the columns
    that it names, and is a flag of every command that finds roles.
    """
    metadata = {"help": text, "low": low, "high": high, "role": role}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(kw_only=True, eq=False, repr=False)
class UncheckedSettings:
    """The fields that the estimator inherits. Scikit-learn forbids checking them before `fit`."""

    positive: Names = _setting((), "Label values that count as a click.")
    label: Names = _setting((), "Further columns of two classes to predict.", role=Role.label)
    target: Names = _setting((), "Further columns of numbers to predict.", role=Role.target)
    features: Names = _setting((), "The only columns to learn from; by default, all.")
    categorical: Names = _setting((), "Columns to read as categories.", role=Role.categorical)
    numeric: Names = _setting((), "Columns to read as numbers.", role=Role.numeric)
    multi: Names = _setting((), "Columns to read as lists, such as a|b|c.", role=Role.multi)
    list_separator: str = _setting("auto", "The character between a list's items.")
    text: Names = _setting((), "Columns to read as words, such as a title.", role=Role.text)
    vector: Names = _setting(
        (), "Columns to read as vectors, such as [0.1, 0.2].", role=Role.vector
    )
    ignore: Names = _setting((), "Columns to leave out.", role=Role.ignored)
    time: str = _setting(
        "", "The column that orders the rows; the latest are held out.", role=Role.time
    )
    weight: str = _setting("", "The column of each row's weight.", role=Role.weight)
    impressions: str = _setting(
        "",
        "The column of each row's impressions; the label counts its clicks.",
        role=Role.impressions,
    )
    group: str = _setting(
        "", "The column of rows shown together; a group is never split.", role=Role.group
    )
    position: str = _setting(
        "", "The column of the slot in which each row was shown.", role=Role.position
    )
    join: tuple[JoinSetting, ...] = _setting((), "Side tables, such as those of users and items.")
    partitions: bool = _setting(False, "Read folders such as date=2024-03-15 as columns.")
    since: str = _setting("", "Read only the rows from this date or time on.")
    until: str = _setting("", "Read only the rows from before this date or time.")
    user: str = _setting("", "The column of the user, whose recent clicks are counted.")
    item: Names = _setting((), "The column of the item, and any coarser ids, likewise.")
    delay: str = _setting("5m", "How old an event must be to count, such as 30s, 5m, 1h or 1d.")
    history_size: int = _setting(1_000_000, "Most users, items or pairs with counters, of each.")
    negative_rate: float = _setting(
        1.0, "Share of the non-clicks that the log kept.", low=1e-6, high=math.nextafter(1, 2)
    )
    allow_seen: bool = _setting(
        False, "Take rows for new, though the model seems to have seen them."
    )
    half_life: float | Auto = _setting(
        "auto", "Days, or else updates, after which a row counts half.", low=0.01, high=math.inf
    )

    plain: bool = _setting(False, 'Train the papers\' model: "auto" chooses none of our additions.')
    embedding_size: int | Literal["auto", "paper"] = _setting(
        "auto", 'Width of each embedding; "paper" is 6 · cardinality^(1/4).', high=1025
    )
    numbers: Literal["auto", "quantiles", "log"] = _setting(
        "auto", '"quantiles" is piecewise-linear, with categories of values and ranges; or "log".'
    )
    min_count: int = _setting(2, "Training rows that a value needs for an embedding of its own.")
    max_values: int = _setting(500_000, "Most values kept for one column or one statistic.")
    statistics: int | Auto = _setting(
        "auto", "Most column combinations to keep click rates for; 0 keeps none.", low=0, high=257
    )

    recipe: Literal["auto", "small", "large", "both"] = _setting(
        "auto", "The networks to train: small ones, large ones, or both, weighted by validation."
    )
    cross: Cross = _setting("low-rank", "The kind of cross layer.")
    structure: Structure = _setting("parallel", "How the cross and deep networks are joined.")
    cross_layers: int = _setting(2, "Number of cross layers.", high=65)
    rank: int = _setting(32, "Rank of a low-rank layer, or of each expert.", high=4097)
    experts: int = _setting(4, "Experts in a mix layer.", high=65)
    hidden: tuple[int, ...] = _setting(
        (64, 32), "Widths of a small network's deep layers.", high=16385
    )
    dropout: float = _setting(
        0.2, "Share of a small network's deep units dropped in training.", low=0, high=1
    )
    batch_norm: bool = _setting(True, "Normalise each deep layer.")
    members: int | Auto = _setting(
        "auto", "Networks of a recipe, whose logits are averaged.", high=65
    )

    epochs: int | Auto = _setting(
        "auto", "Most passes over the log; training stops early by itself."
    )
    patience: int | Auto = _setting("auto", "Validation checks without gain before training stops.")
    batch_size: int | Auto = _setting("auto", "Rows in a training step.", low=2)
    learning_rate: float = _setting(
        2e-3, "AdamW step size for a small network.", low=1e-12, high=math.inf
    )
    weight_decay: float = _setting(
        0.1, "AdamW decay of a small network's matrices.", low=0, high=math.inf
    )
    embedding_learning_rate: float | Auto = _setting(
        "auto", "Adagrad step size for the embeddings.", low=1e-12, high=math.inf
    )
    embedding_l2: float = _setting(
        20.0, "L2 penalty on each embedding, against one pass's summed loss.", low=0, high=math.inf
    )
    listwise: float = _setting(
        0.5, "Weight of the loss for ranking a label within each group.", low=0, high=math.inf
    )
    averaging: bool = _setting(True, "Keep an average of recent weights, not the latest.")
    valid_fraction: float = _setting(
        0.1, "Share of rows held out when no validation data is given.", low=1e-6, high=1
    )

    large_hidden: tuple[int, ...] = _setting(
        (160,) * 5, "Widths of a large network's deep layers.", high=16385
    )
    large_dropout: float = _setting(
        0.0, "Share of a large network's deep units dropped in training.", low=0, high=1
    )
    large_learning_rate: float = _setting(
        4e-3, "AdamW step size for a large network.", low=1e-12, high=math.inf
    )
    large_weight_decay: float = _setting(
        0.1, "AdamW decay of a large network's matrices.", low=0, high=math.inf
    )

    device: Literal["auto", "cpu", "cuda"] = _setting("auto", "Where to train.")
    precision: Literal["auto", "float32", "bfloat16"] = _setting(
        "auto", "Arithmetic in training; scoring is always float32."
    )
    threads: int | Auto = _setting("auto", "Cores to train and score on.", high=1025)
    scratch: str = _setting("", "Folder for working files; by default, the system's temporary one.")


# Each setting that names columns, with the role that it gives them.
ROLE_SETTINGS: dict[str, Role] = {
    field.name: field.metadata["role"]
    for field in dataclasses.fields(UncheckedSettings)
    if field.metadata["role"]
}


@dataclass(kw_only=True)
class Settings(UncheckedSettings):
    """Every choice about a model, checked. "auto" is resolved later, from the log and machine."""

    seed: int = _setting(0, "Seed of every random choice.", low=0, high=2**63)

    def __post_init__(self) -> None:
        self.join = tuple(join.as_setting() for join in parse_joins(self.join))
        for field in dataclasses.fields(self):
            if field.name == "join":
                continue
            given = getattr(self, field.name)
            value = _convert(given, field.type, field.metadata)
            if value is None:
                wanted = _describe(field.type, field.metadata)
                raise DeepcrossError(f'setting "{field.name}" must be {wanted}, not {given!r}.')
            setattr(self, field.name, value)
        _to_seconds(self.delay)

    @property
    def delay_seconds(self) -> float:
        return _to_seconds(self.delay)

    @property
    def history_columns(self) -> list[NamedRole]:
        """The user and the items. They are categories, unless another setting names them."""
        users = [NamedRole(self.user, Role.categorical, "user")] if self.user else []
        return users + [NamedRole(item, Role.categorical, "item") for item in self.item]

    def in_effect(self) -> Self:
        """These settings, where `plain` has replaced each "auto" by the papers' choice."""
        unset = {name: value for name, value in _PLAIN.items() if getattr(self, name) == "auto"}
        return self.updated(unset) if self.plain else self

    def of_recipe(self, recipe: Recipe) -> RecipeSettings:
        return RecipeSettings(*(getattr(self, name) for name in recipe.setting_names))

    def changed_in(self, recipe: Recipe) -> list[str]:
        """The names of a recipe's own settings that differ from their defaults.

        >>> Settings(large_dropout=0.1).changed_in(Recipe.large)
        ['large_dropout']
        """
        names = recipe.setting_names
        return [name for name in names if getattr(self, name) != getattr(Settings, name)]

    def named_roles(self) -> list[NamedRole]:
        """Every column that a setting names, with the role that it gets."""
        named = []
        for setting, role in ROLE_SETTINGS.items():
            columns = getattr(self, setting)
            if isinstance(columns, str):
                columns = [columns] if columns else []
            named += [NamedRole(column, role, setting) for column in columns]
        return named

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings changed.

        >>> Settings().updated({"hidden": [64, 32]}).hidden
        (64, 32)
        """
        known = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            if name not in known:
                raise DeepcrossError(f'there is no setting "{name}". {did_you_mean(name, known)}')
        return dataclasses.replace(self, **changes)

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        try:
            return cls().updated(tomllib.loads(path.read_text("utf-8-sig")))
        except DeepcrossError as error:
            raise DeepcrossError(f"{path}: {error}") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            remedy = 'Write UTF-8 lines such as cross = "v2"'
            raise DeepcrossError(f"{path} is not valid TOML: {error}. {remedy}") from None

    def to_toml(self) -> str:
        return "".join(f"{key} = {_toml(x)}\n" for key, x in dataclasses.asdict(self).items())


def _toml(value: Any) -> str:
    """TOML spells numbers, booleans and strings as JSON does.

    >>> print(_toml(["a.csv", {"table": "b.csv", "on": {"ad": "id"}}]))
    ["a.csv", {"table" = "b.csv", "on" = {"ad" = "id"}}]
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(x)}" for key, x in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _to_seconds(delay: str) -> float:
    """The seconds of a duration.

    >>> _to_seconds("1.5h"), _to_seconds("0")
    (5400.0, 0.0)
    """
    if match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?(ms|s|m|min|h|d)|0", delay.strip()):
        return float(match[1]) * _UNIT_SECONDS[match[2]] if match[1] else 0.0
    raise DeepcrossError(
        f'setting "delay" must be a number with a unit, such as "30s", "5m", "1h" or "1d", not '
        f"{delay!r}."
    )


def _convert(value: Any, kind: Any, limits: Mapping[str, Any]) -> Any:
    """The value as a plain Python value of that type, or None if it does not fit."""
    origin, options = get_origin(kind), get_args(kind)
    if origin is Literal:
        return str(value) if isinstance(value, str) and value in options else None
    if origin is tuple:
        if isinstance(value, str) or not isinstance(value, Iterable):
            return None
        as_given = map(str, value) if options[0] is str else value
        items = tuple(_convert(item, options[0], limits) for item in as_given)
        return None if None in items else items
    if options:
        tries = (_convert(value, option, limits) for option in options)
        return next((fit for fit in tries if fit is not None), None)
    if kind is str:  # TOML reads a bare 2024-03-15 as a date.
        return str(value) if isinstance(value, str | Path | datetime.date) else None
    if kind is bool or isinstance(value, bool):
        return bool(value) if kind is bool and value in (True, False) else None
    is_number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
    fits = is_number and limits["low"] <= value < min(limits["high"], sys.float_info.max)
    return kind(value) if fits else None


def _describe(kind: Any, limits: Mapping[str, Any]) -> str:
    origin, options, low, high = get_origin(kind), get_args(kind), limits["low"], limits["high"]
    if origin is Literal:
        return " or ".join(f'"{option}"' for option in options)
    if origin is tuple:
        return f"a list, each item {_describe(options[0], limits)}"
    if options:
        return " or ".join(_describe(option, limits) for option in options)
    if kind is int:
        return f"a whole number from {low} to {high - 1}"
    if kind is float:
        bound = "at most" if high > round(high, 6) else "below"
        return f"a number of at least {low}" + (f" and {bound} {high:g}" if high < math.inf else "")
    return "true or false" if kind is bool else "text"
