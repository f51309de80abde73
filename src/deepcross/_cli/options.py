"""The arguments and options that commands share."""

import csv
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Argument, Option

# A place that may be a URI is taken as text, since `Path` would drop one of its slashes.
Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="CSV, JSON Lines, Parquet or libsvm files, folders, globs or Delta tables, "
        "by path or by a URI such as s3://logs/clicks.",
    ),
]
SavedModel = Annotated[str, Argument(metavar="MODEL", help="A folder that train wrote.")]
NewModel = Annotated[str, Option("--out", metavar="MODEL", help="Folder to write the model to.")]
Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="COL", help="The column of clicks. Repeat it for other outcomes."),
]
Targets = Annotated[
    list[str] | None,
    Option("--target", metavar="COL", help="A column of numbers to predict. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Valid = Annotated[
    list[str] | None,
    Option("--valid", metavar="DATA", help="Rows to validate on. Default: hold some out."),
]
Events = Annotated[
    list[str] | None,
    Option(
        "--events", metavar="DATA", help="Labelled rows since training, for the model's history."
    ),
]
FresherTables = Annotated[
    list[str] | None,
    Option("--join", metavar="FILE", help="A fresher copy of one of the model's side tables."),
]
Config = Annotated[
    str | None, Option("--config", metavar="FILE", help="Settings in TOML. Flags override it.")
]


def split(values: Sequence[str], is_whole: Callable[[str], bool] | None = None) -> list[str]:
    """The items of a list flag, which may be repeated. Double quotes protect a comma.

    A value that `is_whole`, such as the name of a column, is one item whatever it holds.

    >>> split(["ad, site", '"city, state",ad'])
    ['ad', 'site', 'city, state']
    >>> split(["cost, USD"], is_whole=lambda value: value == "cost, USD")
    ['cost, USD']
    """
    items = []
    for value in values:
        rows = csv.reader(value.splitlines(), skipinitialspace=True)
        pieces = [piece.strip() for row in rows for piece in row if piece.strip()]
        is_cut = pieces != [value.strip()]
        items += [value.strip()] if is_cut and is_whole and is_whole(value) else pieces
    return list(dict.fromkeys(items))
