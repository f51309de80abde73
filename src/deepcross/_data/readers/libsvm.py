"""Reading libsvm (``label index:value ...``) and libffm (``label field:index:value ...``).

The label column is named ``c0``, or ``label`` if the caller expects that name. The others are:

- ``c1``, ``c2``...: the index at each position, if every libsvm line has one index to a field.
- ``x7``: the value of index 7, if it is ever other than 1; and ``features``, the other indexes.
- ``f3``: the indexes of libffm field 3; and ``f3_value``, their values' sum, if any is not 1.
- ``weight``, from ``label:weight``; and ``qid``, from ``qid:7``.

Older models and commands know ``qid`` as the number ``xqid``, so a caller that expects it gets it.
"""

import functools
import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepcross._data import names
from deepcross._data.readers.libsvm_items import VALUE, Items, parse_items, to_floats
from deepcross._data.readers.reader import Chunk
from deepcross._data.readers.text import TextFile
from deepcross._errors import DeepcrossError
from deepcross._settings import Role

_LABEL = rf"{VALUE}(?::{VALUE})?"
_LINE = re.compile(rf"(?:{_LABEL}[ \t]+)?(?:(?:\d+:)?(?:\d+|qid):{VALUE}(?:[ \t]+|$))+(?:#.*)?")
_IMPLIED_ROLES = {"weight": Role.weight, "qid": Role.group}


def is_libsvm(text: TextFile) -> bool:
    """Whether a file starts with libsvm or libffm lines. Times such as "10:05" do not count."""
    lines = (line.strip() for line in text.head[:100_000].splitlines())
    first = [line for line in lines if ":" in line and not line.startswith("#")][:9]
    fitting = [line for line in first if _LINE.fullmatch(line) and not re.search(r":0\d", line)]
    has_header = re.match(r"\s*[^-+\d#\s]", text.head)
    has_clocks = any(re.fullmatch(r"[-+\d.]+\s+\d\d?:0\d", line) for line in first)
    return not has_header and not has_clocks and 2 * len(fitting) > len(first)


class LibsvmFile:
    """A libsvm or libffm file, read as the columns that the module's docstring describes."""

    def __init__(self, text: TextFile, expected: Sequence[str]) -> None:
        self.name = text.name
        self.is_empty = False
        self._text = text
        self._has_warned = False
        self._label = "label" if "label" in expected else "c0"
        self._query_id = "xqid" if "xqid" in expected else "qid"
        self._has_weights = _starts_with_weights(text)

    @functools.cached_property
    def columns(self) -> list[str]:
        """The column names, found by scanning the whole file unless `align_columns` set them."""
        fields: set[str] = set()
        valued: set[str] = set()  # The libffm fields or libsvm indexes with a value other than 1.
        lengths: set[int] = set()  # The numbers of items in a row.
        lows = []  # For each block, the smallest index at each position.
        highs = []  # For each block, the largest index at each position.
        has_binary_features = has_query_ids = False
        for items in self._blocks():
            has_query_ids |= items.query_ids.null_count < len(items.lines)
            is_ffm = np.asarray(pc.not_equal(items.fields, ""))
            fields.update(items.fields.filter(is_ffm).unique().to_pylist())
            keys = pc.if_else(is_ffm, items.fields, items.indexes)
            valued.update(keys.filter(~items.is_indicator).unique().to_pylist())
            if not valued.issuperset(items.indexes.unique().to_pylist()):
                has_binary_features = True
            names.check(list(fields | valued), self.name)
            lengths.update(np.bincount(items.rows, minlength=len(items.lines)).tolist())
            if len(lengths) == 1 and not valued and len(items.rows):
                grid = to_floats(items.indexes).reshape(len(items.lines), -1)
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
            and lows
            and not valued
            and _are_disjoint(np.min(lows, axis=0), np.max(highs, axis=0))
        ):
            # Each position has its own range of indexes, so it is a one-hot encoded field.
            found = names.numbered(1 + min(lengths))[1:]
        else:
            found = [f"x{index}" for index in _sorted_numerically(valued)]
            if has_binary_features:
                found.append("features")
        if has_query_ids:
            found.insert(0, self._query_id)
        if self._has_weights:
            found.insert(0, "weight")
        logging.getLogger("deepcross").info(
            f"{self.name}: {'libffm' if fields else 'libsvm'}, with the label in {self._label}"
        )
        return [self._label, *found]

    @property
    def id_columns(self) -> list[str]:
        """The columns that hold indexes or query ids, which must not be read as quantities."""
        return [name for name in self.columns if re.fullmatch(r"[cf]\d+|x?qid", name)]

    @property
    def implied_roles(self) -> dict[str, Role]:
        return {name: role for name, role in _IMPLIED_ROLES.items() if name in self.columns}

    def align_columns(self, columns: list[str], label: str) -> None:
        """Use the columns of a model or of another file, if they are libsvm or libffm columns."""
        known = r"label|weight|x?qid|features|[cxf]\d+(_value)?"
        if all(re.fullmatch(known, name) for name in columns):
            self._has_weights = _starts_with_weights(self._text, columns)
            self.columns = columns
            self._label = label

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for items in self._blocks():
            self._check(items)
            arrays = [self._column(items, name) for name in columns]
            locate = functools.partial(_locate, items.lines)
            yield Chunk(rows=len(items.lines), arrays=arrays, locate=locate)

    def _column(self, items: Items, name: str) -> pa.Array:
        if name == self._label:
            return items.labels
        if name == "weight":
            return items.weights.fill_null("1")
        if name == "qid":
            return items.query_ids
        if name == "xqid":
            return pa.array(to_floats(items.query_ids.fill_null("0")))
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

    def _check(self, items: Items) -> None:
        """Check a block against the columns, which may have come from another file.

        A row with the wrong number of fields is an error. A value with no column gets a warning.
        """
        if "c1" in self.columns:
            lengths = np.bincount(items.rows, minlength=len(items.lines))
            fields = sum(names.is_numbered(name) for name in self.columns if name != self._label)
            if (is_ragged := lengths != fields).any():
                raise DeepcrossError(
                    f"{self.name}, line {items.lines[is_ragged.argmax()]}: expected one index for "
                    f"each of {fields} fields, and found {lengths[is_ragged][0]}.\n"
                    "Give every field an index, or write the file as libffm."
                )
        has_value_column = self._has_column(items.indexes, r"x(\w+)")
        has_value_column |= self._has_column(items.fields, r"f(\d+)_value")
        has_index_column = self._has_column(items.fields, r"f(\d+)")
        has_index_column |= "c1" in self.columns or "features" in self.columns
        is_read = has_value_column | (has_index_column & items.is_indicator)
        is_lost = ~is_read & (items.values != 0)
        if is_lost.any():
            index = items.indexes.filter(is_lost)[0]
            self._warn_once(items.lines[items.rows[is_lost][0]], f"the value of index {index}")
        is_weighted = np.asarray(items.weights.is_valid())
        if is_weighted.any() and "weight" not in self.columns:
            self._warn_once(items.lines[is_weighted][0], "a label's weight")

    def _blocks(self) -> Iterator[Items]:
        for block in self._text.blocks():
            yield parse_items(self._text, block, has_weights=self._has_weights)

    def _warn_once(self, line: int, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("deepcross").warning(
                f"{self.name}, line {line}: the training log had no column for {what}. "
                "It is unused."
            )


def _starts_with_weights(text: TextFile, columns: Sequence[str] | None = None) -> bool:
    """Whether ``1:0.5`` at the start of a line is ``label:weight``.

    It could also be ``index:value``, in a file with no labels. Where the first lines do not show
    which, the `columns` of the training log do. With none, this is that log, and it has labels.
    """
    lines = (line.partition("#")[0].split() for line in text.head[:100_000].splitlines())
    rows = [row for row in lines if row and re.fullmatch(f"{VALUE}:{VALUE}", row[0])]
    starts = [row[0].split(":") for row in rows]
    if any(not label.isdigit() for label, _ in starts):  # No index has a sign or a fraction.
        return True
    if any(token.startswith("qid:") or token.count(":") == 2 for row in rows for token in row[1:2]):
        return True  # Only a label comes before qid, or before libffm's items.
    if not rows or any(label not in ("0", "1") for label, _ in starts):
        return False
    repeats_index = any(token[:2] == row[0][:2] for row in rows for token in row[1:])
    if columns is None or repeats_index:
        return True
    if "weight" not in columns:
        return False
    if all(
        f"x{index}" in columns or (float(value) == 1 and "features" in columns)
        for index, value in starts
    ):
        raise DeepcrossError(
            f'{text.name}: "{rows[0][0]}" at the start of a line could be label:weight or '
            "index:value.\nWrite labels with a sign, as +1 and -1. If there are none, start each "
            "line with 0."
        )
    return True


def _are_disjoint(lows: np.ndarray, highs: np.ndarray) -> bool:
    """Whether no two of these ranges overlap."""
    order = np.argsort(lows)
    return bool((lows[order][1:] > highs[order][:-1]).all())


def _sorted_numerically(numbers: set[str]) -> list[str]:
    return sorted(numbers, key=lambda digits: (len(digits), digits))


def _locate(lines: np.ndarray, row: int) -> str:
    return f"line {lines[row]}"
