"""A network's activations when many columns of its input are the same in every row.

Those columns are a request's context. A low-rank cross layer multiplies each column by a linear
function of a few codes, so after any number of layers the context's columns are still

    row + Σ codes · basisᵀ

where only the codes, `(n, rank)` for each layer, differ between rows. A linear layer can read
that form as it is. So a row's cost follows the number of its own columns, and not the width.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deepcross._export.graph import Value


@dataclass(frozen=True)
class SplitMatrix:
    """An `(n, width)` matrix. The context's `row` and bases are 0 at the `positions`."""

    own: Value  # (n, own columns)
    positions: Value  # Where each of those columns lies in the width.
    row: Value  # (1, width)
    terms: tuple[tuple[Value, Value], ...] = ()  # Codes, and their basis of `(width, rank)`.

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
        for codes, basis in self.terms:
            result = codes.op("Gemm", basis.op("Gemm", by_column, transA=1), result)
        return result

    def crossed(self, x0: Self, codes: Value, weight: np.ndarray, bias: np.ndarray) -> Self:
        """`x + x0 * (codes Wᵀ + b)`, where `x0` has no terms."""
        weights, biases = map(self.own.graph.constant, (weight, bias))
        own_weights, own_biases = weights.rows(self.positions), biases.rows(self.positions)
        return replace(
            self,
            own=self.own + x0.own * codes.op("Gemm", own_weights, own_biases, transB=1),
            row=self.row + x0.row * biases,
            terms=(*self.terms, (codes, weights * x0.row.reshape(-1, 1))),
        )
