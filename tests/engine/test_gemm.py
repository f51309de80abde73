"""Our matrix product against NumPy's in float64."""

import itertools

import numpy as np
import pytest

from deepcross._engine.gemm import gemm


def matrix(rng, rows, columns, order):
    """A view inside a larger array, so that a step out of bounds would show."""
    whole = np.asarray(rng.standard_normal((rows + 2, columns + 2), np.float32), order=order)
    return whole[1:-1, 1:-1]


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_products_of_every_tile_and_block_shape(orders, add):
    rng = np.random.default_rng(0)
    shapes = itertools.product([1, 3, 4, 6, 8, 11, 17], [1, 7, 129, 800], [1, 16, 32, 45, 600])
    for rows, depth, columns in shapes:
        a, b = matrix(rng, rows, depth, orders[0]), matrix(rng, depth, columns, orders[1])
        out = matrix(rng, rows, columns, "C")
        expected = out.base.astype(float)
        expected[1:-1, 1:-1] = a.astype(float) @ b + (out if add else 0)
        gemm(a, b, out, add)
        np.testing.assert_allclose(out.base, expected, atol=1e-5 * depth)


def test_a_row_has_the_same_bits_in_any_batch():
    rng = np.random.default_rng(0)
    a, b = matrix(rng, 23, 300, "C"), matrix(rng, 300, 40, "F")
    together, alone = np.empty((2, 23, 40), np.float32)
    gemm(a, b, together, False)
    for row in range(len(a)):
        gemm(a[row : row + 1], b, alone[row : row + 1], False)
    np.testing.assert_array_equal(together, alone)
