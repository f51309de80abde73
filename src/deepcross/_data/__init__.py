"""Read files and data frames as batches of canonical values, and infer each column's role."""

from deepcross._data.batch import Batch
from deepcross._data.log import Log, open_log
from deepcross._data.schema.roles import (
    Column,
    column_named,
    column_with_role,
    find_roles,
    log_columns,
)
from deepcross._data.values.labels import Label

__all__ = [
    "Batch",
    "Column",
    "Label",
    "Log",
    "column_named",
    "column_with_role",
    "find_roles",
    "log_columns",
    "open_log",
]
