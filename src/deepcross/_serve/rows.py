"""Check and score the rows of a JSON request, each with any context that they share."""

import numpy as np

from deepcross._runtime import Input
from deepcross._serve import spelling
from deepcross._serve.body import Json, RequestError, absent
from deepcross._serve.columns import to_input
from deepcross._serve.context import shared_value
from deepcross._serve.served import Scores, ServedModel


def check_columns(model: ServedModel, rows: list[Json], context: Json) -> list[str]:
    """Refuse columns that are nowhere. Return warnings of misspelt columns."""
    if not rows:
        return []
    columns = tuple(entry.column for entry in model.inputs)
    warnings = spelling.near_misses(rows, columns)
    if context:
        # The context does not lack a column that every candidate has.
        in_every_row = dict.fromkeys(key for key in columns if all(key in row for row in rows))
        warnings += spelling.near_misses([context | in_every_row], columns, place="the context")
    keys = set(context).union(*rows)
    if lacking := [e.column for e in model.inputs if not e.table and e.column not in keys]:
        message = f"{absent('column', lacking)} Send null for a missing value."
        raise RequestError(" In ".join([message, *warnings]))
    return warnings


def score(model: ServedModel, rows: list[Json], context: Json) -> Scores:
    """A row's value overrides the context's."""
    scorer, row_keys = model.scorer, set().union(*rows)

    def read(entry: Input) -> np.ndarray:
        column = entry.column
        if column not in context:
            return _from_rows(entry, rows)
        if column not in row_keys:
            value = shared_value(scorer, entry, context[column], copies=len(rows))
            return np.broadcast_to(value, (len(rows), *entry.row_shape))
        lacks_value = np.array([column not in row for row in rows], bool)
        value = shared_value(scorer, entry, context[column], copies=int(lacks_value.sum()))
        # The rows' values may be a view of Arrow's read-only memory.
        tensor = np.require(_from_rows(entry, rows), requirements=["WRITEABLE"])
        tensor[lacks_value] = value
        return tensor

    return model.score(read, sent=row_keys.union(context))


def _from_rows(entry: Input, rows: list[Json]) -> np.ndarray:
    return to_input(entry, [row.get(entry.column) for row in rows])
