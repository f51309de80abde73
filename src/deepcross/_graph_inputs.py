"""Convert an Arrow column to an input of the ONNX graph, by the rules for a file's cells."""

import numpy as np
import pyarrow as pa

from deepcross._data.values.categories import join_lists, to_categories, to_lists
from deepcross._data.values.cells import BadCell
from deepcross._data.values.numbers import to_numbers
from deepcross._data.values.times import iso_texts, to_times
from deepcross._data.values.vectors import to_vectors
from deepcross._data.values.words import to_words
from deepcross._runtime import Input


def to_tensor(entry: Input, column: pa.Array) -> np.ndarray:
    """Convert one column, or raise `BadCell` for one of its bad values."""
    if entry.role == "numeric":
        return to_numbers(column)
    if entry.role == "vector":
        return to_vectors(column, length=entry.row_shape[0])
    if entry.role == "time":
        # Guessing another form would make a row's score depend on the other rows of its batch.
        return iso_texts(to_times(column, entry.form, is_strict=True))
    # Respelling depends on the column's vocabulary, which only the graph has.
    if entry.role == "multi":
        lists = to_lists(column, separator=entry.separator, respellings={})
        text = join_lists(lists, entry.separator)
    elif entry.role == "text":
        # The graph finds the same words in the raw text, but at a greater and less even cost.
        text = join_lists(to_words(column), " ")
    else:
        text = to_categories(column, respellings={})
    return np.asarray(text.fill_null("").to_numpy(zero_copy_only=False))


def cause_of(error: BadCell) -> str:
    """Its first line. The second suggests flags, which only the command line has."""
    return str(error).partition("\n")[0]
