"""The roles of a log's columns, as the user is shown them."""

from collections.abc import Sequence
from typing import Any

from deepcross._data.schema.roles import Column
from deepcross._text import table


def role_rows(columns: Sequence[Column]) -> list[tuple[str, str, str]]:
    """A header, and a row for each column."""
    return [("column", "role", "reason"), *((c.name, c.role, c.reason) for c in columns)]


def roles_table(columns: Sequence[Column]) -> str:
    return table(role_rows(columns))


def roles_json(columns: Sequence[Column]) -> dict[str, Any]:
    return {"columns": [{"name": c.name, "role": str(c.role), "reason": c.reason} for c in columns]}
