"""The server's processes: the socket, the workers, and the export of a model folder."""

import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from uvicorn.supervisors import Multiprocess

from deepcross._errors import DeepcrossError
from deepcross._files import scratch_folder
from deepcross._runtime import Scorer
from deepcross._serve import connections
from deepcross._serve.app import Options, Service
from deepcross._serve.live_model import EventSource, check_events
from deepcross._serve.watch import ModelWatcher, run_periodically
from deepcross._threads import cores

TOKEN_VARIABLE = "DEEPCROSS_TOKEN"

logger = logging.getLogger("deepcross")


def run(
    model: Path,
    *,
    host: str,
    port: int,
    name: str,
    workers: int,
    allow_schema_change: bool,
    events: EventSource | None,
) -> None:
    """Serve until SIGTERM or Ctrl-C, and then let running requests finish."""
    if not model.exists():
        raise DeepcrossError(f"{model} does not exist.\nGive an .onnx file or a model folder.")
    if events and not events.folder.is_dir():
        raise DeepcrossError(
            f"{events.folder} is not a folder.\nGive --events the one in which event files arrive."
        )
    if "/" in name:
        raise DeepcrossError(f'the name "{name}" cannot be part of a route.\nGive --name another.')
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if TOKEN_VARIABLE in os.environ and not token:
        raise DeepcrossError(
            f"{TOKEN_VARIABLE} is set but empty.\nGive it a token, or unset it to serve everyone."
        )
    with scratch_folder("") as scratch, _exported(model, scratch) as path:
        options = Options(
            path=path,
            name=name,
            token=token,
            threads=cores(workers),
            allow_schema_change=allow_schema_change,
            shared_folder=scratch,
            events=events,
        )
        app: Starlette | Callable[[], Starlette]
        if workers == 1:
            service = Service(options)
            app, has_history = service.app(), bool(service.model.served.scorer.history)
        else:
            # Report a bad file once, here, and not once in each worker.
            has_history = _check_file(path, events)
            app = partial(_worker_app, options)
        config = uvicorn.Config(
            app,
            factory=workers > 1,
            workers=workers,
            log_level="warning",
            http=connections.Connection,
            loop=f"{connections.__name__}:new_loop",
            ws="none",
            timeout_graceful_shutdown=60,
            timeout_worker_healthcheck=600,  # Loading a large model keeps a worker from answering.
        )
        with _listen(host, port) as listener:
            logger.info(f'serving "{name}" at http://{host}:{listener.getsockname()[1]}')
            if has_history and not events:
                logger.warning(
                    "the model counts recent clicks, and scores better if given --events"
                )
            # Uvicorn raises SIGTERM again after a graceful shutdown. Exit with 0, and clean up.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            if workers == 1:
                uvicorn.Server(config).run([listener])
            else:
                Multiprocess(config, sockets=[listener]).run()


def _check_file(path: Path, events: EventSource | None) -> bool:
    """Refuse a file that cannot be served. Returns whether its model has history."""
    check_events(scorer := Scorer(path), events)
    return scorer.history is not None


def _worker_app(options: Options) -> Starlette:
    """Set up a new worker process, and create its app."""
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return Service(options).app()


def _exit_with_parent() -> None:
    """Stop this worker when its parent process dies, since an orphan would keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise DeepcrossError(
            f"cannot listen on {host}:{port}: {error.strerror}.\nGive another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _exported(model: Path, scratch: Path) -> Iterator[Path]:
    """Yield the ONNX file to serve. A model folder is exported now, and whenever it changes."""
    if not model.is_dir():
        yield model
        return
    path = scratch / "model.onnx"
    watcher = ModelWatcher(model / "manifest.json", parts="*")

    def export_if_changed() -> None:
        try:
            if watcher.has_changed():
                with watcher.loading():
                    _export(model, path)
        except (DeepcrossError, OSError) as error:
            logger.warning(f"still serving the old model: {error}")

    _export(model, path)
    with run_periodically(export_if_changed):
        yield path


def _export(folder: Path, path: Path) -> None:
    """Export in another process, so that this one never imports torch."""
    command = [sys.executable, "-P", "-m", "deepcross", "export", "--out", path, "--", folder]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise DeepcrossError(done.stderr.strip().removeprefix("error: "))
