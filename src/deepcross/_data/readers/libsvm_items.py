"""Parsing a block of libsvm or libffm lines into arrays."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data.readers.text import Block, TextFile
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR
from deepcross._errors import DeepcrossError

VALUE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ITEM = rf"(?:(?P<field>\d+):)?(?P<index>\d+|qid):(?P<value>{VALUE})"


@dataclass(frozen=True)
class Items:
    """A parsed block. An item is one ``index:value`` or ``field:index:value``."""

    # One entry per row:
    lines: np.ndarray  # The line number.
    labels: pa.StringArray
    weights: pa.StringArray  # From ``label:weight``. Null where there is none.
    query_ids: pa.StringArray  # From ``qid:7``. Null where there is none.
    # One entry per item, in file order:
    rows: np.ndarray  # The row that holds the item.
    fields: pa.StringArray  # Empty text for libsvm.
    indexes: pa.StringArray
    values: np.ndarray

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """Each item's position within its row."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)

    @functools.cached_property
    def is_indicator(self) -> np.ndarray:
        """A mask of the items whose value is 1, or was 1 until the row was scaled to length 1."""
        is_one = self.values == 1
        if is_one.all():
            return np.asarray(is_one)
        length = np.bincount(self.rows)[self.rows]
        first_values = self.values[np.arange(len(self.rows)) - self.positions]
        is_uniform = np.bincount(self.rows, weights=self.values != first_values)[self.rows] == 0
        # The row's L2 or L1 norm is 1, as nearly as values with few digits allow.
        has_unit_norm = np.isclose(self.values * np.sqrt(length), 1, atol=0.02)
        has_unit_norm |= np.isclose(self.values * length, 1, atol=0.02)
        return np.asarray(is_one | (is_uniform & has_unit_norm & (length > 1)))

    def index_lists(self, mask: np.ndarray) -> pa.ListArray:
        """For each row, the indexes of the items in `mask` whose value is not 0."""
        mask = mask & (self.values != 0)
        bounds = np.searchsorted(self.rows[mask], np.arange(len(self.lines) + 1))
        return pa.ListArray.from_arrays(bounds.astype(np.int32), self.indexes.filter(mask))

    def joined_indexes(self, mask: np.ndarray) -> pa.StringArray:
        """For each row, its list from `index_lists` as text such as "8|9"."""
        return pc.binary_join(self.index_lists(mask), LIST_SEPARATOR)

    def value_sums(self, mask: np.ndarray) -> pa.DoubleArray:
        """For each row, the sum of the values of the items in `mask`."""
        sums = np.bincount(self.rows[mask], weights=self.values[mask], minlength=len(self.lines))
        return pa.array(sums, pa.float64())


def parse_items(file: TextFile, block: Block, *, has_weights: bool) -> Items:
    """Parse a block. With `has_weights`, ``1:0.5`` at the start of a line is a label and weight."""
    text = pa.array(file.decode(block).splitlines(), pa.string())
    text = pc.ascii_trim_whitespace(pc.replace_substring_regex(text, "#.*", ""))
    filled = np.flatnonzero(pc.not_equal(text, ""))
    lines = block.line + filled
    row_tokens = pc.ascii_split_whitespace(text.take(filled))
    tokens = row_tokens.flatten()
    starts = np.asarray(row_tokens.offsets)[:-1]

    # A row's first token is its label, unless the row has none and starts with an item.
    labels = tokens.take(starts)
    weights = pa.nulls(len(lines), pa.string())
    if has_weights:
        pairs = pc.extract_regex(labels, f"^(?P<label>{VALUE}):(?P<weight>[^:]+)$")
        weighted_labels, weights = pairs.flatten()
        labels = pc.coalesce(weighted_labels, labels)
    is_item = np.ones(len(tokens), bool)
    is_item[starts] = np.asarray(pc.match_substring(labels, ":"))

    rows = np.asarray(row_tokens.value_parent_indices())[is_item]
    found = pc.extract_regex(tokens.filter(is_item), f"^{_ITEM}$")
    if (bad := cells.first_true(found.is_null())) >= 0:
        item = tokens.filter(is_item)[bad]
        raise DeepcrossError(
            f"{file.name}, line {lines[rows[bad]]}: {cells.quote(item)} is "
            "not index:value or field:index:value.\nCorrect or delete it."
        )

    is_query_id = np.asarray(pc.equal(found.field("index"), "qid"))
    query_items = np.full(len(lines), -1)
    query_items[rows[is_query_id]] = np.flatnonzero(is_query_id)
    query_ids = found.field("value").take(pa.array(query_items, mask=query_items < 0))
    if is_query_id.any():
        found, rows = found.filter(~is_query_id), rows[~is_query_id]
    return Items(
        lines=lines,
        labels=pc.if_else(is_item[starts], "", labels),
        weights=weights,
        query_ids=query_ids,
        rows=rows,
        fields=found.field("field"),
        indexes=found.field("index"),
        values=to_floats(found.field("value")),
    )


def to_floats(values: pa.StringArray) -> np.ndarray:
    return np.asarray(pc.utf8_ltrim(values, "+").cast(pa.float64()))
