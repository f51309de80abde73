"""Which rows to validate on. Each way is asked about the log's batches in turn."""

import logging
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from deepcross._dataset.dataset import BLOCK_ROWS
from deepcross._dataset.spool import Spool
from deepcross._errors import DeepcrossError
from deepcross._features.rows import TIME, labels_of

ODD_CHANGE = 1.5  # In the odds of a click, from the earlier rows to the latest.
_NUDGE = 1e-7  # Days: a hundredth of a second.


class RandomRows:
    """The same share of each class, wherever the batches' edges fall."""

    def __init__(self, sizes: np.ndarray, share: float, rng: np.random.Generator) -> None:
        wanted = [min(math.ceil(share * size), size - 1) for size in sizes]
        self._ranks = [rng.choice(*pair, replace=False) for pair in zip(sizes, wanted, strict=True)]

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        """The positions of the held-out rows in the next batch."""
        chosen, labels = [], labels_of(batch)
        for label, ranks in enumerate(self._ranks):
            rows = np.flatnonzero(labels == label)
            chosen.append(rows[ranks[ranks < len(rows)]])
            self._ranks[label] = ranks[ranks >= len(rows)] - len(rows)
        return np.concatenate(chosen)


class LatestRows:
    """The latest share of the rows. Among rows of one time, chance decides."""

    def __init__(self, rows: Spool, share: float, rng: np.random.Generator) -> None:
        wanted = min(math.ceil(share * rows.rows), rows.rows - 1)
        latest, self._places = np.empty(0), np.empty(0, np.int64)
        self._classes = np.zeros(2, int)
        for start, times in _times(rows):
            latest = np.append(latest, times + _NUDGE * rng.random(len(times)))
            self._places = np.append(self._places, start + np.arange(len(times)))
            kept = np.sort(np.argsort(latest, kind="stable")[-wanted:])
            latest, self._places = latest[kept], self._places[kept]

    def choose(self, batch: pa.RecordBatch) -> np.ndarray:
        chosen, later = np.split(self._places, [np.searchsorted(self._places, len(batch))])
        self._places = later - len(batch)
        self._classes += np.bincount(labels_of(batch)[chosen].astype(int), minlength=2)
        return chosen

    def check(self, sizes: np.ndarray) -> None:
        """These rows set the level of every score, so hold them to the classes of the whole log."""
        late, early = self._classes, sizes - self._classes
        rates = [f"{part[1] / part.sum():.2%}" for part in (late, early)]
        fact = "the latest {:,} rows have a click rate of {}, and the earlier ones {}".format(
            late.sum(), *rates
        )
        if not (late.all() and early.all()):
            raise DeepcrossError(
                f"{fact}, but each part needs both classes.\n"
                "Leave out rows whose clicks have yet to arrive, or raise valid_fraction."
            )
        change = abs(math.log(late[1] / late[0] * early[0] / early[1]))
        if change > max(math.log(ODD_CHANGE), 3 * math.sqrt((1 / late + 1 / early).sum())):
            logging.getLogger("deepcross").warning(
                f"{fact}. Scores will follow the latest. If their clicks have yet to arrive, leave "
                "them out."
            )


def _times(rows: Spool) -> Iterator[tuple[int, np.ndarray]]:
    start = 0
    for batch in rows.batches(BLOCK_ROWS):
        yield start, batch[TIME].to_numpy()
        start += len(batch)
