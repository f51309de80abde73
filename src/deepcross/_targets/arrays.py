"""Labels that come as an array `y` of any two classes, as scikit-learn passes them."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from deepcross._data import Label, open_log
from deepcross._errors import DeepcrossError
from deepcross._targets.label import LabelTarget
from deepcross._targets.number import MAX_MAGNITUDE, NumberTarget


def find_target(
    y: ArrayLike, *, taken_names: Sequence[str], positive: tuple[str, ...]
) -> LabelTarget:
    """The target of `y`, with a label by which the command line reads the same from a file."""
    classes = np.unique(_checked(y, "y", warn=True)).tolist()
    if len(classes) != 2:
        fault = "y has one class, and training needs two."
        if len(classes) > 2:
            fault = f"Only binary classification is supported, and y has {len(classes)} classes."
        raise DeepcrossError(
            f"{fault} Give a y with two, such as y = rating >= 4. If y counts each row's clicks, "
            "give --impressions."
        )
    if not all(isinstance(value, str | int | float) for value in classes):
        raise DeepcrossError(f"y must hold text, numbers or booleans, not {classes[0]!r}.")
    label = Label(_column_name(y, taken_names), positive)
    is_positive = _read_as_in_a_file(label, classes)
    if sum(is_positive) != 1 and not positive:  # As in scikit-learn, the greater is the positive.
        label = Label(label.name, (str(classes[1]),))
        is_positive = _read_as_in_a_file(label, classes)
    if sum(is_positive) != 1:
        raise DeepcrossError(
            f"positive={list(label.positive)} must match one of y's classes, {classes}, and "
            "not the other. Letter case and surrounding spaces do not count."
        )
    return LabelTarget(label, classes=tuple(classes if is_positive[1] else reversed(classes)))


def read_labels(target: LabelTarget, y: ArrayLike, *, rows: int, name: str) -> np.ndarray:
    """`y` as 0 and 1. Errors call it `name`."""
    values = _checked(y, name)
    if len(values) != rows:
        raise DeepcrossError(f"{name} has {len(values):,} labels for {rows:,} rows.")
    if others := set(np.unique(values).tolist()) - set(target.classes):
        raise DeepcrossError(f"{name} holds {min(others)!r}, which is not a class of y.")
    return np.asarray(values == target.classes[1], np.float32)


def counts_target(y: ArrayLike, *, taken_names: Sequence[str]) -> LabelTarget:
    """The target of a `y` that counts each total's clicks."""
    return LabelTarget(Label(_column_name(y, taken_names)), classes=(0, 1))


def read_click_counts(y: ArrayLike, *, rows: int, name: str) -> np.ndarray:
    try:
        clicks: np.ndarray = column_or_1d(y).astype(float)
    except (TypeError, ValueError):
        raise DeepcrossError(f"{name} must count each row's clicks, in one column.") from None
    if len(clicks) != rows:
        raise DeepcrossError(f"{name} has {len(clicks):,} counts for {rows:,} rows.")
    return clicks


def _checked(y: ArrayLike, name: str, *, warn: bool = False) -> np.ndarray:
    """A flat array of labels of one type, none of which is missing."""
    values: np.ndarray = column_or_1d(y, warn=warn)
    if values.dtype == object:
        values = np.frompyfunc(_plain_number, 1, 1)(values)
        try:
            missing = pa.array(values, from_pandas=True).null_count
        except pa.ArrowException:
            raise DeepcrossError(f"{name} mixes types. Give labels of one type.") from None
        if missing:
            raise DeepcrossError(f"{name} has missing labels. Drop those rows.")
        values = np.array(values.tolist())
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise DeepcrossError(f"{name} has missing labels (NaN). Drop those rows.")
    try:
        check_classification_targets(values)
    except ValueError as error:
        raise DeepcrossError(f"{name} must hold two classes. {error}") from None
    return values


def _plain_number(value: object) -> object:
    """A decimal, as a database's NUMERIC column gives, or a fraction, as an int or a float."""
    if not isinstance(value, Decimal | Fraction):
        return value
    return int(value) if float(value).is_integer() and value == int(value) else float(value)


def _read_as_in_a_file(label: Label, classes: list[object]) -> list[float]:
    """What the command line would make of these labels. Empty if it would refuse them."""
    [batch] = open_log(pa.table({"y": classes})).batches(["y"])
    try:
        return list(batch.labels(replace(label, name="y")))
    except DeepcrossError:
        return []


def _column_name(y: ArrayLike, taken_names: Sequence[str], default: str = "label") -> str:
    """The column that `deepcross evaluate` will look for."""
    if isinstance(name := getattr(y, "name", None), str) and name.strip():
        return name.strip()
    name = default
    while name in taken_names:
        name += "_"
    return name


def number_target(y: ArrayLike, *, taken_names: Sequence[str]) -> NumberTarget:
    if np.size(np.asarray(y)) == 1:
        raise DeepcrossError("y has 1 sample, which is too few to learn from.\nGive more rows.")
    return NumberTarget(_column_name(y, taken_names, default="target"))


def read_numbers(y: ArrayLike, *, rows: int, name: str) -> np.ndarray:
    """`y` as doubles. As scikit-learn asks, none may be missing."""
    try:
        values = column_or_1d(y, warn=True).astype(float)
    except (TypeError, ValueError) as error:
        raise DeepcrossError(f"{name} must hold one number for each row. {error}") from None
    if len(values) != rows:
        raise DeepcrossError(f"{name} has {len(values):,} values for {rows:,} rows.")
    if not (is_valid := np.abs(values) <= MAX_MAGNITUDE).all():
        raise DeepcrossError(
            f"{name} contains NaN, infinity or a value too large, in row {is_valid.argmin()} "
            "(counting from 0).\nDrop such rows, or keep the values in a column of X, and give its "
            "name: an empty cell there leaves its row out."
        )
    return np.asarray(values)
