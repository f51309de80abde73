"""Results on standard output."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from deepcross._text import printable, table

if TYPE_CHECKING:
    from deepcross._model.model import Validation


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: object) -> None:
    show(json.dumps(value, indent=2))


def validation_table(validations: Validation) -> str:
    from deepcross._evaluation.tables import validation_rows

    return table(validation_rows(validations))
