"""``deepcross tune``."""

from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROLES, Flags, with_flags
from deepcross._cli.output import show, validation_table
from deepcross._dialect import Dialect
from deepcross._extras import needing_extra


@with_flags(*ROLES, "delay", "negative_rate", "seed", "threads", "scratch")
@with_dialect_flags
def tune(
    data: options.Data,
    out: options.NewModel,
    label: options.Labels = None,
    target: options.Targets = None,
    minutes: Annotated[
        float, Option(metavar="N", help="Time to search for. The first trial always finishes.")
    ] = 10,
    valid: options.Valid = None,
    config: options.Config = None,
    *,
    flags: Flags,
    dialect: Dialect,
) -> None:
    """Search for better settings, and save the best model with its settings."""
    with needing_extra("tune"):
        from deepcross import _tune
    from deepcross._cli.sources import source_and_settings
    from deepcross._pipeline.sources import FileSource

    source, settings = source_and_settings(
        data, labels=label, targets=target, config=config, flags=flags, dialect=dialect
    )
    valid_source = FileSource(valid, dialect) if valid else None
    best = _tune.tune(source, valid_source, settings, minutes=minutes, out=out)
    show(validation_table(best.validations))
