"""The history of rows that are to be scored, from the events since training."""

import logging
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from deepcross._data import Batch
from deepcross._dataset.replay import replay, with_cutoffs
from deepcross._dataset.spool import Spool
from deepcross._features.history.feature import duration_text
from deepcross._features.history.history import History, lags_of
from deepcross._features.history.repeats import Reading, RepeatFilter
from deepcross._features.layout import BLOCK_ROWS
from deepcross._files import scratch_folder
from deepcross._targets.labelled import LabelledLog
from deepcross._threads import Threads

NOTABLE_SHARE = 0.05  # Of the rows, for a lack of history to get a warning.

logger = logging.getLogger("deepcross")

Events = Sequence[LabelledLog]  # One for each file.


class ScoringMeasures:
    """The measures of the rows in `batches`. They wait in scratch files until all are taken."""

    def __init__(
        self,
        history: History,
        events: Events,
        batches: Iterable[Batch],
        *,
        group: str,
        threads: Threads,
    ) -> None:
        self._history = history = history.for_scoring()
        self._taken = self._without_history = self._stale = 0
        with ExitStack() as stack:
            spool = Spool(stack.enter_context(scratch_folder("")) / "events", BLOCK_ROWS)
            for block in _new_events(history, events):
                spool.append(block)
            read = (history.spec.read_rows(batch, group) for batch in batches)
            rows = (with_cutoffs(block, history.cutoffs(block)) for block in read)
            self._measures, _ = replay(history, spool, rows, threads)
            self._remove_scratch = weakref.finalize(self, stack.pop_all().close)

    def take(self, rows: int) -> np.ndarray:
        """The measures of the next rows. After the last, it warns if the events fell short."""
        measures = self._measures.take(rows)
        lags = lags_of(measures)
        self._taken += rows
        self._without_history += int(np.count_nonzero(np.isnan(lags)))
        self._stale += int(np.count_nonzero(lags > self._history.stopped_lag))
        if self._taken == self._measures.rows:
            self._remove_scratch()
            self._warn_of_gaps()
        return measures

    def _warn_of_gaps(self) -> None:
        remedy = "Give events from the end of the training log up to the rows' own times."
        if self._without_history > NOTABLE_SHARE * self._taken:
            logger.warning(
                f"{self._without_history:,} of {self._taken:,} rows were scored without history: "
                f"they have no time, or follow no recent event since training. {remedy}"
            )
        if self._stale > NOTABLE_SHARE * self._taken:
            logger.warning(
                f"{self._stale:,} of {self._taken:,} rows were scored with stale history, whose "
                f"last event is over {duration_text(self._history.stopped_lag)} behind. {remedy}"
            )


def _new_events(history: History, files: Events) -> Iterator[pa.RecordBatch]:
    repeats = RepeatFilter()
    repeated = trained_on = 0
    for file in files:
        reading = Reading()
        for batch, labels, counts, outputs in file.batches(history.spec.columns):
            read = history.spec.read_events(batch, labels, counts)
            if outputs is not None:  # A row whose first output is empty is no event.
                read = read.filter(~np.isnan(outputs[:, 0]))
            unrepeated = repeats.new_events(reading, read)
            new = unrepeated.filter(history.is_new(unrepeated))
            repeated += len(read) - len(unrepeated)
            trained_on += len(unrepeated) - len(new)
            yield new
    if repeated:
        logger.warning(f"skipping {repeated:,} events in files that repeat another file")
    if trained_on:
        logger.info(f"skipping {trained_on:,} events that are no later than the training log")
