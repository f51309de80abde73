"""Arrays that torch and the kernels share, in float32 or bfloat16.

NumPy has no bfloat16, so a kernel sees it as uint16. It reads an item with `load`, and converts a
result with `rounded` before storing it.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

HUGE_PAGE_BYTES = 2**21
_INT32 = ir.IntType(32)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A torch tensor and a NumPy array that share their memory."""

    tensor: torch.Tensor
    array: np.ndarray

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        """Wrap a tensor without copying it."""
        if tensor.dtype == torch.bfloat16:
            return cls(tensor, tensor.view(torch.uint16).numpy())
        return cls(tensor, tensor.numpy())

    @classmethod
    def zeros(cls, *shape: int, dtype: torch.dtype) -> Self:
        return cls.of(aligned_zeros(*shape, dtype=dtype))

    @functools.cached_property
    def T(self) -> "Buffer":
        return Buffer(self.tensor.T, self.array.T)

    def unbind(self) -> list["Buffer"]:
        """The items along the first axis."""
        return list(map(Buffer, self.tensor, self.array))

    def columns(self, part: slice) -> "Buffer":
        return Buffer(self.tensor[:, part], self.array[:, part])


def aligned_zeros(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    """Zeros on the CPU. Large ones lie on huge pages, which a pass over them finds sooner."""
    size = math.prod(shape) * dtype.itemsize
    if size < HUGE_PAGE_BYTES // 4:
        return torch.zeros(shape, dtype=dtype, device="cpu")
    # NumPy asks Linux for huge pages from 4 MiB on. Memory that is never touched costs nothing.
    memory = np.empty(size + 2 * HUGE_PAGE_BYTES, np.uint8)
    start = -memory.ctypes.data % HUGE_PAGE_BYTES
    return torch.from_numpy(memory[start : start + size]).view(dtype).view(shape).zero_()


def widen(builder: Any, items: Any) -> Any:
    """Emit LLVM code that converts a scalar or a vector to float32, unless it is that already."""
    bits, floats = _INT32, ir.FloatType()
    if isinstance(items.type, ir.VectorType):
        bits = ir.VectorType(bits, items.type.count)
        floats = ir.VectorType(floats, items.type.count)
    if items.type == floats:
        return items
    # A bfloat16 is the top 16 bits of a float32.
    return builder.bitcast(builder.shl(builder.zext(items, bits), bits(16)), floats)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, item: Any) -> Any:
    """Convert an item of a float32 or bfloat16 array to float32."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return widen(builder, arguments[0])

    return types.float32(item), build


@intrinsic  # type: ignore[untyped-decorator]
def rounded(_: Any, value: Any, array: Any) -> Any:
    """Convert a float32 to the item type of `array`: unchanged, or the nearest bfloat16."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if array.dtype == types.float32:
            return arguments[0]
        # Adding half of the last kept bit makes the shift round to nearest.
        bits = builder.add(builder.bitcast(arguments[0], _INT32), _INT32(0x8000))
        return builder.trunc(builder.lshr(bits, _INT32(16)), ir.IntType(16))

    return array.dtype(types.float32, array), build
