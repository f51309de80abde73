"""Resolve every "auto" setting of training, from the size of the log and from the machine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch

from deepcross._dataset.dataset import Block, Dataset
from deepcross._engine.matmul import has_bfloat16
from deepcross._errors import DeepcrossError, too_few_rows
from deepcross._settings import LARGE_LOG, SMALL_LOG, Recipe, Settings
from deepcross._targets.listwise import Lists, group_bounds
from deepcross._targets.loss import JointLoss
from deepcross._training.distributed import ProcessGroup

Number = TypeVar("Number", int, float)

MIN_CHUNK_ROWS = 256  # Fewer rows than this are not worth a thread of their own.
CHUNK_OVERHEAD = 2**23  # A chunk's time in the interpreter, in units of rows × weights.
TINY_LOG, COSTLY_CELLS = 15_000, 6_000_000  # In rows, and in rows × columns.
MAX_EPOCHS, UPDATE_EPOCHS, SMOOTH_EPOCHS = 50, 1, 5
# The large recipe's schedule spans about this many rows, but within these numbers of epochs.
SCHEDULE_ROWS, MIN_SCHEDULE_EPOCHS, MAX_SCHEDULE_EPOCHS = 12_000_000, 4, 40
# An update starts from a trained model, so its learning rates are these shares of the usual ones.
UPDATE_NETWORK_RATES, UPDATE_TABLE_RATE = {Recipe.small: 0.5, Recipe.large: 0.05}, 0.25
LAST_RATE = 0.005  # The share of its first learning rate at which a schedule ends.


class TableRates(NamedTuple):
    learning_rate: float
    l2: float


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """How one recipe's members are trained."""

    settings: Settings
    recipe: Recipe
    loss: JointLoss
    rows: int
    members: int
    epochs: int
    batch_size: int  # Of all workers together.
    embedding_learning_rate: float
    device: torch.device
    dtype: torch.dtype
    threads: int  # How many one member may use.
    group: ProcessGroup
    is_update: bool

    @classmethod
    def create(
        cls,
        settings: Settings,
        dataset: Dataset,
        recipe: Recipe,
        *,
        members: int,
        threads: int,
        group: ProcessGroup,
        is_update: bool = False,
    ) -> Self:
        rows, workers = dataset.rows, group.world_size
        if group.is_distributed and rows < 2 * workers:
            raise too_few_rows(rows, workers)
        batch_size = min(_resolve(settings.batch_size, _batch_size(recipe, dataset, workers)), rows)
        # Every embedding moves the logit at each step, so many of them take shorter steps.
        embeddings = len(dataset.encoder.for_recipe(recipe).layout.embeddings)
        auto_embedding_rate = min(0.3, 4 / max(embeddings, 1))
        device = choose_device(settings)
        return cls(
            settings=settings,
            recipe=recipe,
            loss=dataset.loss,
            rows=rows,
            members=members,
            epochs=_resolve(settings.epochs, UPDATE_EPOCHS if is_update else _epochs(recipe, rows)),
            batch_size=workers * max(2, batch_size // workers),
            embedding_learning_rate=_resolve(settings.embedding_learning_rate, auto_embedding_rate),
            device=device,
            dtype=_choose_dtype(settings, device),
            threads=threads if group.is_distributed else max(1, threads // members),
            group=group,
            is_update=is_update,
        )

    def for_last_pass(self, dataset: Dataset) -> Self:
        """The plan of one pass over a few more rows, which each worker makes alone."""
        return replace(
            self,
            rows=dataset.rows,
            epochs=1,
            batch_size=max(2, min(self.batch_size, dataset.rows)),
            group=ProcessGroup(),
            is_update=True,
        )

    @property
    def local_batch_size(self) -> int:
        return self.batch_size // self.group.world_size

    @property
    def has_parallel_members(self) -> bool:
        """Whether members train side by side.

        They take turns on a GPU, which has one generator, and with workers, whose messages need
        one order.
        """
        return self.device.type == "cpu" and not self.group.is_distributed

    def network_learning_rate(self, step: int) -> float:
        learning_rate = self.settings.of_recipe(self.recipe).learning_rate
        if self.is_update:
            return learning_rate * UPDATE_NETWORK_RATES[self.recipe]
        return learning_rate * self.schedule(step)

    @property
    def weight_decay(self) -> float:
        return self.settings.of_recipe(self.recipe).weight_decay

    @property
    def table_rates(self) -> TableRates:
        if self.is_update:
            # An update's few rows would not make up for what the penalty took from all the others.
            return TableRates(self.embedding_learning_rate * UPDATE_TABLE_RATE, l2=0.0)
        # Uneven weights add noise, as fewer rows would, so the penalty grows with them.
        l2 = self.settings.embedding_l2 * self.loss.design_effect
        return TableRates(self.embedding_learning_rate, l2=l2)

    def schedule(self, step: int) -> float:
        """The share of its first learning rate that the network has at that step.

        A small network stops within a few epochs, and an update goes on from a finished one. A new
        large network's rate falls in a straight line, to about 0 in the last epoch.
        """
        if self.recipe is Recipe.small or self.is_update:
            return 1.0
        return max(1 - self.epochs_after(step) / self.epochs, LAST_RATE)

    def patience(self, epoch: float) -> int:
        """How many validations without gain end the training, at that epoch.

        A small log's validation is noisy, until the weights' average spans some epochs.
        """
        is_smooth = (
            self.recipe is Recipe.small and self.settings.averaging and epoch >= SMOOTH_EPOCHS
        )
        is_noisy = self.rows < (TINY_LOG if is_smooth else SMALL_LOG)
        return _resolve(self.settings.patience, 5 if is_noisy else 2)

    def describe(self) -> str:
        own = self.settings.of_recipe(self.recipe)
        parts = [f"{self.members} network{'s' if self.members > 1 else ''}"]
        if own.hidden and self.settings.structure != "cross-only":
            parts += [f"deep layers {'-'.join(map(str, own.hidden))}", f"dropout {own.dropout:g}"]
        return ", ".join([*parts, f"batch size {self.batch_size}", f"epochs up to {self.epochs}"])

    def epochs_after(self, steps: int) -> float:
        return steps * self.batch_size / self.rows

    def chunks(self, weights: int) -> int:
        """How many threads share one member's batch, for a network of so many weights.

        Threads take turns in the interpreter, with those of the members that train beside them. So
        a step takes `work / chunks + chunks * overhead`, which is least at `√(work / overhead)`.
        """
        parallel_members = self.members if self.has_parallel_members else 1
        rows = self.local_batch_size
        fastest = math.isqrt(rows * weights // (CHUNK_OVERHEAD * parallel_members))
        limit = max(1, min(self.threads, fastest, rows // MIN_CHUNK_ROWS))
        return max(count for count in range(1, limit + 1) if rows % count == 0)

    def shuffled(self, block: Block, rng: np.random.Generator) -> np.ndarray:
        """The block's rows in a random order, with whole groups if the loss ranks those."""
        if block.groups is None or not self.settings.listwise:
            return rng.permutation(len(block.labels))
        starts, _ = group_bounds(block.groups)
        return np.argsort(rng.permutation(len(starts))[starts], kind="stable")

    def lists(self, block: Block, indices: np.ndarray) -> Lists | None:
        """The groups among those rows, if the loss ranks them."""
        if block.groups is None or not self.settings.listwise:
            return None
        return Lists(*group_bounds(block.groups[indices]), weight=self.settings.listwise)

    def batches(self, block: Block, order: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the row indices and the weights of each batch. All batches have one size.

        Whatever fills the last batch weighs 0.
        """
        size = self.local_batch_size
        for start in range(0, len(order), size):
            indices = order[start : start + size]
            weights = np.zeros((size, block.weights.shape[1]), np.float32)
            weights[: len(indices)] = block.weights[indices]
            yield np.resize(indices, size), weights


def choose_device(settings: Settings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise DeepcrossError('setting "device" is "cuda", but torch finds no GPU. Use "cpu".')
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


def _choose_dtype(settings: Settings, device: torch.device) -> torch.dtype:
    if settings.precision != "auto":
        return torch.bfloat16 if settings.precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = has_bfloat16()
    return torch.bfloat16 if is_native else torch.float32


def member_count(settings: Settings, recipe: Recipe, dataset: Dataset, *, is_second: bool) -> int:
    """A recipe that is trained second gets half as many."""
    rows = dataset.rows
    count = 4 if rows < SMALL_LOG else 2 if rows < LARGE_LOG else 1
    if recipe is Recipe.small and rows >= TINY_LOG:
        # Averaging its weights leaves a small network little noise for further members to remove.
        is_costly = rows >= SMALL_LOG and rows * len(dataset.encoder.features) >= COSTLY_CELLS
        count = min(count, 1 if is_costly else 2)
    return _resolve(settings.members, max(1, count // 2) if is_second else count)


def _batch_size(recipe: Recipe, dataset: Dataset, workers: int) -> int:
    rows, least, most = dataset.rows, 32, 2048.0
    if recipe is Recipe.large:  # It needs many steps, so its batches grow more slowly.
        least, most = 64, min(max(math.sqrt(rows), 256), most)
    elif dataset.encoder.history:  # It must learn the counters before its embeddings overfit.
        most = min(max(rows / 400, 512), most)
    else:  # With few steps in an epoch, it needs more epochs.
        most = min(max(rows / 300, 1024), most)
    # Workers get larger batches only where an epoch keeps enough steps to be as accurate.
    most = min(max(rows / 1000, most), most * workers)
    return int(2 ** round(math.log2(min(max(rows / 60, least), most))))


def _epochs(recipe: Recipe, rows: int) -> int:
    if recipe is Recipe.small:
        return MAX_EPOCHS
    return min(max(SCHEDULE_ROWS // rows, MIN_SCHEDULE_EPOCHS), MAX_SCHEDULE_EPOCHS)


def _resolve(setting: Number | str, auto: Number) -> Number:
    return auto if isinstance(setting, str) else setting
