"""Check and score the rows of a JSON request, each with any context that they share."""

from operator import itemgetter

import numpy as np

from deepcross._runtime import Input
from deepcross._serve import spelling
from deepcross._serve.body import Json, RequestError, absent
from deepcross._serve.columns import to_input
from deepcross._serve.context import shared_value
from deepcross._serve.served import Scores, ServedModel


class Rows:
    """A row's value overrides the context's. `keys` are those that any row has."""

    def __init__(self, rows: list[Json], context: Json) -> None:
        self._rows, self._context = rows, context
        self.keys: set[str] = set().union(*rows)
        are_alike = sum(map(len, rows)) == len(rows) * len(self.keys)
        self._in_every_row = self.keys if are_alike else set(rows[0]).intersection(*rows)

    def check_columns(self, model: ServedModel) -> list[str]:
        """Refuse columns that are nowhere. Return warnings of misspelt columns."""
        if not self._rows:
            return []
        columns = tuple(entry.column for entry in model.inputs)
        warnings = spelling.near_misses(self._rows, self.keys, columns)
        if self._context:
            # The context does not lack a column that every candidate has.
            context = self._context | dict.fromkeys(self._in_every_row.intersection(columns))
            warnings += spelling.near_misses([context], set(context), columns, place="the context")
        sent = self.keys.union(self._context)
        if lacking := [e.column for e in model.inputs if not e.table and e.column not in sent]:
            message = f"{absent('column', lacking)} Send null for a missing value."
            raise RequestError(" In ".join([message, *warnings]))
        return warnings

    def score(self, model: ServedModel) -> Scores:
        return model.score(lambda entry: self._read(model, entry), self.keys.union(self._context))

    def _read(self, model: ServedModel, entry: Input) -> np.ndarray:
        column, rows = entry.column, self._rows
        if column not in self._context:
            return self._own_values(entry)
        if column not in self.keys:
            value = shared_value(model.scorer, entry, self._context[column], copies=len(rows))
            return np.broadcast_to(value, (len(rows), *entry.row_shape))
        is_in_all = column in self._in_every_row
        lacking = [] if is_in_all else [i for i, row in enumerate(rows) if column not in row]
        # A bad value in the context is refused even if no row uses it.
        value = shared_value(model.scorer, entry, self._context[column], copies=len(lacking))
        tensor = self._own_values(entry)
        if lacking:
            # The rows' values may be a view of Arrow's read-only memory.
            tensor = np.require(tensor, requirements=["WRITEABLE"])
            tensor[lacking] = value
        return tensor

    def _own_values(self, entry: Input) -> np.ndarray:
        column = entry.column
        if column in self._in_every_row:
            return to_input(entry, list(map(itemgetter(column), self._rows)))
        return to_input(entry, [row.get(column) for row in self._rows])
