"""``deepcross explain``."""

import logging
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROWS, Flags, read_settings, with_flags
from deepcross._cli.output import show, show_json
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._text import table

SHOWN_CROSSES, MAX_TEXT_LENGTH = 10, 40

logger = logging.getLogger("deepcross")


@with_flags(*ROWS)
@with_dialect_flags
def explain(
    model_folder: options.SavedModel,
    data: options.Data,
    out: Annotated[str | None, Option(metavar="FILE", help="The .html report to write.")] = None,
    row: Annotated[
        int, Option(min=1, metavar="N", help="The row whose score is taken apart, from 1.")
    ] = 1,
    output: Annotated[
        str | None,
        Option(metavar="COL", help="The label or target to explain. By default, the first."),
    ] = None,
    events: options.Events = None,
    join: options.FresherTables = None,
    as_json: options.Json = False,
    *,
    flags: Flags,
    dialect: Dialect,
) -> None:
    """Show which feature crosses the model found, and write a report."""
    from deepcross._explain.explanation import Explanation, check_destination
    from deepcross._explain.source import output_index, rows_to_explain
    from deepcross._model import folder
    from deepcross._pipeline import scoring
    from deepcross._pipeline.events import open_events

    if out is not None:
        check_destination(out)
    model, settings = (
        folder.load(model_folder).with_tables(join, dialect),
        read_settings(None, flags),
    )
    index = output_index(model, output)
    log = scoring.open_for([model], data, dialect, settings)
    labelled = scoring.with_label(model, log)
    has_first = scoring.has_labels(labelled)
    source = rows_to_explain(model, labelled, index, has_first=has_first)
    are_own_events = not events and model.encoder.history and has_first
    opened_events = open_events(
        [model], log.parts if are_own_events else events, dialect, partitions=settings.partitions
    )
    chosen_row = []

    def encoded_rows() -> Iterator[Any]:
        """All the rows, from which it keeps the one that `--row` names on the way."""
        rows_before = 0
        for _, rows in model.encoded(source, events=opened_events):
            if rows_before < row <= rows_before + len(rows):
                chosen_row.append(rows.take([row - 1 - rows_before]))
            rows_before += len(rows)
            yield rows
        if not chosen_row:
            raise DeepcrossError(f"{log.name} has {rows_before:,} rows, so --row cannot be {row}.")

    explanation = Explanation(
        model,
        encoded_rows(),
        encode=iter,  # `contributions` gets rows that are already encoded.
        output=output,
        files=log.files_by_digest(),
    )
    contributions = {"row": row} | explanation.contributions(chosen_row)[0]
    for note in explanation.notes:
        logger.info(note)
    if out is not None:
        explanation.save_report(out, contributions)
        logger.info(f"wrote the report to {out}")
    if as_json:
        show_json(explanation.to_dict() | {"contributions": contributions})
    else:
        show(_summary([cross for cross in explanation.crosses if cross["found"]]))


def _summary(crosses: list[dict[str, Any]]) -> str:
    from deepcross._explain.report import shortened
    from deepcross._explain.wording import effect_phrase

    if not crosses:
        return "No crosses found: no pair of columns does clearly more together than alone."
    lines = [("cross", "strength", "for example (association, not cause)")]
    for cross in crosses[:SHOWN_CROSSES]:
        a, b = (shortened(name, MAX_TEXT_LENGTH) for name in cross["features"])
        example = ""
        if cross["value_pairs"]:
            pair = cross["value_pairs"][0]
            one, other = (shortened(value, MAX_TEXT_LENGTH) for value in pair["values"])
            example = f"{a} {one} with {b} {other}: {effect_phrase(pair)}; {pair['rows']:,} rows"
        lines.append((f"{a} x {b}", f"{cross['strength']:.2f}", example))
    return table(lines)
