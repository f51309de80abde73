"""``deepcross tune``."""

from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROLES, Flags, read_settings, with_flags
from deepcross._cli.output import show, validation_table
from deepcross._dialect import Dialect
from deepcross._extras import needing_extra


@with_flags(*ROLES, "delay", "negative_rate", "seed", "threads", "scratch")
@with_dialect_flags
def tune(
    data: options.Data,
    label: options.LabelColumn,
    out: options.NewModel,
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
    from deepcross._cli.column_names import is_column_of
    from deepcross._pipeline.sources import FileSource

    settings = read_settings(config, flags, is_column_of(data, dialect, label))
    valid_source = FileSource(valid, dialect) if valid else None
    source = FileSource(data, dialect, label)
    best = _tune.tune(source, valid_source, settings, minutes=minutes, out=out)
    show(validation_table(best.validation))
