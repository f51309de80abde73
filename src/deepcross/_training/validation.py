"""Score the validation rows."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from deepcross._dataset.dataset import Dataset
from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder
from deepcross._features.rows import outputs_of, weights_of
from deepcross._metrics import Metrics
from deepcross._model.member import Member, mean_outputs
from deepcross._model.model import ValidationResult
from deepcross._settings import Recipe
from deepcross._targets.target import ScoredRows
from deepcross._threads import Threads
from deepcross._training.mixing import Mix
from deepcross._training.plan import TrainingPlan
from deepcross._world import ALONE, World


class Diverged(DeepcrossError):
    """The weights are no longer finite, so a checkpoint of them is of no use either."""


@dataclass(frozen=True)
class Check:
    result: ValidationResult  # Of the whole model, with the other recipe's members.
    own_log_loss: float  # Of the members in training alone.


@dataclass
class Validator:
    """Measures members in training, once calibrated, beside the other recipe's `partners`."""

    dataset: Dataset
    plan: TrainingPlan
    threads: Threads
    partners: Sequence[Member]

    def check(self, members: Sequence[Member], epoch: float) -> Check:
        own = score_validation_rows(members, self.dataset, self.threads, self.plan.dtype)
        whole = own_result = self._result(own, epoch)
        if self.partners:
            if self.plan.is_update:  # The members keep their weights.
                share = len(members) / (len(members) + len(self.partners))
                mix = Mix(share=share, first_factor=1 - share, second_factor=share)
            else:
                mix = Mix.fit(self.dataset, self._partner_rows, own)
            whole = self._result(mix.apply(self._partner_rows, own), epoch)
        return Check(whole, own_result.log_loss)

    @functools.cached_property
    def _partner_rows(self) -> ScoredRows:
        return score_validation_rows(self.partners, self.dataset, self.threads, self.plan.dtype)

    def _result(self, rows: ScoredRows, epoch: float) -> ValidationResult:
        targets = self.dataset.targets.calibrated(rows)
        first = targets[0].metrics(rows.of(0))
        auc = first.auc if isinstance(first, Metrics) else None
        return ValidationResult(epoch, targets.mean_loss(rows), auc)


def score_validation_rows(
    members: Sequence[Member],
    dataset: Dataset,
    threads: Threads,
    dtype: torch.dtype = torch.float32,
) -> ScoredRows:
    blocks = dataset.valid.blocks()
    return score_blocks(members, dataset.encoder, blocks, threads, dtype, dataset.world)


def score_blocks(
    members: Sequence[Member],
    encoder: Encoder,
    blocks: Iterable[pa.RecordBatch],
    threads: Threads,
    dtype: torch.dtype = torch.float32,
    world: World = ALONE,
) -> ScoredRows:
    """Every worker scores its own part of each block, and gets all the rows in their order."""
    own_parts = (rows[world.own_part(len(rows))] for rows in blocks)
    parts = world.interleave(
        (mean_outputs(members, encoder, rows, threads, dtype), outputs_of(rows), weights_of(rows))
        for rows in own_parts
        if len(rows)
    )
    outputs, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    if not np.isfinite(outputs).all():
        rate = "large_learning_rate" if members[0].recipe is Recipe.large else "learning_rate"
        raise Diverged(
            "training diverged: the scores are no longer finite. "
            f"Lower {rate} or embedding_learning_rate."
        )
    if not weights.any():
        raise DeepcrossError("every validation row has the weight 0.\nCheck the --weight column.")
    return ScoredRows(outputs, labels, weights)
