"""From arguments to logs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from deepcross._data import Log, open_log
from deepcross._dialect import Dialect

if TYPE_CHECKING:
    from deepcross._model.model import Model


def open_for(model: Model, data: Sequence[str], dialect: Dialect) -> Log:
    """Open a log for a model to score. It may lack the label."""
    expected = [column.name for column in model.columns]
    return open_log(data, dialect, expected=expected, label=model.target.column)
