"""From `X`, `y` and their validation rows to the sources of a training job."""

from dataclasses import dataclass
from typing import Any

from deepcross._data import log_columns, open_log
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._pipeline.frames import FrameSource, MemorySource
from deepcross._pipeline.sources import FileSource, Schema, Source, column_targets
from deepcross._python.arguments import labels_apart_from_files, paths_in
from deepcross._settings import Settings
from deepcross._targets.labelled import LabelledLog


@dataclass(frozen=True)
class TableSource(MemorySource):
    """Rows that hold their labels in a column, as a file does."""

    X: Any
    label: str | None  # A schema makes it optional.
    dialect: Dialect
    is_number: bool = False

    def _open_all(self, settings: Settings, schema: Schema | None) -> LabelledLog:
        target, *others = column_targets(self.label, self.is_number, settings, schema)
        log = open_log(self.X, expected=log_columns(schema.columns) if schema else [target.column])
        return LabelledLog(log, target, others=tuple(others))


def training_source(
    X: Any, y: Any, dialect: Dialect, *, is_update: bool = False, is_number: bool = False
) -> Source:
    """An update needs no `y`, since its model knows the label's column."""
    if y is None and not is_update:
        if paths_in(X):
            raise labels_apart_from_files("y")
        raise DeepcrossError(
            "training requires y to be passed, but the target y is None.\n"  # As scikit-learn says.
            "Give the labels, or the name of their column."
        )
    return _source(X, y, dialect, y_name="y", is_number=is_number)


def validation_source(X_val: Any, y_val: Any, y: Any, dialect: Dialect) -> Source | None:
    """Validation rows need no `y_val` if they are files, or if `y` names a column."""
    if X_val is None and y_val is None:
        return None
    has_label_column = paths_in(X_val) or y is None or isinstance(y, str)
    if X_val is None or (y_val is None and not has_label_column):
        raise DeepcrossError("X_val and y_val go together. Give both, or neither.")
    return _source(X_val, y_val, dialect, y_name="y_val")


def _source(X: Any, y: Any, dialect: Dialect, *, y_name: str, is_number: bool = False) -> Source:
    paths = paths_in(X)
    if y is None or isinstance(y, str):
        return (
            FileSource(paths, dialect, y, is_number)
            if paths
            else TableSource(X, y, dialect, is_number)
        )
    if paths:
        raise labels_apart_from_files(y_name)
    return FrameSource(X, y, y_name, dialect, is_number)
