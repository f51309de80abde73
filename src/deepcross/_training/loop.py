"""Epochs, weight averaging and early stopping."""

import copy
import dataclasses
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from deepcross._dataset.dataset import Block, Dataset
from deepcross._engine.fused import can_fuse
from deepcross._engine.matmul import torch_threads
from deepcross._model.member import Member
from deepcross._model.model import ValidationResult
from deepcross._progress import progress
from deepcross._threads import Threads
from deepcross._training.autograd_trainer import AutogradTrainer
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.fused_trainer import FusedTrainer
from deepcross._training.plan import TrainingPlan
from deepcross._training.validation import score_validation_rows

AVERAGINGS_PER_EPOCH = 8
RECENCY = 3.0  # The weight average spans about the last 1 / RECENCY of training so far.
VALIDATION_GROWTH = 1.12  # Each validation comes after at least this many times the last's epochs.
MIN_GAIN = 5e-4  # The share of the log loss that `patience` validations must gain between them.

logger = logging.getLogger("deepcross")

Trainer = FusedTrainer | AutogradTrainer


@dataclass
class TrainingProgress:
    """How far training has come. With the loop's tensors, it is the whole state."""

    rows: int = 0  # Of all workers, over all epochs.
    steps: int = 0
    last_averaged_epoch: float = 0.0
    history: list[ValidationResult] = field(default_factory=list)


class Segment(NamedTuple):
    """A run of steps within one block. Averaging and checkpoints come only between segments."""

    block: Block
    orders: list[np.ndarray]  # For each member, this worker's rows of the block.
    seed: int  # For dropout.
    rows: int  # Of all workers.


class TrainingLoop:
    """Trains the members of an ensemble in step with each other.

    Every random choice follows from the seed and the progress, so a checkpoint holds no generator.
    """

    def __init__(
        self, members: list[Member], dataset: Dataset, plan: TrainingPlan, threads: Threads
    ) -> None:
        self._dataset = dataset
        self._plan = plan
        self._threads = threads
        self._averages = copy.deepcopy(members)
        self._best = copy.deepcopy(members)
        rng = np.random.default_rng([plan.settings.seed, 1])
        self._trainers = [_trainer(member, plan, rng) for member in members]
        self._progress = TrainingProgress()

    def run_all_epochs(self) -> list[Member]:
        """Train without validating, and return the averaged members."""
        for _ in self._train_segments():
            pass
        return self._averages

    def run_with_early_stopping(
        self, checkpoint: Checkpoint | None, on_validation: Callable[[ValidationResult], object]
    ) -> tuple[list[Member], list[ValidationResult]]:
        """Train until the validation loss stalls. Return the best members, and the history."""
        self._restore(checkpoint)
        for epoch in self._train_segments():
            if epoch is not None and self._is_validation_due(epoch):
                on_validation(self._validate(epoch))
                if epoch >= 1 and self._has_stalled():
                    break
            if checkpoint and checkpoint.is_due:
                checkpoint.save(self._tensors(), dataclasses.asdict(self._progress))
        return self._best, self._progress.history

    def _train_segments(self) -> Iterator[float | None]:
        """Train segment by segment. Yield the epoch count after each averaging, otherwise None."""

        def averagings_due() -> int:
            return self._progress.rows * AVERAGINGS_PER_EPOCH // self._plan.rows

        with progress("Training") as advance:
            for segment in self._segments():
                self._train(segment)
                advance(segment.rows)
                due_before = averagings_due()
                self._progress.rows += segment.rows
                if averagings_due() > due_before:
                    epoch = self._progress.rows / self._plan.rows
                    self._update_averages(epoch)
                    yield epoch
                else:
                    yield None

    def _segments(self) -> Iterator[Segment]:
        """The segments that are still to come. A resumed epoch is drawn again from its start."""
        plan = self._plan
        for epoch in range(self._progress.rows // plan.rows, plan.epochs):
            rng = np.random.default_rng([plan.settings.seed, 2, epoch])
            rows_so_far = epoch * plan.rows
            for block, rows in self._dataset.epoch(rng, self._threads, plan.group.worker_rows):
                worker_rng = rng.spawn(plan.group.world_size)[plan.group.rank]
                for segment in self._split(block, rows, worker_rng):
                    rows_so_far += segment.rows
                    if rows_so_far > self._progress.rows:
                        yield segment

    def _split(self, block: Block, rows: int, rng: np.random.Generator) -> Iterator[Segment]:
        """Cut this worker's part of a block into segments. All workers' parts hold `rows`."""
        plan, workers = self._plan, self._plan.group.world_size
        length = math.ceil(rows / workers)
        padding = np.full(length - len(block.labels), -1)  # So that all workers take as many steps.
        orders = [np.append(rng.permutation(len(block.labels)), padding) for _ in self._trainers]
        steps = math.ceil(plan.rows / AVERAGINGS_PER_EPOCH / plan.batch_size)
        segment_length = steps * plan.local_batch_size
        for start in range(0, length, segment_length):
            yield Segment(
                block=block,
                orders=[order[start : start + segment_length] for order in orders],
                seed=int(rng.integers(2**62)),
                rows=min(segment_length * workers, rows - start * workers),
            )

    def _train(self, segment: Segment) -> None:
        def train(number: int) -> None:
            self._trainers[number].train(
                segment.block,
                segment.orders[number],
                steps_done=self._progress.steps,
                seed=segment.seed + number,
            )

        members = range(len(self._trainers))
        with torch_threads(1):
            # Members share a GPU's one generator, and workers' messages need one order.
            if self._plan.device.type == "cpu" and not self._plan.group.is_distributed:
                self._threads.map(train, members)
            else:
                for number in members:
                    train(number)
        self._progress.steps += math.ceil(len(segment.orders[0]) / self._plan.local_batch_size)

    def _update_averages(self, epoch: float) -> None:
        share = 1.0  # Of the latest weights in the new average.
        if self._plan.settings.averaging:
            share = min(1.0, RECENCY * (epoch - self._progress.last_averaged_epoch) / epoch)
        self._progress.last_averaged_epoch = epoch
        for average, trainer in zip(self._averages, self._trainers, strict=True):
            trainer.apply_pending_decay(self._progress.steps)
            _interpolate(average, trainer.member, share)

    def _is_validation_due(self, epoch: float) -> bool:
        plan, history = self._plan, self._progress.history
        last = history[-1].epoch if history else 0.0
        # Every row of an update should count, so it is not stopped inside an epoch.
        min_gap = 1 if plan.is_update else min(2 * self._dataset.valid.rows / plan.rows, 0.5)
        return epoch >= min(max(last * VALIDATION_GROWTH, last + min_gap), plan.epochs)

    def _validate(self, epoch: float) -> ValidationResult:
        """Measure the averaged members, once calibrated, and keep them if they are the best."""

        def measure() -> ValidationResult:
            scored = score_validation_rows(
                self._averages, self._dataset, self._threads, self._plan.dtype
            )
            metrics = self._dataset.target.calibrated(scored).metrics(scored)
            return ValidationResult(epoch, metrics.log_loss, metrics.auc)

        result = self._plan.group.broadcast_object(measure)
        if all(result.log_loss < earlier.log_loss for earlier in self._progress.history):
            for best, average in zip(self._best, self._averages, strict=True):
                _interpolate(best, average, share=1.0)
        self._progress.history.append(result)
        return result

    def _has_stalled(self) -> bool:
        losses = [result.log_loss for result in self._progress.history]
        earlier_best = min(losses[: -self._plan.patience], default=math.inf)
        return min(losses) > earlier_best * (1 - MIN_GAIN)

    def _tensors(self) -> dict[str, torch.Tensor]:
        """Views of every tensor that a checkpoint holds."""
        parts = [trainer.tensors() for trainer in self._trainers]
        parts += [member.state_dict() for member in (*self._averages, *self._best)]
        return {
            f"{number}.{name}": tensor
            for number, part in enumerate(parts)
            for name, tensor in part.items()
        }

    def _restore(self, checkpoint: Checkpoint | None) -> None:
        """Give all workers the leader's state, which is its checkpoint's if it resumes one."""
        group, tensors = self._plan.group, self._tensors()
        saved = group.broadcast_object(lambda: checkpoint.restore(tensors) if checkpoint else None)
        group.broadcast(tensors.values())
        if saved:
            history = [ValidationResult(**result) for result in saved.pop("history")]
            self._progress = TrainingProgress(**saved, history=history)
            logger.info(f"resuming after {self._progress.rows / self._plan.rows:.2f} epochs")


def _trainer(member: Member, plan: TrainingPlan, rng: np.random.Generator) -> Trainer:
    if plan.device.type == "cpu" and can_fuse(member.network):
        return FusedTrainer(member, plan, rng)
    return AutogradTrainer(member, plan)


def _interpolate(member: Member, other: Member, share: float) -> None:
    """Move a member's weights that share of the way to another's."""
    pairs = zip(member.state_dict().values(), other.state_dict().values(), strict=True)
    with torch_threads(1):
        for weights, other_weights in pairs:
            if weights.is_floating_point():
                weights.lerp_(other_weights.cpu(), share)
