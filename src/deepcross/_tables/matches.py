"""How many of a log's rows have a row in each side table."""

import logging
from collections.abc import Sequence

import numpy as np

from deepcross._data import Batch, Log
from deepcross._data.values.cells import quote
from deepcross._errors import DeepcrossError
from deepcross._features.keys import text_keys
from deepcross._tables.table import NO_MATCH, Table
from deepcross._world import World

LOW_SHARE = 0.9  # Of the rows, or after training, of the share that matched then.

logger = logging.getLogger("deepcross")


class Matches:
    """Counts the rows that match one table, and keeps the first key that does not."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._rows = self._matched = 0
        self._example = ""

    @property
    def share(self) -> float:
        return self._matched / max(self._rows, 1)

    @property
    def summary(self) -> str:
        spec = self.table.spec
        keys = " and ".join(
            f'"{key}"' if key == own else f'"{key}" = "{own}"' for key, own in spec.keys.items()
        )
        as_of = f', as of "{spec.time}"' if spec.time else ""
        percent = (
            f"{self._matched * 1000 // max(self._rows, 1) / 10:g}%"  # Never rounded up to 100.
        )
        return f"joined {spec.name} on {keys}{as_of}: {percent} of the rows match"

    def add(self, batch: Batch) -> None:
        unmatched = np.flatnonzero(self.table.rows_for(batch) == NO_MATCH)
        self._rows += len(batch)
        self._matched += len(batch) - len(unmatched)
        if len(unmatched) and not self._example:
            self._example = self._describe(batch.take(unmatched[:1]))

    def merge(self, world: World) -> None:
        """Add what the other workers have counted."""
        self._rows, self._matched = world.sum(self._rows), world.sum(self._matched)
        self._example = world.reduce(self._example, lambda first, later: first or later)

    def check(self) -> None:
        """Refuse a table that matches no row of a training log. Otherwise `report`."""
        if not self._matched:
            raise DeepcrossError(f"{self.summary}. {self._example}\n{self._remedy}")
        self.report()

    def report(self) -> None:
        if self.share < LOW_SHARE * self.table.spec.match_share:
            logger.warning(f"{self.summary}. {self._example} {self._remedy}")
        else:
            logger.info(self.summary)

    def _describe(self, row: Batch) -> str:
        spec = self.table.spec
        keys = [row.categories(key) for key in spec.keys]
        if any(key.null_count for key in keys):
            return "The first that does not has an empty key."
        shown = ", ".join(quote(key[0]) for key in keys)
        if spec.time and self.table.rows(list(map(text_keys, keys)), np.array([np.nan]))[0]:
            return f"The first that does not is older than every version of {shown}."
        own = ", ".join(quote(key[1]) for key in self.table.keys)
        return f"It lacks {shown}, and its keys are like {own}."

    @property
    def _remedy(self) -> str:
        if len(self.table.spec.keys) > 1:
            return (
                'If not all of those columns are keys, name the keys with "on" in the setting join.'
            )
        return "Check that the table is whole and up to date, and spells its keys as the log does."


def count_matches(log: Log, tables: Sequence[Table], *, labelled: bool) -> list[Matches]:
    """Count in one pass over the log's keys."""
    counts = list(map(Matches, tables))
    columns = dict.fromkeys(name for table in tables for name in table.spec.log_columns)
    for batch in log.unjoined.batches(list(columns), labelled=labelled) if tables else ():
        for count in counts:
            count.add(batch)
    for count in counts:
        count.merge(log.world)
    return counts
