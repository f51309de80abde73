"""Train one recipe's members: epochs, weight averaging and early stopping."""

import itertools
import logging
import math
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np

from deepcross._dataset.dataset import Dataset
from deepcross._engine.fused import can_fuse
from deepcross._engine.matmul import torch_threads
from deepcross._model.member import Member
from deepcross._model.model import ValidationResult
from deepcross._progress import progress
from deepcross._threads import Prefetched, Threads
from deepcross._training import stopping
from deepcross._training.autograd_trainer import AutogradTrainer
from deepcross._training.averaging import SavedMember
from deepcross._training.checkpoint import Checkpoint
from deepcross._training.distributed import ProcessGroup
from deepcross._training.fused_trainer import FusedTrainer
from deepcross._training.plan import TrainingPlan
from deepcross._training.segments import SEGMENTS_PER_EPOCH, Segment, segments_by_block
from deepcross._training.tensor_file import AnyTensor, parts_of
from deepcross._training.validation import Check, Validator

RECENCY = 3.0  # The weight average spans about the last 1 / RECENCY of training so far.

logger = logging.getLogger("deepcross")

Trainer = FusedTrainer | AutogradTrainer


@dataclass
class TrainingProgress:
    """How far training has come. With the loop's tensors, it is the whole state."""

    rows: int = 0  # Of all workers, over all epochs.
    steps: int = 0
    last_averaged_epoch: float = 0.0
    checks: list[Check] = field(default_factory=list)
    earlier_history: list[ValidationResult] = field(default_factory=list)  # Of the first recipe.


class Trained(NamedTuple):
    members: list[Member]
    history: list[ValidationResult]


class TrainingLoop:
    """Trains members in step with each other. `partners` are the other recipe's, which stay fixed.

    Every random choice follows from the seed and the progress, so a checkpoint holds no generator.
    """

    def __init__(
        self,
        members: list[Member],
        dataset: Dataset,
        plan: TrainingPlan,
        threads: Threads,
        *,
        partners: Trained | None = None,
    ) -> None:
        self._dataset = dataset.for_recipe(plan.recipe)
        self._partners = partners
        self._validator = Validator(dataset, plan, threads, partners.members if partners else [])
        self._plan = plan
        self._threads = threads
        self._averages = [SavedMember(member, plan.settings.scratch) for member in members]
        self._best = [SavedMember(member, plan.settings.scratch) for member in members]
        rng = np.random.default_rng([plan.settings.seed, 1])
        self._trainers = [_trainer(member, plan, rng) for member in members]
        self._progress = TrainingProgress(earlier_history=partners.history if partners else [])

    def run_all_epochs(self) -> list[Member]:
        """Train without validating, and return the averaged members."""
        for _ in self._train_segments():
            pass
        return [average.load_over_live() for average in self._averages]

    def run_with_early_stopping(
        self, checkpoint: Checkpoint | None, on_validation: Callable[[ValidationResult], object]
    ) -> Trained:
        """Train until the validation loss stalls. Return the best members, and the history."""
        self._restore(checkpoint)
        with closing(self._train_segments()) as epochs:
            for epoch in epochs:
                if epoch is not None and self._is_validation_due(epoch):
                    self._validate(epoch)
                    on_validation(self._history()[-1])
                    if epoch >= 1 and self._has_stalled():
                        break
                if checkpoint and checkpoint.is_due:
                    checkpoint.save(self._tensors(), msgspec.to_builtins(self._progress))
        return Trained([best.load_over_live() for best in self._best], self._history())

    def _train_segments(self) -> Generator[float | None]:
        """Train segment by segment. Yield the epoch count after each averaging, otherwise None."""

        def averagings_due() -> int:
            return self._progress.rows * SEGMENTS_PER_EPOCH // self._plan.rows

        spare = self._spare_threads()
        threads = Threads(spare) if spare else self._threads
        blocks = segments_by_block(self._dataset, self._plan, threads, self._progress.rows)
        with progress("Training") as advance, ExitStack() as stack:
            if spare:
                blocks = stack.enter_context(Prefetched(blocks))
            for segment in itertools.chain.from_iterable(blocks):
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

    def _spare_threads(self) -> int:
        """Those that the steps leave free, to prepare the next block meanwhile."""
        busy = self._trainers[0].threads.count
        if self._plan.has_parallel_members:
            busy *= len(self._trainers)
        return max(0, self._threads.count - busy)

    def _train(self, segment: Segment) -> None:
        def train(number: int) -> None:
            self._trainers[number].train(
                segment.block,
                segment.orders[number],
                steps_done=self._progress.steps,
                seed=segment.seed + number,
            )

        self._for_each_member(train)
        self._progress.steps += math.ceil(len(segment.orders[0]) / self._plan.local_batch_size)

    def _for_each_member(self, task: Callable[[int], None]) -> None:
        numbers = range(len(self._trainers))
        with torch_threads(1):
            if self._plan.has_parallel_members:
                self._threads.map(task, numbers)
            else:
                for number in numbers:
                    task(number)

    def _update_averages(self, epoch: float) -> None:
        share = 1.0  # Of the latest weights in the new average.
        if self._plan.settings.averaging:
            # Shorter steps add less noise, so the average's span shrinks with them.
            recency = RECENCY / self._plan.schedule(self._progress.steps)
            share = min(1.0, recency * (epoch - self._progress.last_averaged_epoch) / epoch)
        self._progress.last_averaged_epoch = epoch

        def update(number: int) -> None:
            with torch_threads(1):
                self._trainers[number].apply_pending_decay(self._progress.steps)
                self._averages[number].move_towards_live(share)

        self._for_each_member(update)

    def _is_validation_due(self, epoch: float) -> bool:
        checks = self._progress.checks
        return epoch >= stopping.next_validation(
            self._plan,
            last_epoch=checks[-1].result.epoch if checks else 0.0,
            valid_rows=self._dataset.valid.rows,
        )

    def _validate(self, epoch: float) -> None:
        """Measure the averaged members, and keep them if they make the best model."""
        with ExitStack() as stack:
            members = [stack.enter_context(average.loaded()) for average in self._averages]
            own = self._validator.check(members, epoch)
        check = self._plan.group.broadcast_object(lambda: own)  # Machines may round differently.
        if all(check.result.log_loss < other.result.log_loss for other in self._progress.checks):
            for best, average in zip(self._best, self._averages, strict=True):
                best.copy_from(average)
        self._progress.checks.append(check)

    def _has_stalled(self) -> bool:
        checks = self._progress.checks
        patience = self._plan.patience(checks[-1].result.epoch)
        if self._partners and not self._plan.is_update:
            own_losses = [check.own_log_loss for check in checks]
            rival = min(result.log_loss for result in self._partners.history)
            if stopping.is_catching_up(own_losses, patience, rival=rival):
                return False
        return stopping.has_stalled([check.result.log_loss for check in checks], patience)

    def _history(self) -> list[ValidationResult]:
        """The checks of both recipes, with the epochs counted through."""
        earlier = self._progress.earlier_history
        start = earlier[-1].epoch if earlier else 0.0
        own = (check.result for check in self._progress.checks)
        return [*earlier, *(replace(result, epoch=start + result.epoch) for result in own)]

    def _tensors(self) -> dict[str, AnyTensor]:
        """Views of every tensor that a checkpoint holds."""
        partners = self._partners.members if self._partners else []
        parts = [part.tensors() for part in (*self._trainers, *self._averages, *self._best)]
        parts += [member.state_dict() for member in partners]
        return {
            f"{number}.{name}": tensor
            for number, part in enumerate(parts)
            for name, tensor in part.items()
        }

    def _restore(self, checkpoint: Checkpoint | None) -> None:
        """Give all workers the leader's state, which is its checkpoint's if it resumes one."""
        group, tensors = self._plan.group, self._tensors()
        saved = group.broadcast_object(lambda: checkpoint.restore(tensors) if checkpoint else None)
        group.broadcast(part for t in tensors.values() for _, part in parts_of(t, write_back=True))
        if saved:
            self._progress = msgspec.convert(saved, TrainingProgress)
            logger.info(f"resuming after {self._progress.rows / self._plan.rows:.2f} epochs")


def saved_earlier_history(
    checkpoint: Checkpoint | None, group: ProcessGroup
) -> list[ValidationResult]:
    """The first recipe's history if the job resumes within the second, and otherwise none."""
    saved = group.broadcast_object(lambda: checkpoint.saved_progress() if checkpoint else None)
    return msgspec.convert(saved, TrainingProgress).earlier_history if saved else []


def _trainer(member: Member, plan: TrainingPlan, rng: np.random.Generator) -> Trainer:
    if plan.device.type == "cpu" and can_fuse(member.network):
        return FusedTrainer(member, plan, rng)
    return AutogradTrainer(member, plan)
