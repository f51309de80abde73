"""The arguments and options that commands share."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    list[str],
    Argument(metavar="DATA", help="CSV, JSON Lines, Parquet or libsvm files, folders or globs."),
]
SavedModel = Annotated[Path, Argument(metavar="MODEL", help="A folder that train wrote.")]
NewModel = Annotated[Path, Option("--out", metavar="MODEL", help="Folder to write the model to.")]
LabelColumn = Annotated[str, Option("--label", metavar="COL", help="The column of clicks.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Valid = Annotated[
    list[str] | None,
    Option("--valid", metavar="DATA", help="Rows to validate on. Default: hold some out."),
]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Settings in TOML. Flags override it.")
]


def split(values: Sequence[str]) -> list[str]:
    """The items of a list flag, which may be repeated. Double quotes protect a comma.

    >>> split(["ad, site", '"city, state",ad'])
    ['ad', 'site', 'city, state']
    """
    rows = csv.reader("\n".join(values).splitlines(), skipinitialspace=True)
    return list(dict.fromkeys(item.strip() for row in rows for item in row if item.strip()))
