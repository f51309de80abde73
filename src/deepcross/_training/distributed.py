"""The workers that train one model together, on `torch.distributed`. Usually there is just one."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from deepcross._errors import DeepcrossError

Value = TypeVar("Value")


@dataclass(frozen=True)
class ProcessGroup:
    """Every worker must call these methods in the same order."""

    rank: int = 0
    size: int = 1
    neighbours: int = 1  # Workers on this machine, with this one.

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def share(self) -> slice:
        """This worker's rows of a block."""
        return slice(self.rank, None, self.size)

    def agree(self, decide: Callable[[], Value]) -> Value:
        """What the leader decides, so that no worker's rounding sends it another way."""
        box: list[Any] = [decide() if self.is_leader else None]
        if self.size > 1:
            with _staying_in_touch():
                dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
        return cast(Value, box[0])

    def collect(self, value: Value) -> list[Value]:
        values = [value] * self.size
        if self.size > 1:
            with _staying_in_touch():
                dist.all_gather_object(values, value)
        return values

    def follow(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite each tensor with the leader's."""
        for tensor in tensors if self.size > 1 else ():
            with _staying_in_touch():
                dist.broadcast(tensor, src=0)

    @contextmanager
    def summing(self, tensor: torch.Tensor) -> Iterator[None]:
        """Sum a tensor over the workers, in place, while the block does other work."""
        with _staying_in_touch():
            pending = dist.all_reduce(tensor, async_op=True)
        yield
        with _staying_in_touch():
            pending.wait()

    def average(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            if tensor.is_floating_point():
                with self.summing(tensor.div_(self.size)):
                    pass

    def gather(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Join each tensor to the other workers', by rank. A worker's tensors have one length."""
        own, lengths = len(tensors[0]), torch.zeros(self.size, dtype=torch.int64)
        with _staying_in_touch():
            dist.all_gather(list(lengths.split(1)), torch.tensor([own]))
            wholes = [tensor.new_empty(int(lengths.sum()), *tensor.shape[1:]) for tensor in tensors]
            for whole, tensor in zip(wholes, tensors, strict=True):
                # `all_gather` would need the parts padded to one length, and take twice as long.
                copies = torch.cat([tensor] * self.size)
                dist.all_to_all_single(whole, copies, lengths.tolist(), [own] * self.size)
        return wholes


@contextmanager
def joined(on_gpus: bool, meeting_place: str = "env://") -> Iterator[ProcessGroup]:
    """The team that the variables of torchrun describe, or else a team of one."""
    if (size := int(os.environ.get("WORLD_SIZE", 1))) == 1 or "RANK" not in os.environ:
        yield ProcessGroup()
        return
    team = ProcessGroup(int(os.environ["RANK"]), size, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if on_gpus:
        if team.neighbours > torch.cuda.device_count():
            raise DeepcrossError(
                f"{team.neighbours} workers need a GPU each, and this machine has "
                f'{torch.cuda.device_count()}.\nStart fewer, or set device = "cpu".'
            )
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    with _staying_in_touch():
        backend = "cpu:gloo,cuda:nccl" if on_gpus else "gloo"
        dist.init_process_group(backend, meeting_place, rank=team.rank, world_size=size)
    try:
        yield team
    finally:
        dist.destroy_process_group()


@contextmanager
def _staying_in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DeepcrossError(
            f"lost touch with another worker ({str(error).splitlines()[0]:.150}).\n"
            "Start the job again with --resume."
        ) from None
