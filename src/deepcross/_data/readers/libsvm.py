"""Reading libsvm (``label index:value ...``) and libffm (``label field:index:value ...``).

The label's column is ``c0``, or ``label`` for whoever asks for that. The others are:

- ``c1``, ``c2``...: the index at each place, if every libsvm line has one index to a field.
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
from deepcross._data.readers.part import Chunk
from deepcross._data.readers.text import Block, TextFile
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR
from deepcross._errors import DeepcrossError

_VALUE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ITEM = rf"(?:(?P<field>\d+):)?(?P<index>\d+|qid):(?P<value>{_VALUE})"
_LINE = re.compile(rf"(?:{_VALUE}[ \t]+)?(?:(?:\d+:)?(?:\d+|qid):{_VALUE}(?:[ \t]+|$))+(?:#.*)?")


def is_libsvm(text: TextFile) -> bool:
    """Whether a file starts with such lines. A table's row of clock times is not one."""
    lines = (line.strip() for line in text.head[:100_000].splitlines())
    first = [line for line in lines if ":" in line and not line.startswith("#")][:9]
    fitting = [line for line in first if _LINE.fullmatch(line) and not re.search(r":0\d", line)]
    has_header = re.match(r"\s*[^-+\d#\s]", text.head)
    has_clocks = any(re.fullmatch(r"[-+\d.]+\s+\d\d?:0\d", line) for line in first)
    return not has_header and not has_clocks and 2 * len(fitting) > len(first)


@dataclass(frozen=True)
class _Items:
    """A block's rows, and its items end to end."""

    lines: np.ndarray
    labels: pa.StringArray
    rows: np.ndarray
    fields: pa.StringArray
    indexes: pa.StringArray
    values: np.ndarray

    @functools.cached_property
    def places(self) -> np.ndarray:
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)

    def listed(self, chosen: np.ndarray) -> pa.ListArray:
        chosen = chosen & (self.values != 0)
        bounds = np.searchsorted(self.rows[chosen], np.arange(len(self.lines) + 1))
        return pa.ListArray.from_arrays(bounds.astype(np.int32), self.indexes.filter(chosen))

    def joined(self, chosen: np.ndarray) -> pa.StringArray:
        return pc.binary_join(self.listed(chosen), LIST_SEPARATOR)

    def summed(self, chosen: np.ndarray) -> pa.DoubleArray:
        sums = np.bincount(self.rows[chosen], self.values[chosen], len(self.lines))
        return pa.array(sums, pa.float64())


class LibsvmFile:
    def __init__(self, text: TextFile, expected: Sequence[str]) -> None:
        self.name, self.is_empty = text.name, False
        self._text, self._has_warned = text, False
        self._label = "label" if "label" in expected else "c0"

    @functools.cached_property
    def columns(self) -> list[str]:
        """Found from the whole file, unless they are set to a model's or to another file's."""
        fields: set[str] = set()
        valued: set[str] = set()
        lengths: set[int] = set()
        lows, highs, has_lists = [], [], False
        for items in map(self._items, self._text.blocks()):
            is_ffm = np.asarray(pc.not_equal(items.fields, ""))
            fields.update(items.fields.filter(is_ffm).unique().to_pylist())
            owners = pc.if_else(is_ffm, items.fields, items.indexes)
            valued.update(owners.filter(items.values != 1).unique().to_pylist())
            has_lists |= not set(items.indexes.unique().to_pylist()) <= valued
            names.check([*(fields | valued)], self.name)
            lengths.update(np.bincount(items.rows, minlength=len(items.lines)).tolist())
            if len(lengths) == 1 and not valued and len(items.rows):
                digits = pc.replace_substring(items.indexes, "qid", "-1").cast(pa.float64())
                grid = np.asarray(digits).reshape(len(items.lines), -1)
                lows.append(grid.min(axis=0))
                highs.append(grid.max(axis=0))
        if fields:
            found = [
                f"f{n}{s}" for n in _in_order(fields) for s in ("", "_value")[: 1 + (n in valued)]
            ]
        elif len(lengths) == 1 and not valued and _are_apart(np.min(lows, 0), np.max(highs, 0)):
            found = names.numbered(1 + min(lengths))[1:]
        else:
            found = [f"x{index}" for index in _in_order(valued)] + ["features"] * has_lists
        logging.getLogger("deepcross").info(
            f"{self.name}: {'libffm' if fields else 'libsvm'}, with the label in {self._label}"
        )
        return [self._label, *found]

    @property
    def codes(self) -> list[str]:
        return [name for name in self.columns if re.fullmatch(r"[cf]\d+|xqid", name)]

    def fit_positions(self, columns: list[str], label: str) -> None:
        """Read the file as those columns, if they are such as these files have."""
        if all(re.fullmatch(r"label|features|xqid|[cxf]\d+(_value)?", name) for name in columns):
            self.columns, self._label = columns, label

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for items in map(self._items, self._text.blocks()):
            self._check(items)
            arrays = [self._column(items, name) for name in columns]
            yield Chunk(len(items.lines), arrays, functools.partial(_locate, items.lines))

    def _column(self, items: _Items, name: str) -> pa.Array:
        if name == self._label:
            return items.labels
        if name == "features":
            return items.listed(~self._is_in(items.indexes, r"x(\w+)"))
        if name.startswith("c"):
            return items.joined(items.places == int(name[1:]) - 1)
        if name.startswith("x"):
            return items.summed(np.asarray(pc.equal(items.indexes, name[1:])))
        chosen = np.asarray(pc.equal(items.fields, name[1:].removesuffix("_value")))
        return items.summed(chosen) if name.endswith("_value") else items.joined(chosen)

    def _is_in(self, numbers: pa.StringArray, column_pattern: str) -> np.ndarray:
        """Which of the numbers have a column whose name is of that pattern."""
        found = (re.fullmatch(column_pattern, name) for name in self.columns)
        return np.asarray(pc.is_in(numbers, pa.array([m[1] for m in found if m], pa.string())))

    def _check(self, items: _Items) -> None:
        """Hold the lines to columns that may have come from another file."""
        if "c1" in self.columns:
            lengths = np.bincount(items.rows, minlength=len(items.lines))
            if (is_odd := lengths != len(self.columns) - 1).any():
                raise DeepcrossError(
                    f"{self.name}, line {items.lines[is_odd.argmax()]}: expected one index for "
                    f"each of {len(self.columns) - 1} fields, and found {lengths[is_odd][0]}.\n"
                    "Give every field an index, or write the file as libffm."
                )
        has_value = self._is_in(items.indexes, r"x(\w+)")
        has_value |= self._is_in(items.fields, r"f(\d+)_value")
        has_place = self._is_in(items.fields, r"f(\d+)")
        has_place |= "c1" in self.columns or "features" in self.columns
        is_lost = ~(has_value | (has_place & (items.values == 1)) | (items.values == 0))
        if is_lost.any() and not self._has_warned:
            self._has_warned = True
            logging.getLogger("deepcross").warning(
                f"{self.name}, line {items.lines[items.rows[is_lost][0]]}: the training log had no "
                f"column for the value of index {items.indexes.filter(is_lost)[0]}. It is unused."
            )

    def _items(self, block: Block) -> _Items:
        text = pa.array(self._text.decode(block).splitlines(), pa.string())
        text = pc.ascii_trim_whitespace(pc.replace_substring_regex(text, "#.*", ""))
        filled = np.flatnonzero(pc.not_equal(text, ""))
        lines, words = block.line + filled, pc.ascii_split_whitespace(text.take(filled))
        flat, starts = words.flatten(), np.asarray(words.offsets)[:-1]
        is_item = np.ones(len(flat), bool)
        is_item[starts] = np.asarray(pc.match_substring(flat.take(starts), ":"))
        rows = np.asarray(words.value_parent_indices())[is_item]
        found = pc.extract_regex(flat.filter(is_item), f"^{_ITEM}$")
        if (at := cells.first_true(found.is_null())) >= 0:
            raise DeepcrossError(
                f"{self.name}, line {lines[rows[at]]}: {cells.quote(flat.filter(is_item)[at])} is "
                "not index:value or field:index:value.\nCorrect or delete it."
            )
        values = np.asarray(pc.utf8_ltrim(found.field("value"), "+").cast(pa.float64()))
        labels = pc.if_else(is_item[starts], "", flat.take(starts))
        return _Items(lines, labels, rows, found.field("field"), found.field("index"), values)


def _are_apart(lows: np.ndarray, highs: np.ndarray) -> bool:
    """Whether no two of these ranges overlap."""
    order = np.argsort(lows)
    return bool((lows[order][1:] > highs[order][:-1]).all())


def _in_order(numbers: set[str]) -> list[str]:
    return sorted(numbers, key=lambda digits: (len(digits), digits))


def _locate(lines: np.ndarray, row: int) -> str:
    return f"line {lines[row]}"
