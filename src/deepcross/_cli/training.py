"""One worker's part of ``deepcross train``. Usually it is the only worker."""

import dataclasses
import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from deepcross import _pipeline
from deepcross._cli.inputs import open_job, open_update
from deepcross._cli.output import show, validation_table
from deepcross._data import Dialect
from deepcross._data.readers.paths import digest, list_files
from deepcross._errors import DeepcrossError
from deepcross._model import folder
from deepcross._model.model import Model
from deepcross._settings import Settings
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.distributed import ProcessGroup, joined
from deepcross._training.inherit import inherited
from deepcross._training.plan import choose_device
from deepcross._training.validation import Diverged

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class Request:
    data: list[str]
    valid: list[str] | None
    label: str | None
    settings: Settings
    flags: list[str]  # The settings that were given as flags.
    dialect: Dialect
    out: Path
    older: Path | None
    resume: bool


def run(request: Request, meeting_place: str = "env://") -> None:
    with joined(choose_device(request.settings).type == "cuda", meeting_place) as team:
        if team.is_leader:
            folder.check_destination(request.out)
        else:
            logger.setLevel(logging.ERROR)
        older = folder.load(request.older) if request.older else None
        files = _new_files(request.data, older)
        model, checkpoint = older, None
        if files:
            job, settings = _open(request, files, older)
            checkpoint = _checkpoint(request, job, settings, team)
            try:
                job = dataclasses.replace(job, team=team, checkpoint=checkpoint)
                model = _pipeline.train(job, settings)
            except Diverged:
                if checkpoint:
                    checkpoint.remove()
                raise
    if team.is_leader and model:
        folder.save(model, request.out)
        if checkpoint:
            checkpoint.remove()
        logger.info(f"wrote the model to {request.out}" + ", unchanged" * (model is older))
        show(validation_table(model.validation))


def _new_files(data: list[str], older: Model | None) -> dict[Path, str]:
    """The files to train on, with their digests. None is a copy, or known to the older model."""
    files: dict[str, Path] = {}
    for path in list_files(data):
        if (own := digest(path)) in files:
            logger.warning(f"skipping {path}: it is the same as {files[own]}")
        elif older and own in older.metadata.files:
            logger.warning(f"skipping {path}: the model has already been trained on it")
        else:
            files[own] = path
    return {path: own for own, path in files.items()}


def _open(
    request: Request, files: dict[Path, str], older: Model | None
) -> tuple[_pipeline.Job, Settings]:
    settings, label = request.settings, request.label
    if older:
        settings, columns = inherited(older, settings, request.flags)
        job = open_update(
            list(files), request.valid, label, older, columns, settings, request.dialect
        )
    elif label is None:
        raise DeepcrossError("train needs to know the column of clicks.\nGive it as --label COL.")
    else:
        job = open_job(list(map(str, files)), request.valid, label, settings, request.dialect)
    return dataclasses.replace(job, files=tuple(files.values())), settings


def _checkpoint(
    request: Request, job: _pipeline.Job, settings: Settings, team: ProcessGroup
) -> Checkpoint | None:
    """The leader's checkpoint, once it is clear that every worker has been given the same job."""
    facts = (
        *(job.files, [digest(path) for path in list_files(request.valid or [])], job.columns),
        *(job.older and (job.older.metadata, job.older.calibration), team.size),
        settings.updated({"scratch": "", "threads": "auto"}),
    )
    name = hashlib.sha256(repr(facts).encode()).hexdigest()
    if len(set(team.collect(name))) > 1:
        raise DeepcrossError(
            "the workers were given different data or settings.\n"
            "Give each the same command and all the files: it takes its own share of the rows."
        )
    out = request.out.resolve()
    path = out.with_name(f"{out.name}.checkpoint")
    return Checkpoint(path, name, resume=request.resume) if team.is_leader else None
