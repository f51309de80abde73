"""``deepcross train``."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROLES, Flags, with_flags
from deepcross._cli.output import show, validation_table
from deepcross._cli.process import running
from deepcross._dialect import Dialect


@with_flags(
    *ROLES,
    "delay",
    "negative_rate",
    "allow_seen",
    "recipe",
    "cross",
    "structure",
    "plain",
    "epochs",
    "seed",
    "threads",
    "scratch",
)
@with_dialect_flags
def train(
    data: options.Data,
    out: options.NewModel,
    label: options.Labels = None,
    target: options.Targets = None,
    valid: options.Valid = None,
    config: options.Config = None,
    init_model: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Go on from this model, on new rows.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on where a stopped job left off.")] = False,
    workers: Annotated[
        int, Option(min=1, max=256, metavar="K", help="Processes to train on this machine.")
    ] = 1,
    *,
    flags: Flags,
    dialect: Dialect,
) -> None:
    """Train a model on a click log, and save it as a folder."""
    from deepcross._cli.sources import source_and_settings
    from deepcross._pipeline.sources import FileSource
    from deepcross._pipeline.workers import execute_on_workers

    source, settings = source_and_settings(
        data, labels=label, targets=target, config=config, flags=flags, dialect=dialect
    )
    task = partial(
        _execute,
        train=source,
        valid=FileSource(valid, dialect) if valid else None,
        settings=settings,
        explicit_settings=list(flags),
        init_model=init_model,
        out=out,
        resume=resume,
    )
    if workers == 1:
        figures = task("env://")
    else:
        figures = execute_on_workers(
            task, workers, scratch=settings.scratch, worker_context=running
        )
    if figures:  # Under torchrun, only the first worker has them.
        show(figures)


def _execute(init_method: str, **fields: Any) -> str:
    """One worker's part of a `Run`, and the leader's table of figures. Only this needs torch."""
    from deepcross._pipeline.runs import Run

    metrics = Run(**fields).execute(init_method)
    return validation_table(metrics) if metrics else ""
