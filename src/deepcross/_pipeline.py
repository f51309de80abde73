"""From a log and settings to a model."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from deepcross._data import Column, Label
from deepcross._dataset.builder import DatasetBuilder
from deepcross._dataset.dataset import Dataset
from deepcross._dataset.labelled import LabelledLog
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._files import scratch_folder
from deepcross._model.member import Member
from deepcross._model.model import Model, ValidationResult
from deepcross._settings import Role, Settings
from deepcross._threads import Threads, cores
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.distributed import ProcessGroup
from deepcross._training.initialization import new_member, warm_start
from deepcross._training.loop import Loop
from deepcross._training.plan import TrainingPlan, choose_device
from deepcross._training.validation import scored, validate, warn_of_weakness

logger = logging.getLogger("deepcross")


@dataclass(frozen=True)
class Job:
    """What to learn from, and with whom. Without `valid`, some training rows are held out."""

    label: Label
    columns: list[Column]
    train: LabelledLog
    valid: LabelledLog | None = None
    older: Model | None = None  # A model to go on from.
    files: tuple[str, ...] = ()  # The digests of the training files.
    team: ProcessGroup = field(default_factory=ProcessGroup)
    checkpoint: Checkpoint | None = None
    on_check: Callable[[ValidationResult], object] = lambda _: None


def train(job: Job, settings: Settings) -> Model:
    with encoded(job, settings) as dataset:
        return fit(job, dataset, settings)


@contextmanager
def encoded(job: Job, settings: Settings) -> Iterator[Dataset]:
    """The log as arrays on disk, for as many calls of `fit` as the block makes."""
    choose_device(settings)  # A missing GPU is better found before the log is read.
    _suggest_time(job, settings)
    seen = job.older.metadata if job.older else TrainingMetadata()
    seen = dataclasses.replace(seen, files=(*seen.files, *job.files))
    with scratch_folder(settings.scratch) as scratch:
        dataset = DatasetBuilder(
            *(job.columns, settings.in_effect(), scratch, _threads(job, settings), job.team.agree),
            older=job.older.encoder if job.older else None,
            metadata=seen,
        ).run(job.train, job.valid)
        logger.info(f"{dataset.rows:,} rows to train on, and {dataset.valid.rows:,} to validate on")
        yield dataset


def fit(job: Job, dataset: Dataset, settings: Settings) -> Model:
    threads = _threads(job, settings)
    plan = TrainingPlan.make(settings.in_effect(), dataset, threads.count, job.team, job.older)
    with torch.random.fork_rng([plan.device] if plan.device.type == "cuda" else []):
        plan.seed_torch(settings.seed)
        loop = Loop(_first_members(job, dataset, plan), dataset, plan, threads)
        members, history = loop.to_the_best(job.checkpoint, job.on_check)
        del loop  # Its optimisers' memory is better free for what follows.
        calibration, figures = validate(members, dataset, threads)
        warn_of_weakness(dataset, figures)
        if dataset.folds_in:
            older, dataset = dataset.encoder, dataset.of_valid_rows(settings)
            members = warm_start(members, older, dataset.encoder, settings, fading=1)
            members = Loop(members, dataset, plan.for_last_pass(dataset), threads).to_the_end()
            calibration = calibration.relevelled(*scored(members, dataset, threads))
            logger.info("folded the validation rows into the model")
    classes = job.older.classes if job.older else job.train.log.label_values(job.label).classes()
    return Model(
        *(job.label, job.columns, settings, dataset.encoder, members, calibration, figures),
        *(history, classes, dataset.metadata),
    )


def _first_members(job: Job, dataset: Dataset, plan: TrainingPlan) -> list[Member]:
    if older := job.older:
        fading = dataset.metadata.fading()
        return warm_start(older.members, older.encoder, dataset.encoder, plan.settings, fading)
    return [new_member(dataset, plan.settings) for _ in range(plan.members)]


def _suggest_time(job: Job, settings: Settings) -> None:
    times = [column.name for column in job.columns if column.role is Role.time]
    if times and not settings.time:
        logger.info(
            f'column "{times[0]}" holds times. If the model is to score later rows, give '
            "--time, so that it is validated on the latest."
        )


def _threads(job: Job, settings: Settings) -> Threads:
    own_cores = max(1, cores() // job.team.neighbours)
    return Threads(own_cores if settings.threads == "auto" else settings.threads)
