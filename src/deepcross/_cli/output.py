"""Results as text. It is plain, so that nothing in a user's data can be taken for markup."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

if TYPE_CHECKING:
    from deepcross._data import Column
    from deepcross._metrics import Metrics

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: object) -> None:
    show(json.dumps(value, indent=2))


def printable(text: str) -> str:
    r"""The text with its control characters spelled out, since a terminal would obey them.

    >>> print(printable("ad\x1b[2J"))
    ad\x1b[2J
    """
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Cells in aligned columns.

    >>> print(table([("rows", "12"), ("log loss", "0.4")]))
    rows      12
    log loss  0.4
    """
    cells = [[printable(cell).replace("\n", r"\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)


def roles_table(columns: Sequence[Column]) -> str:
    return table([("column", "role", "reason"), *((c.name, c.role, c.reason) for c in columns)])


def validation_table(figures: Metrics) -> str:
    """Calibration is left out: it is near 1 by construction on the rows that fitted it."""
    return table([(f"validation {name}", value) for name, value in figure_rows(figures)])


def figure_rows(figures: Metrics) -> list[tuple[str, str]]:
    return [
        ("rows", f"{figures.rows:,}"),
        ("AUC", figure(figures.auc, figures)),
        ("log loss", figure(figures.log_loss, figures)),
        ("normalised entropy", figure(figures.normalized_entropy, figures)),
    ]


def figure(value: float | None, figures: Metrics, unit: str = "") -> str:
    if value is not None:
        return f"{value:.4f}{unit}"
    return f"undefined: {'no' if figures.calibration is None else 'every'} row is a click"
