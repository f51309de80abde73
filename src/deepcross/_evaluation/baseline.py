"""The scores that a model is compared with: another model's, or those that production logged."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Log, names
from deepcross._data.values.cells import BadCell, quote
from deepcross._dataset.events import Events
from deepcross._errors import DeepcrossError
from deepcross._evaluation.kinds import LABEL, kind_of
from deepcross._evaluation.scores import Scores, note_missing_position, scores_of
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._tables.joined import join
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.target import Target
from deepcross._targets.targets import Targets

Values = Mapping[str, np.ndarray]  # A batch's true values, by output.

logger = logging.getLogger("deepcross")


class Baseline(Protocol):
    """It calls each output as the model under test does."""

    @property
    def outputs(self) -> Collection[str]:
        """Those that it has scores for."""

    def columns(self, log: Log) -> list[str]:
        """The raw columns that it reads."""

    def scores(self, batch: Batch, values: Values, counts: np.ndarray | None) -> dict[str, Scores]:
        """Those of the next batch, by output. The halves of totals have `counts`."""

    @property
    def learnt_from(self) -> str | None:
        """What it was trained on among the rows so far, in words, if anything."""


class OtherModel:
    def __init__(
        self,
        model: Model,
        measured: Targets,
        source: LabelledLog,
        *,
        files: Mapping[str, str],
        events: Events | None,
        will_rank: bool,
    ) -> None:
        """`measured` are the outputs of the model under test that the rows have."""
        self._model = model
        self._will_rank = will_rank
        self._own_names = _shared_outputs(measured, model.targets)
        self._learnt = LearntRows(model, files)
        self._threads = model.threads()
        note_missing_position("the --against model", model, source.log)

        # Its history counts its own first output, and it knows its training rows by that.
        first = model.target
        self._first = next((n for n, own in self._own_names.items() if own == first.column), None)
        self._reads_first = not self._first and names.is_among(first.column, source.log.columns)
        if not self._first and not self._reads_first:
            logger.warning(
                f'{source.log.name} has no column "{first.column}", so rows that the --against '
                "model was trained on may go unnoticed"
            )
        if events is not None and self._first != measured[0].column:
            events = [LabelledLog(file.log, first) for file in events]
        self._measures = model.replayed(source, events)

    @property
    def outputs(self) -> Collection[str]:
        return self._own_names.keys()

    def columns(self, log: Log) -> list[str]:
        first = [self._model.target.column] if self._reads_first else []
        return [*self._model.labelled_columns(log), *first]

    def scores(self, batch: Batch, values: Values, counts: np.ndarray | None) -> dict[str, Scores]:
        labels = self._model.target.clicks(self._first_values(batch, values))
        batch = join(batch, self._model.tables, self._model.encoder.columns)
        encoded = self._model.encode(batch, labels, self._threads, self._measures)
        self._learnt.add(encoded, counts)
        scores = scores_of(self._model, encoded, will_rank=self._will_rank)
        return {name: scores[own] for name, own in self._own_names.items()}

    @property
    def learnt_from(self) -> str | None:
        return self._learnt.found

    def _first_values(self, batch: Batch, values: Values) -> np.ndarray:
        if self._first:
            return values[self._first]
        return self._model.target.read(batch) if self._reads_first else np.full(len(batch), np.nan)


def _shared_outputs(ours: Targets, theirs: Targets) -> dict[str, str]:
    """Their name for each output that both have, by our name for it."""
    if ours.is_one_label and theirs.is_one_label and not ours[0].may_be_empty:
        return {ours[0].column: theirs[0].column}  # Two models of one label need no names.
    kinds = {target.column: kind_of(target) for target in theirs}
    matched = names.match(ours.columns, theirs.columns)
    shared = {
        target.column: matched[target.column]
        for target in ours
        if target.column in matched and kinds[matched[target.column]] is kind_of(target)
    }
    if not shared:
        raise DeepcrossError(
            f"the models have no output to compare: these rows measure {_listed(ours)}, and the "
            f"--against model has {_listed(theirs)}.\n"
            "Give --against a model that was trained on one of the same columns."
        )
    if only_ours := [target for target in ours if target.column not in shared]:
        logger.warning(f"not compared, since the --against model lacks it: {_listed(only_ours)}")
    if only_theirs := [target for target in theirs if target.column not in shared.values()]:
        logger.warning(
            f"not compared, since the model or the rows lack it: {_listed(only_theirs)} of the "
            "--against model"
        )
    return shared


def _listed(targets: Iterable[Target]) -> str:
    return ", ".join(
        f'the {"label" if kind_of(target) is LABEL else "target"} "{target.column}"'
        for target in targets
    )


class LoggedScores:
    """A column of scores for one output. A row with no true value needs none."""

    learnt_from = None  # A score is logged before its row's click is known.

    def __init__(self, column: str, target: Target) -> None:
        self._column = column
        self._target = target

    @property
    def outputs(self) -> Collection[str]:
        return [self._target.column]

    def columns(self, log: Log) -> list[str]:
        return [self._column]

    def scores(self, batch: Batch, values: Values, counts: np.ndarray | None) -> dict[str, Scores]:
        scores, is_label = batch.numbers(self._column), kind_of(self._target) is LABEL
        is_valid = (scores > 0) & (scores < 1) if is_label else np.isfinite(scores)
        is_valid |= np.isnan(values[self._target.column])

        def checked(cells: pa.Array) -> np.ndarray:
            if is_valid.all():
                return scores
            row = int(is_valid.argmin())
            raise BadCell(row, _problem(scores[row], cells[row], is_label=is_label))

        scores = batch.convert(self._column, checked)
        return {self._target.column: Scores(as_shown=scores, for_ranking=scores)}


def _problem(score: float, cell: pa.Scalar, *, is_label: bool) -> str:
    if np.isnan(score):
        return "the logged score is missing.\nLeave out the rows that production did not score."
    if not is_label:
        return (
            f"{quote(cell)} is not a finite number.\n"
            "Give --against-column predictions in the target's own units."
        )
    if score in (0, 1):
        # One such row that is wrong can cost the baseline enough to let any model pass.
        return (
            f"a logged score of exactly {score:.0f} has no bounded log loss.\n"
            "Leave out the rows that production did not score, and log scores unrounded."
        )
    return (
        f"{quote(cell)} is not a probability.\n"
        "Give --against-column scores between 0 and 1, not logits or percentages."
    )
