"""``deepcross serve``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._dialect import Dialect
from deepcross._extras import needing_extra
from deepcross._files import local_copy
from deepcross._stores import Location, Uri, local_path, locate


@with_dialect_flags
def serve(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="An exported file, or a model folder. One in a store is read only at the start.",
        ),
    ],
    host: Annotated[str, Option(metavar="ADDRESS", help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The name in /v2/models/NAME. Default: the file's."),
    ] = None,
    workers: Annotated[int, Option(min=1, max=256, metavar="K", help="Processes to run.")] = 1,
    allow_schema_change: Annotated[
        bool,
        Option(
            "--allow-schema-change",
            help="Load a new model even if it has a new or changed column, or lacks an output.",
        ),
    ] = False,
    events: Annotated[
        str | None, Option(metavar="DIR", help="A folder in which files of labelled rows arrive.")
    ] = None,
    *,
    dialect: Dialect,
) -> None:
    """Serve a model over HTTP. With DEEPCROSS_TOKEN set, requests need that bearer token."""
    with needing_extra("serve"):
        from deepcross._serve import server
        from deepcross._serve.live_model import EventSource

    source = None if events is None else EventSource(local_path(events, "--events"), dialect)
    with _on_this_machine(locate(model)) as path:
        server.run(
            path,
            host=host,
            port=port,
            name=name or path.resolve().name.removesuffix(".onnx"),
            workers=workers,
            allow_schema_change=allow_schema_change,
            events=source,
        )


@contextmanager
def _on_this_machine(model: Location) -> Iterator[Path]:
    """The model, or its copy if it is in a store, with the data file that a large one has."""
    with local_copy(model) as path:
        if isinstance(model, Uri):
            for other in model.parent.iterdir():
                if other.name.startswith(f"{model.name}.") and other.suffix == ".data":
                    other.download(path.with_name(other.name))
        yield path
