"""``deepcross predict``."""

import logging
from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROWS, Flags, read_settings, with_flags
from deepcross._dialect import Dialect
from deepcross._stores import locate

logger = logging.getLogger("deepcross")


@with_flags(*ROWS)
@with_dialect_flags
def predict(
    model_folder: options.SavedModel,
    data: options.Data,
    out: Annotated[str, Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    keep: Annotated[
        list[str] | None, Option(metavar="C,C", help="Input columns to copy, such as an id.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="Copy text as it is, even if a spreadsheet would run it.")
    ] = False,
    events: options.Events = None,
    join: options.FresherTables = None,
    *,
    flags: Flags,
    dialect: Dialect,
) -> None:
    """Write each row's probabilities and predictions, in input order."""
    from deepcross._cli import scores
    from deepcross._data import names
    from deepcross._model import folder
    from deepcross._pipeline.events import open_events
    from deepcross._pipeline.scoring import open_for

    model = folder.load(model_folder).with_tables(join, dialect)
    settings, path = read_settings(None, flags), locate(out)
    log = open_for([model], data, dialect, settings)
    scores.check_destination(
        path, inputs=[*log.parts, *data, *(join or []), model_folder], feeds=events or []
    )
    wanted = options.split(keep or [], is_whole=lambda value: names.is_among(value, log.columns))
    spellings = names.match(wanted, log.columns)
    kept = [spellings.get(name, name) for name in wanted]
    opened_events = open_events([model], events, dialect, partitions=settings.partitions)
    scored = model.scores(log, kept, opened_events)
    rows = scores.write(scored, path, kept=kept, outputs=model.targets.output_names, exact=exact)
    logger.info(f"wrote {rows:,} {'score' if rows == 1 else 'scores'} to {out}")
