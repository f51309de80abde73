"""``deepcross evaluate``."""

from typing import Annotated, Any

from typer import Exit, Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROWS, Flags, read_settings, with_flags
from deepcross._cli.output import show, show_json
from deepcross._dialect import Dialect
from deepcross._text import table

GATE_FAILED = 3  # The exit code.


def _gate_option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="The gate: exit with 3 on failure")


@with_flags(*ROWS, "negative_rate", "allow_seen")
@with_dialect_flags
def evaluate(
    model_folder: options.SavedModel,
    data: options.Data,
    label: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The column of clicks, or of the first output. Default: as in training.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give figures for each value or range. May be repeated."),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Measure the order within groups, and resample by them. "
            "Default: the model's group column.",
        ),
    ] = None,
    top: Annotated[
        int | None,
        Option(metavar="K", help="The ranks that NDCG, MRR and recall look at. Default: 10."),
    ] = None,
    events: options.Events = None,
    join: options.FresherTables = None,
    *,
    flags: Flags,
    against: Annotated[
        str | None, _gate_option("MODEL", "Fail if clearly worse than this model.")
    ] = None,
    against_column: Annotated[
        str | None, _gate_option("COL", "Fail if clearly worse than these logged scores.")
    ] = None,
    calibration: Annotated[
        str | None,
        _gate_option(
            "LOW,HIGH",
            "Fail if predicted over observed clicks is outside this range. "
            "Default in a comparison: 0.8,1.25, with allowances.",
        ),
    ] = None,
    as_json: options.Json = False,
    dialect: Dialect,
) -> None:
    """Measure a model on rows whose clicks are known."""
    from deepcross import _evaluation
    from deepcross._evaluation import plain
    from deepcross._evaluation.gate import read_range
    from deepcross._evaluation.tables import evaluation_tables
    from deepcross._model import folder
    from deepcross._pipeline.events import open_events
    from deepcross._pipeline.scoring import open_for, with_label, with_label_of

    calibration_range = None if calibration is None else read_range(calibration)
    settings = read_settings(None, flags)
    model = folder.load(model_folder).with_tables(join, dialect)
    other = None if against is None else folder.load(against)
    models = [model, other] if other else [model]
    rows = with_label(model, open_for(models, data, dialect, settings), label)
    evaluation = _evaluation.evaluate(
        model,
        rows,
        by=by or (),
        group=group,
        top=top,
        negative_rate=settings.negative_rate,
        allow_seen=settings.allow_seen,
        against=other,
        against_column=against_column,
        calibration=calibration_range,
        files=rows.log.files_by_digest(),
        events=with_label_of(
            rows, open_events(models, events, dialect, partitions=settings.partitions)
        ),
    )
    if as_json:
        show_json(plain.as_json(evaluation))
    else:
        tables = evaluation_tables(evaluation, baseline_name=str(against or against_column))
        show("\n\n".join(table(one.rows) for one in tables))
    if evaluation.failed:
        raise Exit(GATE_FAILED)
