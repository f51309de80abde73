"""Execute a run in several processes on this machine, as torchrun would start them."""

import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.queues import SimpleQueue

from torch.multiprocessing.spawn import ProcessExitedException, start_processes

from deepcross._errors import DeepcrossError
from deepcross._files import scratch_folder
from deepcross._model.model import Validation
from deepcross._pipeline.runs import Run
from deepcross._training.distributed import is_under_torchrun

GRACE_SECONDS = 10  # For a stopped worker to remove its scratch files.

WorkerContext = Callable[[], AbstractContextManager[None]]


def execute_on_workers(
    run: Run, world_size: int, *, worker_context: WorkerContext = nullcontext
) -> Validation:
    """Return the model's validation metrics. If one worker fails, the others are stopped.

    A new process inherits no logging setup, so each worker runs inside a `worker_context`.
    """
    if is_under_torchrun():
        raise DeepcrossError("torchrun has already started the workers.\nLeave out --workers.")
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    spawn = multiprocessing.get_context("spawn")
    results: SimpleQueue[Validation] = spawn.SimpleQueue()
    errors: SimpleQueue[str] = spawn.SimpleQueue()
    with scratch_folder(run.settings.scratch) as scratch:
        init_method = f"file://{(scratch.absolute() / 'rendezvous').as_posix()}"
        arguments = run, world_size, init_method, worker_context, results, errors
        workers = start_processes(_work, arguments, nprocs=world_size, join=False)
        try:
            while not workers.join():
                pass
        except ProcessExitedException as ending:
            cause = f"worker {ending.error_index} was stopped.\nStart the job again with --resume."
            raise DeepcrossError(cause if errors.empty() else errors.get()) from None
        finally:
            for process in workers.processes:
                process.terminate()
                process.join(GRACE_SECONDS)
                process.kill()
    return results.get()


def _work(
    rank: int,
    run: Run,
    world_size: int,
    init_method: str,
    worker_context: WorkerContext,
    results: "SimpleQueue[Validation]",
    errors: "SimpleQueue[str]",
) -> None:
    os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(rank)
    os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(world_size)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
    with worker_context():
        try:
            if metrics := run.execute(init_method):
                results.put(metrics)
        except DeepcrossError as error:
            errors.put(str(error))
            sys.exit(1)
