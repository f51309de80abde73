"""Do a task in several processes on this machine, as torchrun would start them.

This process only waits for them, so it spends no time or memory on torch.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.connection import Connection, wait
from typing import TypeVar, cast

from deepcross._errors import DeepcrossError
from deepcross._files import scratch_folder
from deepcross._world import LostWorker, is_under_torchrun

GRACE_SECONDS = 10  # For a stopped worker to remove its scratch files.

Result = TypeVar("Result")
WorkerContext = Callable[[], AbstractContextManager[None]]


def execute_on_workers(
    task: Callable[[str], Result],
    world_size: int,
    *,
    scratch: str,
    worker_context: WorkerContext = nullcontext,
) -> Result:
    """Return the leader's result. If one worker fails, the others are stopped.

    The task is given the `init_method` of the process group. A new process inherits no logging
    setup, so each worker runs inside a `worker_context`.
    """
    if is_under_torchrun():
        raise DeepcrossError("torchrun has already started the workers.\nLeave out --workers.")
    spawn = multiprocessing.get_context("spawn")
    with scratch_folder(scratch) as folder:
        init_method = f"file://{(folder.absolute() / 'rendezvous').as_posix()}"
        processes, pipes = [], []
        outcomes: dict[int, object] = {}
        try:
            for rank in range(world_size):
                pipe, sender = spawn.Pipe(duplex=False)
                with sender:  # Only the worker may hold it open, so that its death closes the pipe.
                    arguments = task, rank, world_size, init_method, worker_context, sender
                    process = spawn.Process(target=_work, args=arguments)
                    process.start()
                processes.append(process)
                pipes.append(pipe)
            outcomes = _outcomes(pipes)
        finally:
            for rank, process in enumerate(processes):
                if rank not in outcomes:
                    process.terminate()
            for process in processes:
                process.join(GRACE_SECONDS)
                process.kill()
    if errors := [outcome for outcome in outcomes.values() if isinstance(outcome, Exception)]:
        raise min(errors, key=lambda error: isinstance(error, LostWorker))  # That is a symptom.
    return cast(Result, outcomes[0])


def _outcomes(pipes: Sequence[Connection]) -> dict[int, object]:
    """Each rank's result or error. After an error, the others have a short time to report."""
    outcomes: dict[int, object] = {}
    waiting, timeout = list(pipes), None
    while waiting and (ready := wait(waiting, timeout)):
        rank = pipes.index(ready[0])
        waiting.remove(pipes[rank])
        try:
            outcomes[rank] = pipes[rank].recv()
        except EOFError:
            message = f"worker {rank} was stopped.\nStart the job again with --resume."
            return outcomes | {rank: DeepcrossError(message)}
        if isinstance(outcomes[rank], Exception):
            timeout = GRACE_SECONDS
    return outcomes


def _work(
    task: Callable[[str], object],
    rank: int,
    world_size: int,
    init_method: str,
    worker_context: WorkerContext,
    parent: Connection,
) -> None:
    os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(rank)
    os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(world_size)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with worker_context():
        try:
            outcome = task(init_method)
        except (DeepcrossError, OSError) as error:
            outcome = error
    parent.send(outcome)


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGINT)
