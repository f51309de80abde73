"""A training run that ends in a model in memory. With a checkpoint, it can be resumed."""

from contextlib import nullcontext
from dataclasses import replace

import joblib

from deepcross._errors import DeepcrossError
from deepcross._files import sole_writer
from deepcross._model.model import Model
from deepcross._pipeline.job import prepare
from deepcross._pipeline.runs import job_identity, train_with_checkpoint
from deepcross._pipeline.sources import Source
from deepcross._pipeline.training import SINGLE_PROCESS, OnValidation
from deepcross._settings import Settings
from deepcross._stores import Location
from deepcross._training.checkpoint import Checkpoint


def fit_model(
    train: Source,
    valid: Source | None,
    settings: Settings,
    *,
    init_model: Model | None,
    checkpoint_path: Location | None,
    resume: bool,
    on_validation: OnValidation,
) -> Model:
    """The trained model, or `init_model` itself if the rows hold nothing new to it."""
    if resume and not checkpoint_path:
        raise DeepcrossError("resume=True needs the file to go on from.\nGive it as checkpoint=.")
    with sole_writer(checkpoint_path) if checkpoint_path else nullcontext():
        job = prepare(train, valid, settings, init_model=init_model)
        if job is None:
            assert init_model is not None  # Only an update can have no job.
            return init_model
        checkpoint = None
        if checkpoint_path:
            hashed = replace(job, file_digests=job.file_digests or _digests(train))
            identity = job_identity(hashed, _digests(valid) if valid else (), world_size=1)
            checkpoint = Checkpoint(
                checkpoint_path, identity, resume=resume, scratch=settings.scratch
            )
        model = train_with_checkpoint(job, SINGLE_PROCESS, checkpoint, on_validation)
        if checkpoint:
            checkpoint.remove()
    return model


def _digests(source: Source) -> tuple[str, ...]:
    """Those of its files, or else one of its rows in memory."""
    return source.digests or (joblib.hash(source),)
