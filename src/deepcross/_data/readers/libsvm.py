"""Reading libsvm (``label index:value ...``) and libffm (``label field:index:value ...``).

The label column is named ``c0``, or ``label`` if the caller expects that name. The others are:

- ``c1``, ``c2``...: the index at each position, if every libsvm line has one index to a field.
- ``x7``: the value of index 7, if it is ever other than 1; and ``features``, the other indexes.
- ``f3``: the indexes of libffm field 3; and ``f3_value``, their values' sum, if any is not 1.
"""

import functools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data import names
from deepcross._data.readers.reader import Chunk
from deepcross._data.readers.text import Block, TextFile
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR
from deepcross._errors import DeepcrossError

_VALUE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ITEM = rf"(?:(?P<field>\d+):)?(?P<index>\d+|qid):(?P<value>{_VALUE})"
_LINE = re.compile(rf"(?:{_VALUE}[ \t]+)?(?:(?:\d+:)?(?:\d+|qid):{_VALUE}(?:[ \t]+|$))+(?:#.*)?")


def is_libsvm(text: TextFile) -> bool:
    """Whether a file starts with libsvm or libffm lines. Times such as "10:05" do not count."""
    lines = (line.strip() for line in text.head[:100_000].splitlines())
    first = [line for line in lines if ":" in line and not line.startswith("#")][:9]
    fitting = [line for line in first if _LINE.fullmatch(line) and not re.search(r":0\d", line)]
    has_header = re.match(r"\s*[^-+\d#\s]", text.head)
    has_clocks = any(re.fullmatch(r"[-+\d.]+\s+\d\d?:0\d", line) for line in first)
    return not has_header and not has_clocks and 2 * len(fitting) > len(first)


@dataclass(frozen=True)
class _Items:
    """A parsed block. An item is one ``index:value`` or ``field:index:value``."""

    # One entry per row:
    lines: np.ndarray  # The line number.
    labels: pa.StringArray
    # One entry per item, in file order:
    rows: np.ndarray  # The row that holds the item.
    fields: pa.StringArray  # Empty text for libsvm.
    indexes: pa.StringArray
    values: np.ndarray

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """Each item's position within its row."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)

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


class LibsvmFile:
    """A libsvm or libffm file, read as the columns that the module's docstring describes."""

    def __init__(self, text: TextFile, expected: Sequence[str]) -> None:
        self.name = text.name
        self.is_empty = False
        self._text = text
        self._has_warned = False
        self._label = "label" if "label" in expected else "c0"

    @functools.cached_property
    def columns(self) -> list[str]:
        """The column names, found by scanning the whole file unless `align_columns` set them."""
        fields: set[str] = set()
        valued: set[str] = set()  # The libffm fields or libsvm indexes with a value other than 1.
        lengths: set[int] = set()  # The numbers of items in a row.
        lows = []  # For each block, the smallest index at each position.
        highs = []  # For each block, the largest index at each position.
        has_binary_features = False
        for items in map(self._parse, self._text.blocks()):
            is_ffm = np.asarray(pc.not_equal(items.fields, ""))
            fields.update(items.fields.filter(is_ffm).unique().to_pylist())
            keys = pc.if_else(is_ffm, items.fields, items.indexes)
            valued.update(keys.filter(items.values != 1).unique().to_pylist())
            if not valued.issuperset(items.indexes.unique().to_pylist()):
                has_binary_features = True
            names.check(list(fields | valued), self.name)
            lengths.update(np.bincount(items.rows, minlength=len(items.lines)).tolist())
            if len(lengths) == 1 and not valued and len(items.rows):
                digits = pc.replace_substring(items.indexes, "qid", "-1").cast(pa.float64())
                grid = np.asarray(digits).reshape(len(items.lines), -1)
                lows.append(grid.min(axis=0))
                highs.append(grid.max(axis=0))
        if fields:
            found = []
            for field in _sorted_numerically(fields):
                found.append(f"f{field}")
                if field in valued:
                    found.append(f"f{field}_value")
        elif (
            len(lengths) == 1
            and not valued
            and _are_disjoint(np.min(lows, axis=0), np.max(highs, axis=0))
        ):
            # Each position has its own range of indexes, so it is a one-hot encoded field.
            found = names.numbered(1 + min(lengths))[1:]
        else:
            found = [f"x{index}" for index in _sorted_numerically(valued)]
            if has_binary_features:
                found.append("features")
        logging.getLogger("deepcross").info(
            f"{self.name}: {'libffm' if fields else 'libsvm'}, with the label in {self._label}"
        )
        return [self._label, *found]

    @property
    def id_columns(self) -> list[str]:
        """The columns that hold indexes or query ids, which must not be read as quantities."""
        return [name for name in self.columns if re.fullmatch(r"[cf]\d+|xqid", name)]

    def align_columns(self, columns: list[str], label: str) -> None:
        """Use the columns of a model or of another file, if they are libsvm or libffm columns."""
        if all(re.fullmatch(r"label|features|xqid|[cxf]\d+(_value)?", name) for name in columns):
            self.columns = columns
            self._label = label

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for items in map(self._parse, self._text.blocks()):
            self._check(items)
            arrays = [self._column(items, name) for name in columns]
            locate = functools.partial(_locate, items.lines)
            yield Chunk(rows=len(items.lines), arrays=arrays, locate=locate)

    def _column(self, items: _Items, name: str) -> pa.Array:
        if name == self._label:
            return items.labels
        if name == "features":
            return items.index_lists(~self._has_column(items.indexes, r"x(\w+)"))
        if name.startswith("c"):
            return items.joined_indexes(items.positions == int(name[1:]) - 1)
        if name.startswith("x"):
            return items.value_sums(np.asarray(pc.equal(items.indexes, name[1:])))
        mask = np.asarray(pc.equal(items.fields, name[1:].removesuffix("_value")))
        return items.value_sums(mask) if name.endswith("_value") else items.joined_indexes(mask)

    def _has_column(self, keys: pa.StringArray, column_pattern: str) -> np.ndarray:
        """A mask of the indexes or fields that `column_pattern` captures from a column's name."""
        matches = (re.fullmatch(column_pattern, name) for name in self.columns)
        captured = pa.array([match[1] for match in matches if match], pa.string())
        return np.asarray(pc.is_in(keys, captured))

    def _check(self, items: _Items) -> None:
        """Check a block against the columns, which may have come from another file.

        A row with the wrong number of fields is an error. A value with no column gets a warning.
        """
        if "c1" in self.columns:
            lengths = np.bincount(items.rows, minlength=len(items.lines))
            if (is_ragged := lengths != len(self.columns) - 1).any():
                raise DeepcrossError(
                    f"{self.name}, line {items.lines[is_ragged.argmax()]}: expected one index for "
                    f"each of {len(self.columns) - 1} fields, and found {lengths[is_ragged][0]}.\n"
                    "Give every field an index, or write the file as libffm."
                )
        has_value_column = self._has_column(items.indexes, r"x(\w+)")
        has_value_column |= self._has_column(items.fields, r"f(\d+)_value")
        has_index_column = self._has_column(items.fields, r"f(\d+)")
        has_index_column |= "c1" in self.columns or "features" in self.columns
        is_read = has_value_column | (has_index_column & (items.values == 1))
        is_lost = ~is_read & (items.values != 0)
        if is_lost.any() and not self._has_warned:
            self._has_warned = True
            logging.getLogger("deepcross").warning(
                f"{self.name}, line {items.lines[items.rows[is_lost][0]]}: the training log had no "
                f"column for the value of index {items.indexes.filter(is_lost)[0]}. It is unused."
            )

    def _parse(self, block: Block) -> _Items:
        text = pa.array(self._text.decode(block).splitlines(), pa.string())
        text = pc.ascii_trim_whitespace(pc.replace_substring_regex(text, "#.*", ""))
        filled = np.flatnonzero(pc.not_equal(text, ""))
        lines = block.line + filled
        row_tokens = pc.ascii_split_whitespace(text.take(filled))
        tokens = row_tokens.flatten()
        starts = np.asarray(row_tokens.offsets)[:-1]
        # A row's first token is its label, unless the row has none and starts with an item.
        is_item = np.ones(len(tokens), bool)
        is_item[starts] = np.asarray(pc.match_substring(tokens.take(starts), ":"))
        rows = np.asarray(row_tokens.value_parent_indices())[is_item]
        found = pc.extract_regex(tokens.filter(is_item), f"^{_ITEM}$")
        if (bad := cells.first_true(found.is_null())) >= 0:
            item = tokens.filter(is_item)[bad]
            raise DeepcrossError(
                f"{self.name}, line {lines[rows[bad]]}: {cells.quote(item)} is "
                "not index:value or field:index:value.\nCorrect or delete it."
            )
        values = np.asarray(pc.utf8_ltrim(found.field("value"), "+").cast(pa.float64()))
        labels = pc.if_else(is_item[starts], "", tokens.take(starts))
        return _Items(
            lines=lines,
            labels=labels,
            rows=rows,
            fields=found.field("field"),
            indexes=found.field("index"),
            values=values,
        )


def _are_disjoint(lows: np.ndarray, highs: np.ndarray) -> bool:
    """Whether no two of these ranges overlap."""
    order = np.argsort(lows)
    return bool((lows[order][1:] > highs[order][:-1]).all())


def _sorted_numerically(numbers: set[str]) -> list[str]:
    return sorted(numbers, key=lambda digits: (len(digits), digits))


def _locate(lines: np.ndarray, row: int) -> str:
    return f"line {lines[row]}"
