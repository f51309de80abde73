"""The decorator that compiles a function with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# These fastmath flags let sums be vectorised. Full fastmath would also assume no NaN or infinity.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cache the machine code on disk, and release the GIL."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**_OPTIONS)(function))
