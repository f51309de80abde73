"""Matrix products on a CPU, ours in float32 and torch's in bfloat16, and their thread count."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from deepcross._engine.floats import Buffer
from deepcross._engine.gemm import gemm

# MKL picks its kernels for exp, tanh and the like at the first such call. If two threads make that
# call at once, one may get a kernel that is off by 5e-5, and a seed would not fix the model. So the
# first call is made here, on one thread. See https://github.com/pytorch/pytorch/issues/188792.
torch.zeros(1, dtype=torch.float32, device="cpu").exp()


@functools.cache
def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 in hardware. Emulated, it is slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return bool(native) and torch.backends.mkldnn.is_available()


def multiply(a: Buffer, b: Buffer, out: Buffer, *, add: bool = False) -> None:
    """Set `out` to `a @ b`, or add that to it."""
    if a.array.dtype == np.float32:
        gemm(a.array, b.array, out.array, add)
    elif add:
        out.tensor.addmm_(a.tensor, b.tensor)
    else:
        torch.mm(a.tensor, b.tensor, out=out.tensor)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit each torch call to `count` threads, while we spread whole tasks over the cores.

    Each thread of a pool must enter this too: MKL and oneDNN use every core on a new thread until
    that thread has called `torch.get_num_threads`.
    """
    if (before := torch.get_num_threads()) == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
