"""The roles of a log's columns, as the user is shown them."""

from collections.abc import Sequence

from deepcross._data.schema.roles import Column
from deepcross._text import table


def roles_table(columns: Sequence[Column]) -> str:
    return table([("column", "role", "reason"), *((c.name, c.role, c.reason) for c in columns)])
