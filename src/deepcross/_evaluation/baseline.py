"""The scores that a model is compared with: another model's, or those that production logged."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Log
from deepcross._data.values.cells import BadCell, quote
from deepcross._dataset.events import ScoringMeasures
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._tables.joined import join


class Baseline(Protocol):
    def columns(self, log: Log) -> list[str]:
        """The raw columns that it reads."""

    def scores(self, batch: Batch, labels: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        """The probabilities of the next batch. The halves of totals have `counts`."""

    @property
    def learnt_from(self) -> str | None:
        """What it was trained on among the rows so far, in words, if anything."""


class OtherModel:
    def __init__(
        self, model: Model, files: Mapping[str, str], measures: ScoringMeasures | None
    ) -> None:
        self._model = model
        self._measures = measures
        self._learnt = LearntRows(model, files)
        self._threads = model.threads()

    def columns(self, log: Log) -> list[str]:
        return self._model.labelled_columns(log)

    def scores(self, batch: Batch, labels: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        batch = join(batch, self._model.tables, self._model.encoder.columns)
        encoded = self._model.encode(batch, labels, self._threads, self._measures)
        self._learnt.add(encoded, counts)
        return self._model.predict(encoded)[:, 0]

    @property
    def learnt_from(self) -> str | None:
        return self._learnt.found


class LoggedScores:
    learnt_from = None  # A score is logged before its row's click is known.

    def __init__(self, column: str) -> None:
        self._column = column

    def columns(self, log: Log) -> list[str]:
        return [self._column]

    def scores(self, batch: Batch, labels: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        scores = batch.numbers(self._column)
        return batch.convert(self._column, lambda cells: _checked(scores, cells))


def _checked(scores: np.ndarray, cells: pa.Array) -> np.ndarray:
    is_valid = (scores > 0) & (scores < 1)
    if is_valid.all():
        return scores
    row = int(is_valid.argmin())
    if np.isnan(scores[row]):
        problem = "the logged score is missing.\nLeave out the rows that production did not score."
    elif scores[row] in (0, 1):
        # One such row that is wrong can cost the baseline enough to let any model pass.
        problem = (
            f"a logged score of exactly {scores[row]:.0f} has no bounded log loss.\n"
            "Leave out the rows that production did not score, and log scores unrounded."
        )
    else:
        problem = (
            f"{quote(cells[row])} is not a probability.\n"
            "Give --against-column scores between 0 and 1, not logits or percentages."
        )
    raise BadCell(row, problem)
