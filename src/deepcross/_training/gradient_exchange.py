"""Sum a network's gradients over the workers, while the backward pass is still making them."""

import collections
import threading
from contextlib import ExitStack

import torch

from deepcross._training.distributed import ProcessGroup

MIN_MESSAGE_ITEMS = 2**16  # A smaller layer waits for the last message, since each has its cost.


class GradientExchange:
    """`chunks` has a row of gradients for each thread, and `total` receives everyone's sum."""

    def __init__(self, group: ProcessGroup, chunks: torch.Tensor) -> None:
        self._group, self._chunks = group, chunks
        self.total = chunks[:1].float()  # In float32 this is the first chunk's own row.
        self._lock = threading.Lock()
        self._ready = collections.Counter[tuple[int, int]]()  # How many chunks have each range.
        self._pending = ExitStack()

    def on_ready(self, start: int, stop: int) -> None:
        """Each thread calls this with the same ranges in the same order. The last one sends."""
        if stop - start >= MIN_MESSAGE_ITEMS:
            with self._lock:
                self._ready[start, stop] += 1
                if self._ready[start, stop] == len(self._chunks):
                    self._send(start, stop)

    def send_rest(self) -> None:
        """Send the ranges that `on_ready` has not."""
        done, size = 0, self.total.shape[1]
        for start, stop in [*sorted(self._ready), (size, size)]:
            if done < start:
                self._send(done, start)
            done = stop
        self._ready.clear()

    def wait(self) -> None:
        """Return once `total` is complete."""
        self._pending.close()

    def _send(self, start: int, stop: int) -> None:
        total, (first, *others) = self.total[0, start:stop], self._chunks[:, start:stop]
        total.copy_(first)
        for other in others:
            total += other
        self._pending.enter_context(self._group.all_reduce(total))
