"""Score the validation rows."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from deepcross._dataset.dataset import Block, Dataset
from deepcross._errors import DeepcrossError
from deepcross._model.member import Member, mean_outputs
from deepcross._targets.target import ScoredRows
from deepcross._threads import Threads


class Diverged(DeepcrossError):
    """The weights are no longer finite, so a checkpoint of them is of no use either."""


def score_validation_rows(
    members: Sequence[Member],
    dataset: Dataset,
    threads: Threads,
    dtype: torch.dtype = torch.float32,
) -> ScoredRows:
    return score_blocks(members, dataset.blocks(dataset.valid.blocks(), threads), threads, dtype)


def score_blocks(
    members: Sequence[Member],
    blocks: Iterable[Block],
    threads: Threads,
    dtype: torch.dtype = torch.float32,
) -> ScoredRows:
    parts = [(mean_outputs(members, b.inputs, threads, dtype), b.labels, b.weights) for b in blocks]
    outputs, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    if not np.isfinite(outputs).all():
        raise Diverged(
            "training diverged: the scores are no longer finite. "
            "Lower learning_rate or embedding_learning_rate."
        )
    if not weights.any():
        raise DeepcrossError("every validation row has the weight 0.\nCheck the --weight column.")
    return ScoredRows(outputs, labels, weights)
