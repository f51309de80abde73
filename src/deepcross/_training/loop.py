"""Epochs, weight averaging and early stopping."""

import copy
import dataclasses
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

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
from deepcross._training.validation import validate

ROUNDS = 8  # Times an epoch that the whole table is settled and averaged.
RECENCY = 3.0  # The average spans about the last 1 / RECENCY of training so far.
CHECK_GROWTH = 1.12  # Each validation check comes at least this much later than the one before.
MIN_PROGRESS = 5e-4  # The share of log loss that `patience` checks must gain between them.

logger = logging.getLogger("deepcross")

Trainer = FusedTrainer | AutogradTrainer


@dataclass
class TrainingProgress:
    """How far training has come. With the loop's tensors, it is the whole state."""

    rows: int = 0
    steps: int = 0
    averaged_at: float = 0.0
    history: list[ValidationResult] = field(default_factory=list)


class Loop:
    """Every random choice follows from the seed and the position, so none needs to be saved."""

    def __init__(
        self, members: list[Member], dataset: Dataset, plan: TrainingPlan, threads: Threads
    ) -> None:
        self._dataset, self._plan, self._threads = dataset, plan, threads
        self._averages, self._best = copy.deepcopy(members), copy.deepcopy(members)
        rng = np.random.default_rng([plan.settings.seed, 1])
        self._learners = [_learner(member, plan, rng) for member in members]
        self._at = TrainingProgress()

    def to_the_end(self) -> list[Member]:
        """Train through every epoch, with no look at the validation rows."""
        for _ in self._rounds():
            pass
        return self._averages

    def to_the_best(
        self, checkpoint: Checkpoint | None, on_check: Callable[[ValidationResult], object]
    ) -> tuple[list[Member], list[ValidationResult]]:
        """Train until the members, averaged and calibrated, stop gaining on the validation rows."""
        self._restore(checkpoint)
        for epoch in self._rounds():
            if epoch is not None and self._is_check_due(epoch):
                on_check(self._check(epoch))
                if epoch >= 1 and self._has_stalled():
                    break
            if checkpoint and checkpoint.is_due:
                checkpoint.save(self._tensors(), dataclasses.asdict(self._at))
        return self._best, self._at.history

    def _rounds(self) -> Iterator[float | None]:
        """Train a leg at a time. After a leg that ends a round, give the epochs done."""
        plan, at = self._plan, self._at
        with progress("Training") as advance:
            for block, orders, seed, rows in self._legs():
                self._train(block, orders, seed)
                advance(rows)
                at.rows += rows
                if at.rows * ROUNDS // plan.rows > (at.rows - rows) * ROUNDS // plan.rows:
                    self._average(epoch := at.rows / plan.rows)
                    yield epoch
                else:
                    yield None

    def _legs(self) -> Iterator[tuple[Block, list[np.ndarray], int, int]]:
        """The legs still to come: each learner's rows of a block, a seed, and all workers' rows."""
        plan, team = self._plan, self._plan.team
        leg = plan.own_batch * math.ceil(plan.rows / ROUNDS / plan.batch_size)
        for epoch in range(self._at.rows // plan.rows, plan.epochs):
            rng, passed = np.random.default_rng([plan.settings.seed, 2, epoch]), epoch * plan.rows
            for block, rows in self._dataset.epoch(rng, self._threads, team.share):
                own, longest = rng.spawn(team.size)[team.rank], math.ceil(rows / team.size)
                padding = np.full(longest - len(block.labels), -1)  # All take as many steps.
                orders = [
                    np.append(own.permutation(len(block.labels)), padding) for _ in self._learners
                ]
                for start in range(0, longest, leg):
                    size, seed = min(leg * team.size, rows - start * team.size), own.integers(2**62)
                    if (passed := passed + size) > self._at.rows:
                        parts = [order[start : start + leg] for order in orders]
                        yield block, parts, int(seed), size

    def _train(self, block: Block, orders: list[np.ndarray], seed: int) -> None:
        def train(number: int) -> None:
            self._learners[number].train(block, orders[number], self._at.steps, seed + number)

        is_fast, numbers = isinstance(self._learners[0], FusedTrainer), range(len(self._learners))
        with torch_threads(1 if is_fast else self._threads.count):
            # Plain learners share torch's one generator, and a team's messages need one order.
            spread = self._threads.map if is_fast and self._plan.team.size == 1 else map
            list(spread(train, numbers))
        self._at.steps += math.ceil(len(orders[0]) / self._plan.own_batch)

    def _average(self, epoch: float) -> None:
        recent = RECENCY * (epoch - self._at.averaged_at) / epoch
        self._at.averaged_at = epoch
        for average, learner in zip(self._averages, self._learners, strict=True):
            share = min(1.0, recent) if self._plan.settings.averaging else 1.0
            _blend(average, learner.settled(self._at.steps), share)

    def _is_check_due(self, epoch: float) -> bool:
        plan, last = self._plan, self._at.history[-1].epoch if self._at.history else 0.0
        # An update's every row should count, so it is not stopped inside an epoch.
        gap = 1 if plan.is_update else min(2 * self._dataset.valid.rows / plan.rows, 0.5)
        return epoch >= min(max(last * CHECK_GROWTH, last + gap), plan.epochs)

    def _check(self, epoch: float) -> ValidationResult:
        plan, history = self._plan, self._at.history
        _, figures = plan.team.agree(
            lambda: validate(self._averages, self._dataset, self._threads, plan.dtype)
        )
        if all(figures.log_loss < check.log_loss for check in history):
            for kept, average in zip(self._best, self._averages, strict=True):
                _blend(kept, average, 1.0)
        history.append(ValidationResult(epoch, figures.log_loss, figures.auc))
        return history[-1]

    def _has_stalled(self) -> bool:
        losses = [check.log_loss for check in self._at.history]
        earlier = min(losses[: -self._plan.patience], default=math.inf)
        return min(losses) > earlier * (1 - MIN_PROGRESS)

    def _tensors(self) -> dict[str, torch.Tensor]:
        kept = (member.state_dict() for member in (*self._averages, *self._best))
        parts = [*(learner.tensors() for learner in self._learners), *kept]
        return {f"{n}.{name}": t for n, part in enumerate(parts) for name, t in part.items()}

    def _restore(self, checkpoint: Checkpoint | None) -> None:
        """Only the leader has the checkpoint. The others get their state from it, new or old."""
        team, tensors = self._plan.team, self._tensors()
        saved = team.agree(lambda: checkpoint.restore(tensors) if checkpoint else None)
        team.follow(tensors.values())
        if saved:
            history = [ValidationResult(**check) for check in saved.pop("history")]
            self._at = TrainingProgress(**saved, history=history)
            logger.info(f"resuming after {self._at.rows / self._plan.rows:.2f} epochs")


def _learner(member: Member, plan: TrainingPlan, rng: np.random.Generator) -> Trainer:
    is_fast = plan.device.type == "cpu" and can_fuse(member.network)
    return FusedTrainer(member, plan, rng) if is_fast else AutogradTrainer(member, plan)


def _blend(average: Member, latest: Member, share: float) -> None:
    pairs = zip(average.state_dict().values(), latest.state_dict().values(), strict=True)
    with torch_threads(1):
        for old, new in pairs:
            if old.is_floating_point():
                old.lerp_(new.cpu(), share)
