"""A training run that ends in a model folder. It can be resumed, and shared among workers."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from deepcross._data.readers.shares import different_jobs
from deepcross._errors import DeepcrossError
from deepcross._model import folder
from deepcross._model.model import Model, Validation
from deepcross._model.serialization import weights_digest
from deepcross._pipeline import training
from deepcross._pipeline.job import Job, prepare
from deepcross._pipeline.sources import FileSource
from deepcross._settings import Settings
from deepcross._stores import PathOrUri, locate
from deepcross._tables import stored
from deepcross._threads import limit_library_threads
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.distributed import ProcessGroup, process_group, was_restarted
from deepcross._training.plan import choose_device
from deepcross._training.validation import Diverged

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Run:
    """What the user asked for."""

    train: FileSource
    valid: FileSource | None = None
    settings: Settings
    explicit_settings: Collection[str] = ()  # See `prepare`.
    init_model: PathOrUri | None = None
    out: PathOrUri
    resume: bool = False

    def execute(self, init_method: str) -> Validation | None:
        """Do this worker's part. The leader saves the model and returns its validation metrics."""
        on_gpus = choose_device(self.settings).type == "cuda"
        with limit_library_threads(self.settings.threads), ExitStack() as until_saved:
            with process_group(on_gpus=on_gpus, init_method=init_method) as group:
                if not group.is_leader:
                    logger.setLevel(logging.ERROR)
                with group.reading_together():
                    if group.is_leader:
                        # First, since it also guards the checkpoint and a model updated in place.
                        save = until_saved.enter_context(folder.reserve(self.out))
                    init_model = None if self.init_model is None else folder.load(self.init_model)
                    self._check_same_command(init_model, group)
                    valid = replace(self.valid, world=group) if self.valid else None
                    job = prepare(
                        replace(self.train, world=group),
                        valid,
                        self.settings,
                        init_model=init_model,
                        explicit_settings=self.explicit_settings,
                    )
                    checkpoint = self._checkpoint(job, valid, group) if job else None
                model = train_with_checkpoint(job, group, checkpoint) if job else init_model
            if not group.is_leader:
                return None
            assert model is not None  # Only an update can have no job.
            save(model)
            if checkpoint:
                checkpoint.remove()
        logger.info(f"wrote the model to {self.out}{', unchanged' if model is init_model else ''}")
        return model.validations

    def _check_same_command(self, init_model: Model | None, group: ProcessGroup) -> None:
        """Workers that would not take the same steps must not start to exchange rows."""
        facts = (
            _shared_settings(self.settings),
            sorted(self.explicit_settings),
            (self.train.label, self.train.is_number, self.train.dialect, self.valid is None),
            init_model and init_model.metadata.runs,
        )
        if len(set(group.all_gather_object(repr(facts)))) > 1:
            raise different_jobs()

    def _checkpoint(
        self, job: Job, valid: FileSource | None, group: ProcessGroup
    ) -> Checkpoint | None:
        """The leader's checkpoint, once it is clear that all workers were given the same job."""
        identity = job_identity(job, valid.digests if valid else (), group.world_size)
        if len(set(group.all_gather_object(identity))) > 1:
            raise different_jobs()
        is_restart = any(group.all_gather_object(was_restarted()))
        if not group.is_leader:
            return None
        out, scratch = locate(self.out).resolve(), job.settings.scratch
        path = out.parent / f"{out.name}.checkpoint"
        if is_restart and not self.resume:
            with suppress(DeepcrossError):  # The last attempt may have ended before it wrote one.
                return Checkpoint(path, identity, resume=True, scratch=scratch)
        return Checkpoint(path, identity, resume=self.resume, scratch=scratch)


def job_identity(job: Job, valid_digests: Sequence[str], world_size: int) -> str:
    """A hash of all that decides the result."""
    facts = {
        "train": job.file_digests,
        "valid": valid_digests,
        "columns": job.columns,
        "tables": list(map(stored.content_digest, job.tables)),
        "settings": _shared_settings(job.settings),
        "init_model": job.init_model
        and (weights_digest(job.init_model), repr(job.init_model.targets)),
        "world_size": world_size,
    }
    return hashlib.sha256(json.dumps(facts, default=dataclasses.asdict).encode()).hexdigest()


def _shared_settings(settings: Settings) -> Settings:
    """Each machine may have its own folder and cores."""
    return settings.updated({"scratch": "", "threads": "auto"})


def train_with_checkpoint(
    job: Job,
    group: ProcessGroup,
    checkpoint: Checkpoint | None,
    on_validation: training.OnValidation = lambda _: None,
) -> Model:
    """Train. A job that diverges loses its checkpoint, since it would only diverge again."""
    try:
        return training.train(job, group=group, checkpoint=checkpoint, on_validation=on_validation)
    except Diverged:
        if checkpoint:
            checkpoint.remove()
        raise
