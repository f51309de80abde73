"""``deepcross train``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.flags import ROLES, Flags, read_settings, with_flags


@with_flags(*ROLES, "negative_rate", "cross", "structure", "plain", "epochs", "seed", "scratch")
def train(
    data: options.Data,
    out: options.NewModel,
    label: Annotated[
        str | None, Option(metavar="COL", help="The column of clicks. Needed, unless with --from.")
    ] = None,
    valid: options.Valid = None,
    config: options.Config = None,
    older: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Go on from this model, on new rows.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on where a stopped job left off.")] = False,
    workers: Annotated[
        int, Option(min=1, max=256, metavar="K", help="Processes to train on this machine.")
    ] = 1,
    *,
    flags: Flags,
    delimiter: options.Delimiter = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
) -> None:
    """Train a model on a click log, and save it as a folder."""
    from deepcross._cli import training
    from deepcross._cli.inputs import read_dialect
    from deepcross._cli.workers import run_on_workers

    settings, dialect = read_settings(config, flags), read_dialect(delimiter, header, encoding)
    named = list(flags)
    request = training.Request(data, valid, label, settings, named, dialect, out, older, resume)
    if workers == 1:
        training.run(request)
    else:
        run_on_workers(request, workers)
