"""HTML for a notebook. Whatever comes from the user's data is escaped, and stays text."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from deepcross._data.schema.describe import role_rows
from deepcross._evaluation.tables import Table, validation_rows
from deepcross._model.model import Model
from deepcross._text import printable

# Jupyter would typeset whatever lies between two dollar signs, unless it has these classes.
_OPENING = '<div class="tex2jax_ignore mathjax_ignore">'
_CELL_STYLE = "text-align: left; white-space: pre-wrap"


class DisplayedDict(dict[str, Any]):
    """A dict that a notebook shows as tables. A copy or a pickle of it is a plain dict."""

    def __init__(self, items: Mapping[str, Any], tables: Iterable[Table]) -> None:
        super().__init__(items)
        self._html = _html(tables)

    def _repr_html_(self) -> str:
        return self._html

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def model_html(title: str, model: Model) -> str:
    """A fitted model's figures, and the roles of its columns."""
    tables = [
        Table(validation_rows(model.validations)),
        Table(role_rows(model.columns), has_header=True),
    ]
    return _html(tables, title=title)


def _html(tables: Iterable[Table], title: str = "") -> str:
    heading = f"<pre>{escape(title)}</pre>" if title else ""
    return f"{_OPENING}{heading}{''.join(map(_table, tables))}</div>"


def _table(table: Table) -> str:
    head, body = (table.rows[:1], table.rows[1:]) if table.has_header else ([], table.rows)
    return f"<table><thead>{_rows(head, 'th')}</thead><tbody>{_rows(body, 'td')}</tbody></table>"


def _rows(rows: Iterable[Sequence[str]], tag: str) -> str:
    def cell(text: str) -> str:
        return f'<{tag} style="{_CELL_STYLE}">{escape(printable(text))}</{tag}>'

    return "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
