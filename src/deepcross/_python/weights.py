"""`sample_weight`. It joins the rows as a column of weights, which the model then forgets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from deepcross._data import Column, names
from deepcross._data.limits import MAX_WEIGHT
from deepcross._data.readers.frames import Frame
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._pipeline.frames import as_frame
from deepcross._python.arguments import paths_in
from deepcross._settings import Role, Settings


@dataclass(frozen=True)
class WeightColumn:
    """The added column's name, and the columns that the rows have without it."""

    name: str
    others: Sequence[Column]

    @classmethod
    def beside(cls, X: Any, init_model: Model | None) -> Self:
        own = _frame(X, ()).columns
        others = init_model.columns if init_model else [Column(n, Role.ignored, "") for n in own]
        name = "sample_weight"
        while names.is_among(name, [*own, *(column.name for column in others)]):
            name = f"own_{name}"
        return cls(name, others)

    def named_in(self, settings: Settings) -> Settings:
        if settings.weight or settings.impressions:
            flag = "--weight" if settings.weight else "--impressions"
            raise DeepcrossError(
                f"the rows have weights from {flag} and from sample_weight.\nGive one."
            )
        return settings.updated({"weight": self.name})

    def add_to_both(
        self, X: Any, weights: ArrayLike | None, X_val: Any, weights_val: ArrayLike | None
    ) -> tuple[Frame, Frame | None]:
        """The training rows and any validation rows with their weights, which are 1 by default."""
        if X_val is None and weights_val is not None:
            raise DeepcrossError("sample_weight_val weighs X_val. Give both, or leave it out.")
        train = self._add_to(X, weights, "sample_weight")
        return train, None if X_val is None else self._add_to(
            X_val, weights_val, "sample_weight_val"
        )

    def _add_to(self, X: Any, weights: ArrayLike | None, keyword: str) -> Frame:
        frame = _frame(X, self.others)
        values = np.ones(len(frame)) if weights is None else _checked(weights, len(frame), keyword)
        return frame.with_column(self.name, values)

    def forget(self, model: Model) -> Model:
        """The model, which will not look for the column in new rows."""
        if model.settings.weight != self.name:  # An update that had nothing to learn.
            return model
        columns = [column for column in model.columns if column.name != self.name]
        return replace(model, columns=columns, settings=model.settings.updated({"weight": ""}))


def _frame(X: Any, columns: Sequence[Column]) -> Frame:
    if paths_in(X):
        raise DeepcrossError(
            "sample_weight is for rows in memory, and files hold their own weights.\n"
            "Name their column with --weight."
        )
    return as_frame(X, columns)


def _checked(weights: ArrayLike, rows: int, keyword: str) -> np.ndarray:
    try:
        values = np.asarray(weights).astype(np.float64)
    except (TypeError, ValueError):
        raise DeepcrossError(
            f"{keyword} must hold a number for each row.\nTo name a column instead, give --weight."
        ) from None
    if values.shape != (rows,):
        raise DeepcrossError(
            f"{keyword} has the shape {values.shape}, for {rows:,} rows.\nGive one weight to a row."
        )
    if not (is_valid := (values >= 0) & (values <= MAX_WEIGHT)).all():
        row = int(is_valid.argmin())
        raise DeepcrossError(
            f"{keyword}, row {row} (counting from 0): a weight must be a number from 0 to "
            f"{MAX_WEIGHT:g}, and this is {values[row]:g}."
        )
    if rows and not values.any():
        raise DeepcrossError(f"{keyword} is zero in every row.\nGive some rows a weight.")
    return values
