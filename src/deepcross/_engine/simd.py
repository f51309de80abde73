"""Vector instructions for embeddings, which are too short for the compiler to vectorise well.

Positions are flat indices: they count items from the start of a C-contiguous array of any shape.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deepcross._engine.floats import widen
from deepcross._jit import address_of

LANES = 8  # The float32 values in one 256-bit register.
_INDEX, _INT = ir.IntType(64), ir.IntType(32)


@intrinsic  # type: ignore[untyped-decorator]
def axpby(_: Any, out: Any, at: Any, beta: Any, source: Any, start: Any, alpha: Any, n: Any) -> Any:
    """`out[at : at + n] = beta * out[at : at + n] + alpha * source[start : start + n]`

    `out` is float32. If `beta` is None, `out` is not read, so it may be uninitialised.
    """
    reads_out = beta != types.none
    beta_type = types.float32 if reads_out else types.none
    signature = types.none(
        out, types.int64, beta_type, source, types.int64, types.float32, types.int64
    )

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        # The arguments of `axpby` are numba types. These are their LLVM values.
        out_value, at_value, beta_value, source_value, start_value, alpha_value, length = values
        target = address_of(context, builder, out, out_value, at_value)
        origin = address_of(context, builder, source, source_value, start_value)

        def emit_loop(first: Any, stop: Any, lanes: int) -> None:
            with cgutils.for_range_slice(builder, first, stop, _INDEX(lanes)) as (j, _):
                items = builder.load(_vector_pointer(builder, origin, j, lanes), align=2)
                result = builder.fmul(widen(builder, items), splat(builder, alpha_value, lanes))
                pointer = _vector_pointer(builder, target, j, lanes)
                if reads_out:
                    old = builder.load(pointer, align=4)
                    scaled_old = builder.fmul(old, splat(builder, beta_value, lanes))
                    result = builder.fadd(result, scaled_old)
                builder.store(result, pointer, align=4)

        vectorized_length = builder.and_(length, _INDEX(-LANES))  # A multiple of LANES.
        emit_loop(_INDEX(0), vectorized_length, lanes=LANES)
        emit_loop(vectorized_length, length, lanes=1)
        return context.get_dummy_value()

    return signature, build


def _vector_pointer(builder: Any, items: Any, position: Any, lanes: int) -> Any:
    """Emit a pointer to the vector of `lanes` items that starts at `items[position]`."""
    kind = ir.VectorType(items.type.pointee, lanes)
    return builder.bitcast(builder.gep(items, [position]), kind.as_pointer())


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector that holds `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))
