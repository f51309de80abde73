"""How a column divides the rows: by its values, or into ranges of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow.compute as pc

from deepcross._data import Batch, Log
from deepcross._data.schema.hints import Hint, hint_from_name
from deepcross._data.values.numbers import NUMBER, normalize
from deepcross._metrics.quantiles import QuantileSketch
from deepcross._settings import Role

MAX_NUMBERS = 32  # Up to this many keep their values, as hours and the days of a month do.
RANGES = 10
EDGE_SLACK = 0.01  # An edge may pass this share of the rows, to be a rounder number.
MAX_WORD_SHARE = 0.01  # A column with more words among its numbers is text.


@dataclass(frozen=True)
class Slicing:
    """A column, and the numbers at which its second and later ranges start, if it has ranges."""

    column: str
    edges: tuple[float, ...] = ()

    @classmethod
    def find(cls, log: Log, column: str, role: Role) -> Self:
        """Choose from the whole column, so that the order of the rows does not matter.

        `role` is the column's in the model, and `Role.ignored` if the model does not know it.
        """
        if not _is_quantity(log, column, role):
            return cls(column)
        sketch = QuantileSketch()
        for batch in _batches(log, column):
            sketch.add(batch.numbers_or_missing(column))
        return cls(column, _edges(sketch) if len(sketch.values) > MAX_NUMBERS else ())

    @property
    def range_names(self) -> list[str]:
        """In ascending order.

        >>> Slicing("price", (2.5, 10.0)).range_names
        ['< 2.5', '[2.5, 10)', '>= 10']
        """
        if not self.edges:
            return []
        edges = [str(edge).removesuffix(".0") for edge in self.edges]
        inner = [f"[{low}, {high})" for low, high in pairwise(edges)]
        return [f"< {edges[0]}", *inner, f">= {edges[-1]}"]

    def split(self, batch: Batch) -> dict[str | None, np.ndarray]:
        """The positions of the rows of each value or range. Those of missing cells are at None."""
        values: list[str | None]
        if self.edges:
            numbers = batch.numbers_or_missing(self.column)
            values = [*self.range_names, None]
            codes = np.searchsorted(self.edges, numbers, side="right")
            codes[np.isnan(numbers)] = len(values) - 1
        else:
            encoded = batch.categories(self.column).dictionary_encode(null_encoding="encode")
            values, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        sizes = np.bincount(codes, minlength=len(values))
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
        return {value: part for value, part in zip(values, parts, strict=True) if len(part)}


def _batches(log: Log, column: str) -> Iterator[Batch]:
    return log.batches([column], labelled=True)


def _is_quantity(log: Log, column: str, role: Role) -> bool:
    if role is Role.ignored and hint_from_name(column) in (Hint.code, Hint.row_id):
        return False
    if role in (Role.ignored, Role.time):  # Either may hold text.
        return _has_many_numbers(log, column)
    return role in (Role.numeric, Role.target, Role.weight, Role.impressions)


def _has_many_numbers(log: Log, column: str) -> bool:
    distinct: set[str] = set()
    cells = words = 0
    for batch in _batches(log, column):
        counted = normalize(batch.categories(column)).drop_null().value_counts()
        values, counts = counted.field("values"), counted.field("counts").to_numpy()
        is_number = pc.match_substring_regex(values, f"^{NUMBER}$")
        cells += counts.sum()
        words += counts[~is_number.to_numpy(zero_copy_only=False)].sum()
        if len(distinct) <= MAX_NUMBERS:
            distinct.update(values.filter(is_number)[: MAX_NUMBERS + 1].to_pylist())
    return len(distinct) > MAX_NUMBERS and words <= MAX_WORD_SHARE * cells


def _edges(sketch: QuantileSketch) -> tuple[float, ...]:
    """Round numbers that cut the rows into about equal parts. A common value is never cut."""
    edges = set()
    for share in np.arange(1, RANGES) / RANGES:
        low, middle, high = sketch.quantiles([share - EDGE_SLACK, share, share + EDGE_SLACK])
        # 17 significant digits give any double back exactly.
        rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
        edges.add(next(edge for edge in rounded if low <= edge <= high))
    # A range that starts at the least value would leave nothing below it. That value is a common
    # one, such as 0, so it gets a range of its own.
    least, second = sketch.values[:2].tolist()
    return tuple(sorted({second if edge == least else edge for edge in edges}))
