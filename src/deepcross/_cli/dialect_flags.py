"""The flags that say how text files are written. Each is a field of `Dialect`."""

from typing import Annotated, Any

from typer import Option

from deepcross._cli.parameters import Command, expand_parameter
from deepcross._dialect import Dialect


def _option(names: str, text: str, metavar: str | None = None) -> Any:
    return Option(names, metavar=metavar, help=text, rich_help_panel="Text files")


_FOUND = "Default: found from the first lines."
_FLAGS = {
    "delimiter": Annotated[
        str | None, _option("--delimiter", f"Such as ';' or tab. {_FOUND}", "CHAR")
    ],
    "header": Annotated[
        bool | None,
        _option("--header/--no-header", f"Whether the first line names the columns. {_FOUND}"),
    ],
    "encoding": Annotated[
        str | None, _option("--encoding", "Such as cp1252. Default: UTF-8.", "NAME")
    ],
    "quoting": Annotated[
        str | None,
        _option(
            "--quoting",
            'A quote in a quoted cell is double ("") or has a backslash (\\"). With none, quotes '
            "are plain text. Default: double, with an error where it looks wrong.",
            "KIND",
        ),
    ],
}


def with_dialect_flags(command: Command) -> Command:
    """Give a command these flags. Its parameter `dialect` gets their values."""
    return expand_parameter(command, "dialect", _FLAGS, lambda given: Dialect(**given))
