"""Flags that set settings. Their names, types, help and defaults come from the settings."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Option

from deepcross._cli.options import split
from deepcross._cli.parameters import Command, expand_parameter
from deepcross._errors import DeepcrossError
from deepcross._files import local_copy
from deepcross._joins import united
from deepcross._settings import ROLE_SETTINGS, Settings
from deepcross._stores import locate

Flags = Mapping[str, Any]  # The settings that were given on the command line, as they were typed.

_COLUMNS = [name for name in ROLE_SETTINGS if name not in ("label", "target")]  # See `sources`.
ROWS = ["partitions", "since", "until"]  # The flags of every command that reads a log.
# Those of every command that finds roles.
ROLES = [*ROWS, "positive", "features", *_COLUMNS, "user", "item", "list_separator", "join"]

_FIELDS = {field.name: field for field in dataclasses.fields(Settings)}
_METAVARS = {
    "positive": "V,V",
    "negative_rate": "W",
    "scratch": "DIR",
    "list_separator": "CHAR",
    "user": "COL",
    "delay": "TIME",
    "join": "FILE",
    "since": "DATE",
    "until": "DATE",
}


def with_flags(*settings: str) -> Callable[[Command], Command]:
    """Give a command a flag for each setting. Its parameter `flags` gets those that were given."""

    annotations = {setting: _annotation(setting) for setting in settings}
    return lambda command: expand_parameter(command, "flags", annotations, combine=dict)


def read_settings(
    config: str | None, flags: Flags, is_column: Callable[[Settings, str], bool] | None = None
) -> Settings:
    """The defaults, overridden by the config file and then by the flags.

    A column that a flag lists loses any role that one of the file's lists gave it. A value is
    not split at its commas if it `is_column`. The tables of --join add to the file's.
    """
    settings = Settings() if config is None else _read_config(config)
    settings = settings.updated({name: flags[name] for name in flags if not _is_list(name)})
    if "join" in flags:
        settings = settings.updated({"join": united(settings.join, flags["join"])})
    is_whole = partial(is_column, settings) if is_column else None
    flags = {
        name: split(flags[name], is_whole=None if name == "positive" else is_whole)
        for name in filter(_is_list, flags.keys() - {"join"})
    }
    lists = [name for name in ROLE_SETTINGS if _is_list(name)]
    flagged = {column for name in lists for column in flags.get(name, ())}
    rest = {name: [c for c in getattr(settings, name) if c not in flagged] for name in lists}
    return settings.updated({**rest, **flags})


def _read_config(config: str) -> Settings:
    with local_copy(locate(config)) as path:
        try:
            return Settings.from_toml(path)
        except OSError as error:
            raise DeepcrossError(
                f"cannot read {path}: {error.strerror}.\nGive --config a TOML file of settings."
            ) from None


def _panel(setting: str) -> str:
    if setting in ROWS:
        return "Partitions and dates"
    return "Column roles" if setting in (*ROLES, "negative_rate") else "Training"


def _is_list(setting: str) -> bool:
    return get_origin(_FIELDS[setting].type) is tuple


def _annotation(setting: str) -> Any:
    field = _FIELDS[setting]
    text = field.metadata["help"]
    value_type: Any
    metavar: str | None
    if _is_list(setting):
        value_type, metavar = list[str], "C,C"
    elif get_origin(field.type) is Literal:
        value_type, metavar = str, "KIND"
        text += f" One of {', '.join(get_args(field.type))}."
    elif field.type in (str, bool, float):
        value_type, metavar = field.type, "COL" if setting in ROLE_SETTINGS else None
    else:
        value_type, metavar = int, "N"
    if value_type is not bool and field.default not in ((), ""):
        text += f" Default: {field.default}."
    option = Option(
        f"--{setting.replace('_', '-')}",
        help=text,
        metavar=_METAVARS.get(setting, metavar),
        rich_help_panel=_panel(setting),
    )
    return Annotated[value_type | None, option]
