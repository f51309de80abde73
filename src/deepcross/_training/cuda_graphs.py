"""Run a function of tensors on the training device, on a GPU as one CUDA graph.

A step is a few hundred short kernels, and launching each from Python takes far longer than running
it. A graph launches them all at once.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


class _Recording(NamedTuple, Generic[Result]):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Result


class CudaGraphRunner(Generic[Result]):
    """Calls one function, which may read no value on the host and must keep its state in place.

    Each set of shapes is recorded once, so there should be few. A result lasts until the next call.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._recordings: dict[tuple[torch.Size, ...], _Recording[Result]] = {}

    def __call__(self, function: Callable[..., Result], *tensors: Tensor) -> Result:
        if self._device.type != "cuda":
            return function(*tensors)
        shapes = tuple(tensor.shape for tensor in tensors)
        if recording := self._recordings.get(shapes):
            _send(tensors, recording.inputs)
            recording.graph.replay()
            return recording.result

        inputs = [torch.empty_like(tensor, device=self._device) for tensor in tensors]
        _send(tensors, inputs)
        result = function(*inputs)  # This also sets the libraries up, which a graph may not do.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # It runs nothing.
            self._recordings[shapes] = _Recording(graph, inputs, function(*inputs))
        return result


def _send(tensors: tuple[Tensor, ...], places: list[Tensor]) -> None:
    """Start the copies, which run while the host prepares the next batch."""
    for tensor, place in zip(tensors, places, strict=True):
        place.copy_(tensor if tensor.is_cuda else tensor.pin_memory(), non_blocking=True)
