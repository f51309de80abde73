"""Plain text for a terminal. Nothing in a user's data can be taken for markup or a command."""

import re
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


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
