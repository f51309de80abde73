"""A network's activations when many columns of its input are the same in every row.

Those columns are a request's context. A low-rank cross layer multiplies each column by a linear
function of a few codes, so after any number of layers the context's columns are still

    row + first row * Σ codes Uᵀ

where only the codes, `(n, rank)` for each layer, differ between rows. A linear layer can read
that form as it is. So a row's cost follows the number of its own columns, and not the width.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deepcross._export.graph import Value


class _Term(NamedTuple):
    """It stands for `scales * (codes Uᵀ)`."""

    scales: Value  # (1, width)
    codes: Value  # (n, rank)
    up: Value  # U, of (width, rank)


@dataclass(frozen=True)
class SplitMatrix:
    """An `(n, width)` matrix. The context's `row` and `terms` are 0 at the `positions`."""

    own: Value  # (n, own columns)
    positions: Value  # Where each of those columns lies in the width.
    row: Value  # (1, width)
    terms: tuple[_Term, ...] = ()

    @classmethod
    def of(cls, own: Value, positions: Value, first_row: Value) -> Self:
        """The matrix whose other columns repeat those of its first row."""
        places = positions.reshape(1, -1)
        zeros = own.graph.op("Expand", np.float32(0), places.op("Shape"))
        return cls(own, positions, first_row.op("ScatterElements", places, zeros, axis=1))

    def affine(self, weight: np.ndarray, *bias: np.ndarray) -> Value:
        """`x Wᵀ`, plus any bias, as a plain matrix."""
        by_column = self.own.graph.constant(weight.T)
        shared = self.row.op("Gemm", by_column, *bias)
        result = self.own.op("Gemm", by_column.rows(self.positions), shared)
        by_output = self.own.graph.constant(weight) if self.terms else None
        for scales, codes, up in self.terms:
            result = codes.op("Gemm", (scales * by_output) @ up, result, transB=1)
        return result

    def times_affine(self, codes: Value, weight: np.ndarray, bias: np.ndarray) -> Self:
        """`x * (codes Wᵀ + b)`, for a matrix that has no terms."""
        weights, biases = map(self.own.graph.constant, (weight, bias))
        own_weights, own_biases = weights.rows(self.positions), biases.rows(self.positions)
        return replace(
            self,
            own=self.own * codes.op("Gemm", own_weights, own_biases, transB=1),
            row=self.row * biases,
            terms=(_Term(self.row, codes, weights),),
        )

    def __add__(self, other: Self) -> Self:
        """The other has the same `positions`."""
        own, row = self.own + other.own, self.row + other.row
        return replace(self, own=own, row=row, terms=self.terms + other.terms)
