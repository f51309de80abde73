"""Seeded dropout for the autograd trainer, which other threads neither disturb nor notice."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from deepcross.nn import DeepCross

_GPU_GENERATOR_LOCK = threading.Lock()


class _CpuDropout(nn.Dropout):
    """`nn.Dropout`, with a generator of its own."""

    def __init__(self, p: float, generator: torch.Generator) -> None:
        super().__init__(p)
        self._generator = generator

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        kept = torch.empty_like(x).bernoulli_(1 - self.p, generator=self._generator)
        return x * kept.div_(1 - self.p)


@contextmanager
def seeded_dropout(
    networks: Sequence[DeepCross], device: torch.device, seed: int
) -> Iterator[None]:
    """Make the masks follow from `seed`. On a CPU, each network may run on a thread of its own."""
    if device.type == "cpu":
        for number, network in enumerate(networks):
            # The generator keeps 32 bits of a seed, and members' seeds differ by less than 2¹⁶.
            generator = torch.Generator().manual_seed(seed + (number << 16))
            layers: Any = network.deep
            for layer in layers:
                layer.dropout = _CpuDropout(layer.dropout.p, generator)
        yield
        return
    # A CUDA graph draws from the GPU's default generator, so fits take turns to borrow it.
    with _GPU_GENERATOR_LOCK:
        state = torch.cuda.get_rng_state()
        torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            torch.cuda.set_rng_state(state)
