"""Settle every "auto" setting of training, from the log's size and the machine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import torch

from deepcross._dataset.dataset import Block, Dataset
from deepcross._engine.matmul import has_bfloat16
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._settings import LARGE_LOG, SMALL_LOG, Settings
from deepcross._training.distributed import ProcessGroup

Number = TypeVar("Number", int, float)

MIN_CHUNK = 256  # Fewer rows than this are not worth a thread of their own.
CHUNK_COST = 2**23  # A chunk's time in the interpreter, as the rows × weights that take as long.
MAX_EPOCHS, UPDATE_EPOCHS = 50, 1
UPDATE_NETWORK_RATE, UPDATE_TABLE_RATE = 0.5, 0.25  # A model that has learned takes shorter steps.


@dataclass(frozen=True)
class TrainingPlan:
    settings: Settings
    rows: int
    members: int
    epochs: int
    patience: int
    batch_size: int  # Of all workers together.
    embedding_rate: float
    device: torch.device
    dtype: torch.dtype
    threads: int  # That one member may use.
    team: ProcessGroup
    is_update: bool

    @classmethod
    def make(
        cls,
        settings: Settings,
        dataset: Dataset,
        threads: int,
        team: ProcessGroup,
        older: Model | None,
    ) -> Self:
        rows, fields = dataset.rows, len(dataset.encoder.fields)
        if rows < 2 * team.size and team.size > 1:
            raise DeepcrossError(f"{rows} rows are too few for {team.size} workers.\nStart fewer.")
        members = _or(settings.members, 4 if rows < SMALL_LOG else 2 if rows < LARGE_LOG else 1)
        members = len(older.members) if older else members
        usual_batch = 2 ** round(math.log2(min(max(rows / 60, 32), 2048 * team.size)))
        batch_size = min(_or(settings.batch_size, usual_batch), rows)
        device = choose_device(settings)
        return cls(
            settings,
            rows,
            members,
            epochs=_or(settings.epochs, UPDATE_EPOCHS if older else MAX_EPOCHS),
            # Few validation rows are noisy, and few training rows are cheap.
            patience=_or(settings.patience, 5 if rows < SMALL_LOG else 2),
            batch_size=team.size * max(2, batch_size // team.size),
            # Every field moves the logit at each step, so many fields take shorter steps.
            embedding_rate=_or(settings.embedding_learning_rate, min(0.3, 4 / max(fields, 1))),
            device=device,
            dtype=_choose_dtype(settings, device),
            threads=threads if team.size > 1 else max(1, threads // members),
            team=team,
            is_update=older is not None,
        )

    def for_last_pass(self, dataset: Dataset) -> Self:
        """One pass over a few more rows, which each worker makes alone."""
        batch_size = max(2, min(self.batch_size, dataset.rows))
        return replace(
            self,
            rows=dataset.rows,
            epochs=1,
            batch_size=batch_size,
            team=ProcessGroup(),
            is_update=True,
        )

    @property
    def own_batch(self) -> int:
        return self.batch_size // self.team.size

    @property
    def network_rate(self) -> float:
        return self.settings.learning_rate * (UPDATE_NETWORK_RATE if self.is_update else 1)

    @property
    def logit_offset(self) -> float:
        """From the logit at the true click rate, which the network gives, to the log's."""
        return -math.log(self.settings.negative_rate)

    def chunks(self, weights: int) -> int:
        """The threads that share one member's batch, for a network of so many weights.

        Threads take turns in the interpreter, with those of the members that train beside them. So
        a step takes `work / chunks + chunks * cost`, which is least at the root of `work / cost`.
        """
        cost = CHUNK_COST * (self.members if self.team.size == 1 else 1)
        fastest = math.isqrt(self.own_batch * weights // cost)
        most = max(1, min(self.threads, fastest, self.own_batch // MIN_CHUNK))
        return max(count for count in range(1, most + 1) if self.own_batch % count == 0)

    def seed_torch(self, seed: int) -> None:
        """Unlike `torch.manual_seed`, this leaves the GPUs that are not in use alone."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def batches(self, block: Block, order: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Full batches of rows, with their weights. A row of -1, or past the end, weighs 0."""
        for start in range(0, len(order), self.own_batch):
            picks, weights = order[start : start + self.own_batch], np.zeros(self.own_batch, "f4")
            weights[: len(picks)] = block.weights[picks] * (picks >= 0)
            yield np.resize(np.maximum(picks, 0), self.own_batch), weights

    def table_step(self, steps: int) -> tuple[float, float, float]:
        """The time in epochs after so many steps, the table's learning rate, and its L2."""
        epochs = steps * self.batch_size / self.rows
        if self.is_update:
            # An update's few rows would not make up for what the penalty took from all the others.
            return epochs, self.embedding_rate * UPDATE_TABLE_RATE, 0.0
        return epochs, self.embedding_rate, self.settings.embedding_l2


def choose_device(settings: Settings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise DeepcrossError('setting "device" is "cuda", but torch finds no GPU. Use "cpu".')
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


def _choose_dtype(settings: Settings, device: torch.device) -> torch.dtype:
    is_native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else has_bfloat16()
    is_short = settings.precision == "bfloat16" or (settings.precision == "auto" and is_native)
    return torch.bfloat16 if is_short else torch.float32


def _or(value: Number | str, rule: Number) -> Number:
    return rule if isinstance(value, str) else value
