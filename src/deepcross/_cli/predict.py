"""``deepcross predict``."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._dialect import Dialect

logger = logging.getLogger("deepcross")


@with_dialect_flags
def predict(
    model_folder: options.SavedModel,
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    keep: Annotated[
        list[str] | None, Option(metavar="C,C", help="Input columns to copy, such as an id.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="Copy text as it is, even if a spreadsheet would run it.")
    ] = False,
    events: options.Events = None,
    join: options.FresherTables = None,
    *,
    dialect: Dialect,
) -> None:
    """Write each row's click probability, in input order."""
    from deepcross._cli import scores
    from deepcross._data import names
    from deepcross._data.readers.paths import list_event_files, list_files
    from deepcross._model import folder
    from deepcross._pipeline.events import open_events
    from deepcross._pipeline.scoring import open_for

    model = folder.load(model_folder).with_tables(join, dialect)
    inputs = [
        *list_files([*data, *(join or [])]),
        *model_folder.iterdir(),
        *list_event_files(events or []),
    ]
    scores.check_destination(out, inputs=inputs)
    log = open_for(model, data, dialect)
    wanted = options.split(keep or [], is_whole=lambda value: names.is_among(value, log.columns))
    spellings = names.match(wanted, log.columns)
    kept = [spellings.get(name, name) for name in wanted]
    scored = model.scores(log, kept, open_events([model], events, dialect))
    rows = scores.write(scored, out, kept=kept, output=model.target.output_name, exact=exact)
    logger.info(f"wrote {rows:,} {'score' if rows == 1 else 'scores'} to {out}")
