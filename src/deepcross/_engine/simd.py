"""Vector instructions for embeddings, which are too short for the compiler to vectorise well.

A position counts items from the start of a C-contiguous array, whatever its shape.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deepcross._engine.floats import widen

LANES = 8
_INDEX, _INT = ir.IntType(64), ir.IntType(32)


@intrinsic  # type: ignore[untyped-decorator]
def blend(_: Any, out: Any, at: Any, kept: Any, source: Any, start: Any, share: Any, n: Any) -> Any:
    """`out[at : at + n] = kept * out[at : at + n] + share * source[start : start + n]`

    `out` is float32. With `kept` as None it is only written, so it may hold anything.
    """
    is_read = kept != types.none
    signature = types.none(
        *(out, types.int64, types.float32 if is_read else kept),
        *(source, types.int64, types.float32, types.int64),
    )

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target = _address(context, builder, out, values[0], values[1])
        origin = _address(context, builder, source, values[3], values[4])

        def run(first: Any, stop: Any, lanes: int) -> None:
            with cgutils.for_range_slice(builder, first, stop, _INDEX(lanes)) as (j, _):
                items = widen(builder, builder.load(_vector(builder, origin, j, lanes), align=2))
                result = builder.fmul(items, _splat(builder, values[5], lanes))
                place = _vector(builder, target, j, lanes)
                if is_read:
                    old = builder.fmul(
                        builder.load(place, align=4), _splat(builder, values[2], lanes)
                    )
                    result = builder.fadd(result, old)
                builder.store(result, place, align=4)

        whole = builder.and_(values[6], _INDEX(-LANES))
        run(_INDEX(0), whole, LANES)
        run(whole, values[6], 1)
        return context.get_dummy_value()

    return signature, build


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start loading the item at a position into the cache."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # To read, keep near, data.
        return context.get_dummy_value()

    return types.none(array, types.int64), build


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def _vector(builder: Any, items: Any, position: Any, lanes: int) -> Any:
    kind = ir.VectorType(items.type.pointee, lanes)
    return builder.bitcast(builder.gep(items, [position]), kind.as_pointer())


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))
