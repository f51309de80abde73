"""Matrix products on a CPU: the choice between MKL and oneDNN, and their thread count."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import torch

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


@functools.cache
def prefers_onednn() -> bool:
    """Whether oneDNN beats MKL in float32, as it does on CPUs that Intel did not make.

    This is a rule and not a timing, so that a seed gives the same model each time.
    """
    is_intel = "Intel" in str(torch.cpu.get_capabilities().get("cpu_name"))
    has_operator = hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return has_operator and torch.backends.mkl.is_available() and not is_intel


def multiply(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, *, add: bool = False) -> None:
    """Set `out` to `a @ b`, or add that to it."""
    if a.dtype == torch.float32 and prefers_onednn():
        product = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        if add:
            out.add_(product)
        else:
            out.copy_(product)
    elif add:
        out.addmm_(a, b)
    else:
        torch.mm(a, b, out=out)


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
