"""``deepcross train``."""

from typing import Annotated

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
    from deepcross._pipeline.runs import Run
    from deepcross._pipeline.sources import FileSource
    from deepcross._pipeline.workers import execute_on_workers

    source, settings = source_and_settings(
        data, labels=label, targets=target, config=config, flags=flags, dialect=dialect
    )
    run = Run(
        train=source,
        valid=FileSource(valid, dialect) if valid else None,
        settings=settings,
        explicit_settings=list(flags),
        init_model=init_model,
        out=out,
        resume=resume,
    )
    if workers == 1:
        metrics = run.execute()
    else:
        metrics = execute_on_workers(run, workers, worker_context=running)
    if metrics:  # Under torchrun, only the first worker has them.
        show(validation_table(metrics))
