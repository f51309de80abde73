"""``deepcross tune``."""

import logging
import math
from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROLES, Flags, read_settings, with_flags
from deepcross._cli.output import show, validation_table
from deepcross._cli.process import needing_extra
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError

SETTINGS_FILE = "tuned.toml"

logger = logging.getLogger("deepcross")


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
    from deepcross._files import atomic_write
    from deepcross._model import folder
    from deepcross._model.model import Model
    from deepcross._pipeline.job import prepare
    from deepcross._pipeline.sources import FileSource
    from deepcross._threads import limit_library_threads

    def save(model: Model) -> None:
        save_model(model)
        with atomic_write(out / SETTINGS_FILE) as draft:
            draft.write_text(model.settings.updated({"scratch": ""}).to_toml(), "utf-8")

    if not 0 <= minutes < math.inf:
        raise DeepcrossError(f"--minutes must be a number of at least 0, not {minutes}.")
    settings = read_settings(config, flags, is_column_of(data, dialect, label))
    valid_source = FileSource(valid, dialect) if valid else None
    with folder.reserve(out) as save_model, limit_library_threads(settings.threads):
        job = prepare(FileSource(data, dialect, label), valid_source, settings)
        assert job is not None  # Only an update can have no job.
        # Saving each new best means that an interrupted search still leaves its result.
        best = _tune.search(job, seconds=60 * minutes, on_best=save)
    logger.info(f"wrote the best model to {out}, and its settings to {out / SETTINGS_FILE}")
    show(validation_table(best.validation))
