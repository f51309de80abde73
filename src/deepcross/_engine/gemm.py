"""A float32 matrix product for the thin matrices of a small network, on one thread.

A BLAS call spends much of such a product on set-up. This one follows the usual plan (Goto and van
de Geijn, 2008): a block of the right matrix is packed into panels that stay in the cache, and a
tile of the result is summed in registers. Every item is summed in the same order, so a row's result
does not depend on the rows beside it.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deepcross._engine.simd import splat
from deepcross._jit import kernel

# A tile is six rows of two x86 vectors, which leaves four of AVX2's sixteen registers for operands.
TILE_COLUMNS = 32 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 16
BLOCK_ITEMS = 2**16  # Of the right matrix. They fill half of a small L2 cache.
MAX_DEPTH = 768
TRANSPOSED_DEPTH = 128  # Each step through a transposed left matrix reads another cache line.

_INDEX = ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), TILE_COLUMNS)


@kernel
def gemm(a: np.ndarray, b: np.ndarray, out: np.ndarray, add: bool) -> None:
    """Set `out` to `a @ b`, or add that to it. Only the rows of `out` must be contiguous."""
    # A step makes Numba forget an array's order, so that the rest is compiled only once.
    _gemm(a[::1, ::1], b[::1, ::1], out[::1, ::1], add)


@kernel
def _gemm(a: np.ndarray, b: np.ndarray, out: np.ndarray, add: bool) -> None:
    depth, columns = b.shape
    limit = MAX_DEPTH if a.strides[1] == a.itemsize else TRANSPOSED_DEPTH
    block_depth = _even_block(depth, limit)
    panels = _even_block(-(-columns // TILE_COLUMNS), BLOCK_ITEMS // TILE_COLUMNS // block_depth)
    packed = np.empty((panels, block_depth, TILE_COLUMNS), np.float32)
    for j in range(0, columns, panels * TILE_COLUMNS):
        for k in range(0, depth, block_depth):
            across, down = slice(j, j + panels * TILE_COLUMNS), slice(k, k + block_depth)
            _pack(b[down, across], packed)
            _multiply_block(a[:, down], packed, out[:, across], add or k > 0)


@kernel
def _even_block(length: int, limit: int) -> int:
    """The size of the fewest equal blocks, of at most `limit`, that cover `length`."""
    return -(-length // -(-length // limit))


@kernel
def _pack(b: np.ndarray, packed: np.ndarray) -> None:
    """Copy `b` into panels of one tile's width. Zeros fill up the last."""
    depth, columns = b.shape
    whole = columns // TILE_COLUMNS if b.strides[1] == b.itemsize else 0
    for k in range(depth):
        for panel in range(whole):
            _copy_vector(b, k, panel * TILE_COLUMNS, packed, (panel * packed.shape[1] + k))
    for panel in range(whole, -(-columns // TILE_COLUMNS)):
        start = panel * TILE_COLUMNS
        width = min(TILE_COLUMNS, columns - start)
        if width < TILE_COLUMNS:
            packed[panel] = 0
        for k in range(depth):
            for j in range(np.uint64(width)):
                packed[panel, k, j] = b[k, np.uint64(start) + j]


@kernel
def _multiply_block(a: np.ndarray, packed: np.ndarray, out: np.ndarray, add: bool) -> None:
    rows, columns = out.shape
    whole = columns // TILE_COLUMNS
    edge = np.empty((6, TILE_COLUMNS), np.float32)
    i = 0
    while i < rows:
        # Two tiles of four rows are faster than one of six and two of one.
        height = 6 if rows - i >= 6 and rows - i != 8 else 4 if rows - i >= 4 else 1
        for panel in range(whole):
            _tile(height, a, i, packed, panel, out, i, panel * TILE_COLUMNS, add)
        if whole * TILE_COLUMNS < columns:
            _tile(height, a, i, packed, whole, edge, 0, 0, False)
            for row in range(np.uint64(height)):
                for j in range(np.uint64(columns % TILE_COLUMNS)):
                    at = np.uint64(i) + row, np.uint64(whole * TILE_COLUMNS) + j
                    out[at] = edge[row, j] + (out[at] if add else np.float32(0))
        i += height


class _Matrix:
    """The LLVM values of an array, for an intrinsic to find the items of its first two axes."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self._builder, self._data = builder, array.data
        self._strides = cgutils.unpack_tuple(builder, array.strides)
        self.columns = cgutils.unpack_tuple(builder, array.shape)[1]

    def pointer(self, row: Any, column: Any, kind: Any) -> Any:
        builder = self._builder
        offset = builder.add(
            builder.mul(row, self._strides[0]), builder.mul(column, self._strides[1])
        )
        address = builder.gep(builder.bitcast(self._data, cgutils.voidptr_t), [offset])
        return builder.bitcast(address, kind.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _copy_vector(_: Any, b: Any, row: Any, column: Any, packed: Any, at: Any) -> Any:
    """Copy a tile's width of `b[row]`, from `column` on, to the vector `at` of `packed`."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source = _Matrix(context, builder, b, values[0]).pointer(values[1], values[2], _VECTOR)
        first = _Matrix(context, builder, packed, values[3]).pointer(_INDEX(0), _INDEX(0), _VECTOR)
        builder.store(builder.load(source, align=4), builder.gep(first, [values[4]]), align=4)
        return context.get_dummy_value()

    return types.none(b, types.int64, types.int64, packed, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _tile(
    _: Any,
    height: Any,
    a: Any,
    i: Any,
    packed: Any,
    panel: Any,
    out: Any,
    row: Any,
    j: Any,
    add: Any,
) -> Any:
    """Set a tile of `out`, from `[row, j]`, to `a[i : i + height] @ packed[panel]`, or add to it.

    `height` is 6, 4 or 1. Each has its own code, so that the sums stay in registers.
    """

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        given_height, a_value, first_row, packed_value, panel_number, out_value, *rest = values
        out_row, out_column, adds = rest
        left = _Matrix(context, builder, a, a_value)
        result = _Matrix(context, builder, out, out_value)
        right = _Matrix(context, builder, packed, packed_value).pointer(
            panel_number, _INDEX(0), _VECTOR
        )
        multiply_add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(_VECTOR, [_VECTOR] * 3),
            f"llvm.fmuladd.v{TILE_COLUMNS}f32",
        )

        def emit_tile(rows: int) -> None:
            sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(rows)]
            with cgutils.for_range(builder, left.columns) as loop:
                vector = builder.load(builder.gep(right, [loop.index]), align=4)
                for r, total in enumerate(sums):
                    at = builder.add(first_row, _INDEX(r))
                    item = builder.load(left.pointer(at, loop.index, ir.FloatType()))
                    operands = splat(builder, item, TILE_COLUMNS), vector, builder.load(total)
                    builder.store(builder.call(multiply_add, operands), total)
            targets = [
                result.pointer(builder.add(out_row, _INDEX(r)), out_column, _VECTOR)
                for r in range(rows)
            ]
            with builder.if_then(adds):
                for total, target in zip(sums, targets, strict=True):
                    old = builder.load(target, align=4)
                    builder.store(builder.fadd(builder.load(total), old), total)
            for total, target in zip(sums, targets, strict=True):
                builder.store(builder.load(total), target, align=4)

        for rows in (6, 4, 1):
            with builder.if_then(builder.icmp_signed("==", given_height, _INDEX(rows))):
                emit_tile(rows)
        return context.get_dummy_value()

    index = types.int64
    return types.none(index, a, index, packed, index, out, index, index, types.boolean), build
