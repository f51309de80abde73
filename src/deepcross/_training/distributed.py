"""The workers that train one model together, on `torch.distributed`. Usually there is just one."""

import os
import pickle
import secrets
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.constants import default_pg_timeout
from torch.distributed.rendezvous import rendezvous

from deepcross._errors import DeepcrossError
from deepcross._training.reporting import notes_through_leader
from deepcross._world import LostWorker, World, is_under_torchrun

Value = TypeVar("Value")


@dataclass(frozen=True)
class _Failure:
    """What a worker that has failed sends to an all-gather, in place of its value."""

    error: DeepcrossError | OSError


class _SomeWorkerFailed(Exception):
    """Its argument is the error of the first that did."""


@dataclass(frozen=True)
class ProcessGroup(World):
    """Collective operations. Every worker must call them in the same order."""

    local_world_size: int = 1  # The workers on this machine.

    def all_gather_object(self, value: Value) -> list[Value]:
        if not self.is_distributed:
            return [value]
        own = torch.frombuffer(bytearray(pickle.dumps(value)), dtype=torch.uint8)
        parts = [own.new_empty(length) for length in self._lengths(len(own))]
        parts[self.rank] = own
        with self._sharing([parts]):
            pass
        values = [pickle.loads(part.numpy().data) for part in parts]
        for other in values:
            if isinstance(other, _Failure):
                raise _SomeWorkerFailed(other.error)
        return values

    def all_to_all(self, messages: Sequence[np.ndarray]) -> list[np.ndarray]:
        sent = list(map(len, messages))
        sizes = [others[self.rank] for others in self.all_gather_object(sent)]
        received = torch.empty(sum(sizes), dtype=torch.uint8)
        with _reporting_lost_workers():
            dist.all_to_all_single(
                received, torch.from_numpy(np.concatenate(messages)), sizes, sent
            )
        return [message.numpy() for message in received.split(sizes)]

    @contextmanager
    def reading_together(self) -> Iterator[None]:
        """If one worker fails in the `with` block, all raise its error. Notes go to the leader.

        The block may use only the operations of `World`. Each of those starts with an all-gather,
        so a worker that has failed can answer whichever comes next.
        """
        if not self.is_distributed:
            yield
            return
        try:
            try:
                with notes_through_leader(self):
                    yield
            except LostWorker:
                raise
            except (DeepcrossError, OSError) as error:
                self.all_gather_object(_Failure(error))
        except _SomeWorkerFailed as failed:
            raise failed.args[0] from None

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite each tensor with the leader's."""
        if self.is_distributed:
            with _reporting_lost_workers():
                for tensor in tensors:
                    dist.broadcast(tensor, src=0)

    @contextmanager
    def all_reduce(self, tensor: torch.Tensor) -> Iterator[None]:
        """Sum a tensor over the workers, in place, while the `with` block does other work."""
        with _reporting_lost_workers():
            pending = dist.all_reduce(tensor, async_op=True)
        yield
        with _reporting_lost_workers():
            pending.wait()

    def all_reduce_mean(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each floating-point tensor by its mean over the workers."""
        if self.is_distributed:
            with _reporting_lost_workers():
                for tensor in filter(torch.is_floating_point, tensors):
                    dist.all_reduce(tensor.div_(self.world_size))

    @contextmanager
    def all_gather(self, tensors: Sequence[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
        """Concatenate each tensor with the other workers', while the `with` block does other work.

        The results are in order of rank, and complete after the block. One worker's tensors have
        one length, which may differ from another worker's.
        """
        lengths = self._lengths(len(tensors[0]))
        gathered = [tensor.new_empty(sum(lengths), *tensor.shape[1:]) for tensor in tensors]
        parts = [result.split(lengths) for result in gathered]
        for tensor, by_rank in zip(tensors, parts, strict=True):
            by_rank[self.rank].copy_(tensor)
        with self._sharing(parts):
            yield gathered

    def _lengths(self, own: int) -> list[int]:
        """The length of each worker's next message."""
        lengths = torch.full((self.world_size,), own, device="cpu")
        with self._sharing([lengths.split(1)]):
            pass
        return lengths.tolist()

    @contextmanager
    def _sharing(self, parts: Sequence[Sequence[torch.Tensor]]) -> Iterator[None]:
        """Each of `parts` has a tensor for each rank. Send this worker's, and receive the others'.

        `dist.all_gather` would need them padded to one length, and is half as fast.
        """
        others = [rank for rank in range(self.world_size) if rank != self.rank]
        receives = [dist.P2POp(dist.irecv, part[rank], rank) for part in parts for rank in others]
        sends = [dist.P2POp(dist.isend, part[self.rank], rank) for part in parts for rank in others]
        with _reporting_lost_workers():
            pending = dist.batch_isend_irecv(receives + sends)
        yield
        with _reporting_lost_workers():
            for work in pending:
                work.wait()


def was_restarted() -> bool:
    """Whether torchrun has started this machine's workers again, after one of them failed."""
    return os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"


@contextmanager
def process_group(*, on_gpus: bool, init_method: str = "env://") -> Iterator[ProcessGroup]:
    """Join the group that torchrun's variables describe. Without them, it is a group of one."""
    if not is_under_torchrun() or int(os.environ["WORLD_SIZE"]) == 1:
        yield ProcessGroup()
        return
    group = ProcessGroup(
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        local_world_size=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
    )
    if on_gpus:
        if group.local_world_size > torch.cuda.device_count():
            raise DeepcrossError(
                f"{group.local_world_size} workers need a GPU each, and this machine has "
                f'{torch.cuda.device_count()}.\nStart fewer, or set device = "cpu".'
            )
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    with _reporting_lost_workers():
        backend = "cpu:gloo,cuda:nccl" if on_gpus else "gloo"
        store, _, _ = next(rendezvous(init_method, group.rank, group.world_size))
        store.set_timeout(default_pg_timeout)
        store = PrefixStore(_agree_on_attempt(store, group), store)
        with _batch_scheduling():
            dist.init_process_group(
                backend, store=store, rank=group.rank, world_size=group.world_size
            )
    try:
        yield group
    finally:
        dist.destroy_process_group()


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Threads that start in the `with` block will not interrupt others when they wake, on Linux.

    Gloo's socket thread spins while another thread holds a connection's lock. If no core is free
    and it has interrupted that very thread, it spins for a whole time slice.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    with suppress(OSError):  # A sandbox may forbid it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def _agree_on_attempt(store: Store, group: ProcessGroup) -> str:
    """A name that this attempt's workers share, and that no earlier attempt had.

    Torchrun keeps its store across restarts, with the addresses of dead workers in it. Its count of
    restarts cannot be the name, since each machine has its own:
    https://github.com/pytorch/pytorch/issues/108158. So each worker asks the leader, under a new
    token, and the leader answers until that worker confirms.
    """
    token = secrets.token_hex(8)
    if not group.is_leader:
        store.set(f"question/{group.rank}", token)
        attempt: str = store.get(f"answer/{token}").decode()
        store.set(f"confirmed/{attempt}/{group.rank}", "yes")
        return attempt
    deadline = time.monotonic() + default_pg_timeout.total_seconds()
    for rank in range(1, group.world_size):
        while not store.check([f"confirmed/{token}/{rank}"]):
            if time.monotonic() > deadline:
                raise RuntimeError(f"worker {rank} did not arrive")
            store.set(f"answer/{store.get(f'question/{rank}').decode()}", token)
            time.sleep(0.02)
    return token


@contextmanager
def _reporting_lost_workers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise LostWorker(
            f"lost touch with another worker ({str(error).splitlines()[0]:.150}).\n"
            "Start the job again with --resume."
        ) from None
