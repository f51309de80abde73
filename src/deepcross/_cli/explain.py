"""``deepcross explain``."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deepcross._cli import options
from deepcross._cli.output import show, show_json, table
from deepcross._errors import DeepcrossError

SHOWN_CROSSES, LONGEST_TEXT = 10, 40

logger = logging.getLogger("deepcross")


def explain(
    model_folder: options.SavedModel,
    data: options.Data,
    out: Annotated[Path | None, Option(metavar="FILE", help="The .html report to write.")] = None,
    row: Annotated[
        int, Option(min=1, metavar="N", help="The row whose score is taken apart, from 1.")
    ] = 1,
    as_json: options.Json = False,
    delimiter: options.Delimiter = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
) -> None:
    """Show which feature crosses the model found, and write a report."""
    from deepcross._cli.inputs import open_for, read_dialect
    from deepcross._data.readers.paths import digest, list_files
    from deepcross._explain.explanation import Explanation, check_destination
    from deepcross._model import folder

    if out:
        check_destination(out)
    model = folder.load(model_folder)
    log = open_for(model, data, read_dialect(delimiter, header, encoding))
    labelled, chosen = model.label.name in log.columns, []

    def batches() -> Iterator[Any]:
        before = 0
        for _, rows in model.encoded(log, labelled=labelled):
            if before < row <= before + len(rows):
                chosen.append(rows.take([row - 1 - before]))
            before += len(rows)
            yield rows
        if not chosen:
            raise DeepcrossError(f"{log.name} has {before:,} rows, so --row cannot be {row}.")

    is_fresh = set(map(digest, list_files(data))).isdisjoint(model.metadata.files)
    explanation = Explanation(model, batches(), iter, is_fresh=is_fresh)
    shares = {"row": row} | explanation.contributions(chosen)[0]
    for note in explanation.notes:
        logger.info(note)
    if out:
        explanation.save_report(out, shares)
        logger.info(f"wrote the report to {out}")
    if as_json:
        show_json(explanation.to_dict() | {"contributions": shares})
    else:
        show(_summary([cross for cross in explanation.crosses if cross["found"]]))


def _summary(crosses: list[dict[str, Any]]) -> str:
    from deepcross._explain.report import shortened

    if not crosses:
        return "No crosses found: no pair of columns does clearly more together than alone."
    lines = [("cross", "strength", "for example (association, not cause)")]
    for cross in crosses[:SHOWN_CROSSES]:
        (a, b), example = (shortened(name, LONGEST_TEXT) for name in cross["features"]), ""
        for pair in cross["value_pairs"][:1]:
            one, other = (shortened(value, LONGEST_TEXT) for value in pair["values"])
            example = (
                f"{a} {one} with {b} {other}: "
                f"{pair['odds_ratio']:.2f}x the odds; {pair['rows']:,} rows"
            )
        lines.append((f"{a} x {b}", f"{cross['strength']:.2f}", example))
    return table(lines)
