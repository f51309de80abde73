"""Where clicks are few, join the trained networks with a linear member."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from deepcross._dataset.dataset import Block, Dataset
from deepcross._model.member import Member, joined
from deepcross._settings import Recipe, Settings
from deepcross._targets.loss import LogLoss
from deepcross._targets.target import ScoredRows
from deepcross._targets.targets import Targets
from deepcross._threads import Threads
from deepcross._training.initialization import new_member
from deepcross._training.linear import fit_linear, write_into
from deepcross._training.validation import score_validation_rows

MAX_ROWS, MAX_DENSE_VALUES = 500_000, 2**25  # The regression holds all its rows in memory.
# In nats, against the networks. They were stopped and calibrated on the validation rows, which
# flatters them.
HANDICAP = 4.0
MAX_SHARE = 0.95
MIN_SHARE = 0.1  # With less, the linear member is not worth its time.

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class Blend:
    linear: Member
    linear_weight: float  # In the ensemble's logit.
    networks_weight: float  # Of all of them together. It includes their calibration's slope.
    scored: ScoredRows  # The validation rows, as the blend scores them.

    @classmethod
    def choose(
        cls,
        dataset: Dataset,
        settings: Settings,
        networks: ScoredRows,
        calibrated: Targets,
        threads: Threads,
    ) -> Self | None:
        """The blend that the validation rows advise, or None if the networks should stand alone."""
        linear = linear_member(dataset, settings, threads, with_valid=False)
        linear_outputs = score_validation_rows([linear], dataset, threads).outputs
        logits = networks._replace(outputs=calibrated.logits(networks.outputs))
        share = _linear_share(dataset, logits, linear_outputs)
        if share < MIN_SHARE:
            return None
        logger.info(f"with so few clicks, a linear member gets {share:.0%} of the weight")
        networks_weight = (1 - share) * calibrated[0].calibration.slope
        outputs = share * linear_outputs + networks_weight * networks.outputs
        return cls(
            linear=linear,
            linear_weight=share,
            networks_weight=networks_weight,
            scored=networks._replace(outputs=outputs),
        )

    def members(self, networks: Sequence[Member], linear: Member) -> list[Member]:
        """Give the members their weights, and return them all."""
        return joined((networks, self.networks_weight), ([linear], self.linear_weight))


def linear_member(
    dataset: Dataset, settings: Settings, threads: Threads, *, with_valid: bool
) -> Member:
    """A regression on the training rows, and `with_valid` on the validation rows too."""
    rng = np.random.default_rng([settings.seed, 5])
    blocks: Iterable[Block] = (block for block, _ in dataset.training_blocks(rng, threads))
    if with_valid:
        blocks = itertools.chain(blocks, dataset.valid_blocks(threads))
    layout = dataset.encoder.layout
    generator = torch.Generator().manual_seed(settings.seed)
    member = new_member(
        layout, settings, Recipe.small, positions=0, output_biases=[0], generator=generator
    )
    [loss] = dataset.loss.each
    assert isinstance(loss, LogLoss)
    write_into(member, fit_linear(dataset.encoder, blocks, loss))
    return member


def may_blend(dataset: Dataset, settings: Settings) -> bool:
    rows = dataset.rows + dataset.valid.rows
    fits = rows <= MAX_ROWS and rows * dataset.encoder.layout.dense_width <= MAX_DENSE_VALUES
    head_sees_input = settings.structure in ("parallel", "cross-only")
    is_plain = dataset.targets.is_one_label and not dataset.encoder.positions
    is_wanted = dataset.has_thin_evidence and settings.members == "auto"
    return is_wanted and is_plain and fits and head_sees_input


def _linear_share(dataset: Dataset, networks: ScoredRows, linear_outputs: np.ndarray) -> float:
    """The linear member's share of the logit that has the least loss, with the handicap."""
    loss = dataset.loss
    labels, weights = loss.prepared(networks.labels, networks.weights)
    shares = np.linspace(0, MAX_SHARE, 20)
    costs = HANDICAP * (1 - shares)
    for number, share in enumerate(shares):
        outputs = share * linear_outputs + (1 - share) * networks.outputs
        costs[number] += loss.total(outputs, labels, weights / loss.design_effect)
    return float(shares[costs.argmin()])
