"""The estimator's `X` and `y` as a log, by scikit-learn's conventions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from deepcross._data import Column, Log, column_with_role, log_columns, names
from deepcross._data.readers.frames import Frame
from deepcross._data.selection import rows_in, window_of
from deepcross._data.window import Window
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._pipeline.sources import Schema, further_targets, refuse_positive
from deepcross._settings import Role, Settings
from deepcross._targets.arrays import (
    counts_target,
    find_target,
    number_target,
    read_click_counts,
    read_labels,
    read_numbers,
)
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.number import NumberTarget


@dataclass(frozen=True, kw_only=True)
class MemorySource(ABC):
    """A `Source` of rows in memory. It has no files, so none can be known already."""

    window: Window | None = None

    @property
    def digests(self) -> tuple[str, ...]:
        return ()

    def selected(self, settings: Settings, schema: Schema | None = None) -> Self:
        return replace(self, window=window_of(settings, schema.columns if schema else ()))

    def without(self, known_digests: Collection[str]) -> Self:
        return self

    def open(self, settings: Settings, schema: Schema | None = None) -> LabelledLog:
        return within(self.window, self._open_all(settings, schema))

    @abstractmethod
    def _open_all(self, settings: Settings, schema: Schema | None) -> LabelledLog:
        """The rows, whether or not they are in the window."""


@dataclass(frozen=True)
class FrameSource(MemorySource):
    """Rows whose labels come apart from them."""

    X: Any
    y: ArrayLike
    y_name: str = "y"  # For messages.
    dialect: Dialect = Dialect()  # noqa: RUF009  (it is frozen)
    is_number: bool = False  # Whether `y` is a target, and not a label. A schema overrides it.

    def _open_all(self, settings: Settings, schema: Schema | None) -> LabelledLog:
        X = _checked(self.X)
        if schema:
            log = open_frame(X, schema.columns)
        else:
            frame = Frame(X)
            log = Log(frame.name, [frame], ())
        others = (
            schema.others
            if schema
            else further_targets(settings, first=str(getattr(self.y, "name", "")))
        )
        if isinstance(schema.target, NumberTarget) if schema else self.is_number:
            refuse_positive(settings)
            values = read_numbers(self.y, rows=len(X), name=self.y_name)
            number = schema.target if schema else number_target(self.y, taken_names=log.columns)
            return LabelledLog(log, number, values, others=others)
        if settings.impressions and names.match([settings.impressions], log.columns):
            clicks = read_click_counts(self.y, rows=len(X), name=self.y_name)
            counted = schema.target if schema else counts_target(self.y, taken_names=log.columns)
            return LabelledLog(log, counted, clicks, others=others)
        if schema:
            target = cast(LabelTarget, schema.target)
        else:
            target = find_target(self.y, taken_names=log.columns, positive=settings.positive)
        labels = read_labels(target, self.y, rows=len(X), name=self.y_name)
        return LabelledLog(log, replace(target, may_be_empty=bool(others)), labels, others=others)


def within(window: Window | None, rows: LabelledLog) -> LabelledLog:
    """Those of a frame's rows that are in the window, if there is one."""
    if not window:
        return rows
    mask = rows_in(window, rows.log)
    labels = None if rows.labels is None else rows.labels[mask]
    return replace(rows, log=rows.log.only(mask), labels=labels)


def open_frame(X: Any, columns: Sequence[Column]) -> Log:
    """Rows with a model's columns."""
    frame = as_frame(X, columns)
    return Log(frame.name, [frame], input_names(columns))


def as_frame(X: Any, columns: Sequence[Column]) -> Frame:
    """Rows with any `columns`: matched by name if both sides have names, else by position."""
    X, wanted = _checked(X), input_names(columns)
    frame = Frame(X)
    if not columns:
        return frame
    have_names = not are_positions(frame.columns) and not are_positions(wanted)
    if isinstance(X, np.ndarray) or not (have_names or set(wanted) <= set(frame.columns)):
        if len(frame.columns) != len(wanted):
            kind = "DCNClassifier" if column_with_role(columns, Role.label) else "DCNRegressor"
            raise DeepcrossError(
                f"X has {len(frame.columns)} features, but {kind} is expecting "
                f"{len(wanted)} features as input."
            )
        frame.columns = wanted
    return frame


def input_names(columns: Sequence[Column]) -> list[str]:
    """The columns that `X` holds, which are all but the outputs and those of side tables."""
    return log_columns(
        [column for column in columns if column.role not in (Role.label, Role.target)]
    )


def are_positions(columns: Sequence[str]) -> bool:
    """Whether these are the numbers that NumPy's and pandas' columns get in place of names."""
    return list(columns) in (names.numbered(len(columns)), list(map(str, range(len(columns)))))


def _checked(X: Any) -> Any:
    """A table as it is, and anything else as a 2-D array."""
    if hasattr(X, "columns"):
        return X
    if isinstance(X, list | tuple):  # NumPy would give all the cells one type, and round long ids.
        X = np.array(X, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
