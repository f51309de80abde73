"""From a prepared job to a model: build the dataset, train, and calibrate."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from deepcross._checks.leakage import suspicious_model_warning
from deepcross._data import names
from deepcross._dataset.builder import DatasetBuilder
from deepcross._dataset.dataset import Dataset
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.reading import LogReader, Origin
from deepcross._dataset.updates import NothingNew
from deepcross._engine.torch_state import torch_defaults
from deepcross._features.encoder import Encoder
from deepcross._features.kinds.vector import KnownVectors
from deepcross._files import scratch_folder
from deepcross._metrics import Metrics
from deepcross._model.model import Model, ValidationResult
from deepcross._model.serialization import weights_digest
from deepcross._pipeline.job import Job
from deepcross._settings import Role, Settings
from deepcross._targets.target import AnyMetrics, ScoredRows
from deepcross._targets.targets import Targets
from deepcross._threads import Threads, cores
from deepcross._training.blending import Blend, linear_member, may_blend
from deepcross._training.calibration_rows import for_calibration
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.distributed import ProcessGroup
from deepcross._training.ensemble import EnsembleTraining
from deepcross._training.plan import choose_device
from deepcross._training.recipes import check_recipe, warn_of_unused_settings
from deepcross._training.validation import score_blocks, score_validation_rows

SINGLE_PROCESS = ProcessGroup()

logger = logging.getLogger("deepcross")

OnValidation = Callable[[ValidationResult], object]


def train(
    job: Job,
    *,
    group: ProcessGroup = SINGLE_PROCESS,
    checkpoint: Checkpoint | None = None,
    on_validation: OnValidation = lambda _: None,
) -> Model:
    """The trained model, or the initial one itself if it has already learnt from every row."""
    try:
        with build_dataset(job, group=group) as dataset:
            return fit(
                job, dataset, group=group, checkpoint=checkpoint, on_validation=on_validation
            )
    except NothingNew:
        assert job.init_model is not None
        return job.init_model


@contextmanager
def build_dataset(job: Job, *, group: ProcessGroup = SINGLE_PROCESS) -> Iterator[Dataset]:
    """Encode the job's rows to scratch files, which last for the `with` block."""
    choose_device(job.settings)  # A missing GPU is better found before the log is read.
    if job.init_model:
        warn_of_unused_settings(job.settings, job.init_model)
    else:
        check_recipe(job.settings.in_effect())
    origin = Origin(metadata=TrainingMetadata(), file_digests=job.file_digests)
    if model := job.init_model:
        origin = replace(
            origin, encoder=model.encoder, metadata=model.metadata, parent=weights_digest(model)
        )
    assert job.train.log.world.world_size == group.world_size  # Each has opened only its share.
    settings, threads = job.settings.in_effect(), _threads(job.settings, group)
    with ExitStack() as stack:
        with group.reading_together():
            reader = LogReader(
                columns=job.columns,
                settings=settings,
                origin=origin,
                positions=job.positions,
                known_vectors=_known_vectors(job),
                scratch=stack.enter_context(scratch_folder(job.settings.scratch)),
                threads=threads,
                world=group,
            )
            builder = DatasetBuilder(reader, settings=settings, threads=threads)
            dataset = builder.build(job.train, job.valid)
        logger.info(f"{dataset.rows:,} rows to train on, and {dataset.valid.rows:,} to validate on")
        yield dataset


def fit(
    job: Job,
    dataset: Dataset,
    *,
    group: ProcessGroup = SINGLE_PROCESS,
    checkpoint: Checkpoint | None = None,
    on_validation: OnValidation = lambda _: None,
) -> Model:
    """Train and calibrate. One dataset serves jobs that differ only in the network or optimiser."""
    settings = job.settings.in_effect()
    threads = _threads(settings, group)
    ensemble = EnsembleTraining(
        dataset=dataset,
        settings=settings,
        threads=threads,
        group=group,
        init_model=job.init_model,
        checkpoint=checkpoint,
        on_validation=on_validation,
    )
    with torch_defaults():
        members, history = ensemble.run()
        scored = score_validation_rows(members, dataset, threads)
        is_update = job.init_model is not None
        targets = dataset.targets.calibrated(scored, is_update=is_update)
        blend = None
        if not is_update and may_blend(dataset, settings):
            dataset = dataset.gathered()  # They are few, and the regression needs them all.
            blend = Blend.choose(dataset, settings, scored, targets, threads)
        if blend:
            scored, targets = blend.scored, dataset.targets.recentered(blend.scored)
        metrics, loss = targets.metrics(scored), targets.mean_loss(scored)
        _warn_of_weak_model(dataset, targets, scored, metrics)

        if dataset.trains_on_valid_last:
            members, encoder = ensemble.train_on_valid(members)
            dataset = replace(dataset, encoder=encoder)
            logger.info("folded the validation rows into the model")
        if blend:
            linear = blend.linear
            if dataset.is_valid_held_out:
                linear = linear_member(dataset, settings, threads, with_valid=True)
            members = blend.members(members, linear)
        if dataset.trains_on_valid_last:
            scored = score_blocks(members, dataset.encoder, dataset.recent_rows(), threads)
            targets = targets.recentered(scored)
        elif blend:
            scored = score_validation_rows(members, dataset, threads)
            targets = targets.recentered(for_calibration(dataset, scored))
        elif dataset.click_rate is not None:
            scored = for_calibration(dataset, scored)
            targets = dataset.targets.calibrated(scored, is_update=is_update)
    return Model(
        targets=targets,
        columns=dataset.columns,
        settings=job.settings.updated({"since": "", "until": ""}),  # A later run has its own.
        encoder=dataset.encoder.with_known_vectors({}),
        tables=[table.select(_columns_read(dataset.encoder)) for table in job.tables],
        members=members,
        validations=dict(zip(targets.columns, metrics, strict=True)),
        validation_loss=loss,
        history=history,
        metadata=dataset.metadata,
    )


def _known_vectors(job: Job) -> dict[str, KnownVectors]:
    """The side tables' vectors, unless a log has some of its own for that column."""
    own = [name for rows in (job.train, job.valid) if rows for name in rows.log.unjoined.columns]
    return {
        column.name: KnownVectors(table.cells[column.name])
        for table in job.tables
        for column in table.spec.columns
        if column.role is Role.vector and not names.is_among(column.name, own)
    }


def _columns_read(encoder: Encoder) -> list[str]:
    return [*encoder.columns, *(encoder.history.spec.columns if encoder.history else ())]


def _warn_of_weak_model(
    dataset: Dataset, targets: Targets, scored: ScoredRows, metrics: list[AnyMetrics]
) -> None:
    are_later_rows = dataset.trains_on_valid_last or not dataset.is_valid_held_out
    for k, (target, own) in enumerate(zip(targets, metrics, strict=True)):
        target.warn_of_weak_validation(scored.of(k), are_later_rows=are_later_rows)
        strengths = dataset.column_strengths[k]
        if isinstance(own, Metrics) and (warning := suspicious_model_warning(strengths, own)):
            logger.warning(f"{target.message_prefix}{warning}")


def _threads(settings: Settings, group: ProcessGroup) -> Threads:
    if settings.threads != "auto":
        return Threads(settings.threads)
    return Threads(cores(group.local_world_size))
