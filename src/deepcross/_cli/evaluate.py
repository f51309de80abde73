"""``deepcross evaluate``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import Flags, read_settings, with_flags
from deepcross._cli.output import show, show_json
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError

if TYPE_CHECKING:
    from deepcross._model.model import Model

GATE_FAILED = 3  # The exit code.


def _gate_option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="The gate: exit with 3 on failure")


@with_flags("negative_rate", "allow_seen")
@with_dialect_flags
def evaluate(
    model_folder: options.SavedModel,
    data: options.Data,
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give figures for each value or range. May be repeated."),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Give AUC within groups, and resample by them. Default: the model's group column.",
        ),
    ] = None,
    events: options.Events = None,
    *,
    flags: Flags,
    against: Annotated[
        Path | None, _gate_option("MODEL", "Fail if clearly worse than this model.")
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
    from deepcross._cli import evaluation_output
    from deepcross._cli.inputs import open_for
    from deepcross._model import folder
    from deepcross._pipeline.events import open_events

    if against and against_column is not None:
        raise DeepcrossError(
            "--against and --against-column each name a baseline.\nGive one, or run evaluate twice."
        )
    calibration_range = None if calibration is None else _read_range(calibration)
    settings = read_settings(None, flags)
    model = folder.load(model_folder)
    other = folder.load(against) if against else None
    models = [model, other] if other else [model]
    evaluation = _evaluation.evaluate(
        model,
        open_for(model, data, dialect),
        by=by or (),
        group=group,
        negative_rate=settings.negative_rate,
        allow_seen=settings.allow_seen,
        against=other or against_column,
        calibration=calibration_range,
        files=_training_files(models, data, dialect),
        events=open_events(models, events, dialect),
    )
    if as_json:
        show_json(evaluation_output.as_json(evaluation))
    else:
        show(evaluation_output.as_text(evaluation, baseline_name=str(against or against_column)))
    if evaluation.failed:
        raise Exit(GATE_FAILED)


def _read_range(text: str) -> tuple[float, float]:
    error = DeepcrossError(
        f'--calibration takes two numbers from 0 up, the lower first, not "{text}".\n'
        "For example: --calibration 0.9,1.1"
    )
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise error from None
    if not 0 <= low < high:
        raise error
    return low, high


def _training_files(
    models: Sequence[Model], data: Sequence[str], dialect: Dialect
) -> dict[str, str]:
    """The names of the files in `data` that one of the models was trained on, by digest."""
    from deepcross._cli.inputs import open_for
    from deepcross._data.readers.paths import digest, list_files

    known = {file_digest for model in models for file_digest in model.metadata.file_digests}
    files = {}
    for path in list_files(data):
        if (file_digest := digest(path)) in known:
            try:
                open_for(models[0], [str(path)], dialect)
            except DeepcrossError:
                continue  # It has no rows. The empty parts of a daily job are alike every day.
            files[file_digest] = str(path)
    return files
