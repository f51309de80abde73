"""Run a function of tensors on the training device, on a GPU as one CUDA graph.

A step is a few hundred short kernels, and launching each from Python takes far longer than running
it. A graph launches them all at once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

Result = TypeVar("Result")


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


class CudaGraphRunner:
    """Calls functions that read no value on the host, and that keep their state in place.

    Each function is captured once for each set of shapes, so there should be few. A result lasts
    until that function's next call.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._captures: dict[tuple[object, ...], _Capture] = {}

    def run(self, function: Callable[..., Result], tensors: Sequence[Tensor]) -> Result:
        if self._device.type != "cuda":
            return function(*tensors)
        # The name, since a bound method would keep its object and that one's memory alive.
        key = function.__name__, *(tensor.shape for tensor in tensors)
        if capture := self._captures.get(key):
            _copy_to_device(tensors, capture.inputs)
            capture.graph.replay()
            return cast(Result, capture.result)

        inputs = [torch.empty_like(tensor, device=self._device) for tensor in tensors]
        _copy_to_device(tensors, inputs)
        result = function(*inputs)  # This also initialises libraries, which a capture may not.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # Nothing runs here.
            self._captures[key] = _Capture(graph, inputs, function(*inputs))
        return result


def _copy_to_device(tensors: Sequence[Tensor], destinations: Sequence[Tensor]) -> None:
    """Start the copies, which run while the host prepares the next batch."""
    for tensor, destination in zip(tensors, destinations, strict=True):
        if tensor.numel():
            destination.copy_(tensor if tensor.is_cuda else tensor.pin_memory(), non_blocking=True)
