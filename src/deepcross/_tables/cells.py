"""The cells of a side table in one form for each role, whatever format they came in.

A model keeps them so, and a log's own cells are brought to that form to take their place.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data import Batch
from deepcross._data.values.categories import LIST_SEPARATOR, join_lists
from deepcross._data.values.times import iso_texts
from deepcross._data.values.vectors import to_vectors
from deepcross._data.values.words import WORD_BREAKS, any_of
from deepcross._settings import Role
from deepcross._tables.table import TableColumn


def read_cells(batch: Batch, name: str, column: TableColumn) -> pa.Array:
    """The batch's column `name` as doubles, vectors or text, with null for missing."""
    if column.role is Role.numeric:
        return pa.array(batch.numbers_or_missing(name), from_pandas=True)
    if column.role is Role.vector:
        vectors = batch.convert(name, partial(to_vectors, length=int(column.form)))
        is_missing = pa.array(np.isnan(vectors[:, 0]))
        return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1], mask=is_missing)
    # Respelling depends on the column's vocabulary, so it is left to the feature.
    if column.role is Role.time:
        text = pa.array(iso_texts(batch.times(name, column.form)), pa.string())
    elif column.role is Role.multi:
        separator = column.form or LIST_SEPARATOR
        text = join_lists(batch.lists(name, separator=separator, respellings={}), separator)
    else:
        text = batch.categories(name, respellings={})
    return pc.if_else(pc.match_substring_regex(text, f"^{blank_pattern(column)}$"), None, text)


def blank_pattern(column: TableColumn) -> str:
    """A regular expression for the texts that hold no value, which the ONNX graph uses too."""
    if column.role is Role.text:
        return rf"(?:{any_of(WORD_BREAKS)}*| *\\N *)"
    separator = (column.form or LIST_SEPARATOR) if column.role is Role.multi else ""
    blanks = any_of(f" {separator}") + "*"
    return rf"{blanks}(?:\\N)?{blanks}"
