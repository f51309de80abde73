"""The decorator that compiles a function with Numba, and a prefetch for such functions."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# These fastmath flags let sums be vectorised. Full fastmath would also assume no NaN or infinity.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}
_INT32 = ir.IntType(32)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cache the machine code on disk, and release the GIL."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**_OPTIONS)(function))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask the CPU to start loading `array.flat[at]` into its cache."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = builder.bitcast(address_of(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # LLVM's flags: for a read (0), with the highest locality (3), into the data cache (1).
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), build


def address_of(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    """Emit a pointer to the item at `position` of an array whose numba type is `kind`."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])
