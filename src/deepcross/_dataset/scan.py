"""The one pass over a raw log: collect its values, and park its rows as keys."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._dataset.labelled import LabelledLog, Weighting
from deepcross._dataset.spool import Spool
from deepcross._errors import DeepcrossError
from deepcross._features.ranges import NumberBuilder
from deepcross._features.rows import KEYS, LABEL, TIME, WEIGHT
from deepcross._features.sources import Source
from deepcross._features.vocabulary import Vocabulary, VocabularyBuilder
from deepcross._progress import progress
from deepcross._settings import Role
from deepcross._threads import Threads

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class Classes:
    """The rows and the weight of the non-clicks and of the clicks."""

    rows: np.ndarray
    weights: np.ndarray

    def check(self, source: LabelledLog, least: int) -> None:
        place = source.log.name + (f', column "{source.label.name}"' if source.label else "")
        if not self.rows.all():
            raise DeepcrossError(
                f"{place}: {'every' if self.rows[1] else 'no'} row is a click, and training and "
                "validation both need both classes.\n"
                "Check the label column, and --positive if you gave it."
            )
        if self.rows.min() < least:
            raise DeepcrossError(
                f"{place}: one class has a single row, so none can be held out for validation.\n"
                "Give more rows."
            )
        if not self.weights.all():
            raise DeepcrossError(
                f"{place}: every row of one class has the weight 0.\nCheck the --weight column."
            )


@dataclass(frozen=True)
class Scanner:
    sources: Sequence[Source]
    weighting: Weighting
    time: Column | None
    threads: Threads

    def learn(
        self, log: LabelledLog, spool: Spool, max_values: int, known: Mapping[str, Vocabulary]
    ) -> tuple[dict[str, Vocabulary], Classes]:
        """Fill the spool, and give each source's vocabulary, which goes on from the `known` one."""
        builders = {s.name: _builder(s, max_values, known.get(s.name)) for s in self.sources}

        def read(batch: Batch, source: Source) -> pa.Array:
            keys = source.read(batch, builders[source.name].add)
            if not source.is_text:
                builders[source.name].add(keys)
            return keys

        classes = self.park(log, spool, read)
        if log.label and (absent := log.log.label_values(log.label).absent_positives()):
            logger.warning(f"{log.log.name}: no row has the --positive value {', '.join(absent)}")
        vocabularies = {name: builder.build() for name, builder in builders.items()}
        for source in self.sources:
            if builders[source.name].has_dropped and source.is_text:
                logger.info(
                    f'column "{source.column}": kept the {max_values:,} most frequent values '
                    "(max_values); the rest count as unknown"
                )
        return vocabularies, classes

    def park(
        self,
        log: LabelledLog,
        spool: Spool,
        read: Callable[[Batch, Source], pa.Array] = lambda batch, source: source.read(batch),
    ) -> Classes:
        """Spool each source as `read` gives it, with the labels, the weights and the times."""
        rows, sums, writing = np.zeros(2, int), np.zeros(2), None
        columns = [source.column for source in self.sources] + self.weighting.columns
        with progress("Reading") as advance, ExitStack() as stack:
            stack.callback(lambda: writing and writing.result())
            for batch, labels in log.batches([*columns, self.time.name] if self.time else columns):
                parked = {LABEL: labels}
                if (weights := self.weighting.of(batch, labels)) is not None:
                    parked[WEIGHT] = weights
                if self.time:
                    parked[TIME] = batch.instants(self.time.name, self.time.form)
                keys = self.threads.map(partial(read, batch), self.sources)
                parked |= {KEYS(s.name): k for s, k in zip(self.sources, keys, strict=True)}
                if writing:
                    writing.result()
                writing = self.threads.start(spool.append, pa.record_batch(parked))
                rows += np.bincount(labels.astype(int), minlength=2)
                sums += np.bincount(labels.astype(int), weights, 2)
                advance(len(batch))
        return Classes(rows, sums)


def _builder(source: Source, max_values: int, known: Vocabulary | None) -> VocabularyBuilder:
    known = known or Vocabulary.empty(pa.string() if source.is_text else pa.float64())
    return (NumberBuilder if source.role is Role.numeric else VocabularyBuilder)(known, max_values)
