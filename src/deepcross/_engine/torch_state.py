"""Keep our use of torch apart from the state that the calling program has given it.

The default type and the default generator belong to the whole process, where other threads may be
using them. So they are never changed, but bypassed. The rest belongs to one thread.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from deepcross._engine.matmul import torch_threads

_FACTORIES = (torch.empty, torch.zeros, torch.ones)
_DRAWS = (torch.Tensor.uniform_, nn.init.uniform_, nn.init.kaiming_uniform_)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Give this thread gradients, no autocast, new tensors on the CPU, and one core.

    Torch's own threads wait for each other by spinning, which all but stops them when other jobs
    share the cores. We spread whole tasks over `Threads` instead.
    """
    with ExitStack() as stack:
        stack.enter_context(torch_threads(1))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":  # Setting it slows every call to torch.
            stack.enter_context(torch.device("cpu"))
        yield


class SeededFloat32(TorchFunctionMode):
    """Layers that this thread builds get float32 weights, which are drawn from `generator`."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self._generator = generator

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if function in _FACTORIES and kwargs.get("dtype") is None:
            kwargs["dtype"] = torch.float32
        elif function in _DRAWS:
            kwargs["generator"] = self._generator
        return function(*args, **kwargs)
