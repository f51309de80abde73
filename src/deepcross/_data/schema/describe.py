"""The roles of a log's columns, as the user is shown them."""

from collections.abc import Sequence

from deepcross._data.schema.roles import Column
from deepcross._text import table


def role_rows(columns: Sequence[Column]) -> list[tuple[str, str, str]]:
    """A header, and a row for each column."""
    rows = [
        (c.name, c.role, f"from {c.table}: {c.reason}" if c.table else c.reason) for c in columns
    ]
    return [("column", "role", "reason"), *rows]


def roles_table(columns: Sequence[Column]) -> str:
    return table(role_rows(columns))
