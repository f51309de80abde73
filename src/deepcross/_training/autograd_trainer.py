"""Train one member in plain torch: on a GPU, or with cross layers that are not fused.

It takes the same steps as the fast learner, and no shape in a step depends on a value on the
device, so a GPU never waits for the host.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from deepcross._dataset.dataset import Block
from deepcross._features.encoder import Inputs
from deepcross._model.member import Member
from deepcross._training import optimizers
from deepcross._training.cuda_graphs import CudaGraphRunner
from deepcross._training.plan import TrainingPlan

FIXED_POINT = 2.0**32


class AutogradTrainer:
    def __init__(self, member: Member, plan: TrainingPlan) -> None:
        self._member, self._plan = member.to(plan.device).train(), plan
        parameters = list(member.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.dim() >= 2]},
            {"params": [p for p in parameters if p.dim() < 2], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups,
            lr=plan.network_rate,
            betas=optimizers.BETAS,
            eps=optimizers.EPSILON,
            weight_decay=plan.settings.weight_decay,
            fused=True,
            capturable=plan.device.type == "cuda",
        )
        counts = [p.numel() for p in parameters]
        self._gradients = member.table.new_zeros(sum(counts))
        # All state is made now, and not by the first step, so that it can be restored.
        for p, gradient in zip(parameters, self._gradients.split(counts), strict=True):
            p.grad = gradient.view_as(p)
            moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            self._optimizer.state[p] = moments | {"step": p.new_zeros(())}
        rows, width = member.table.shape
        self._moved = member.table.new_zeros(rows, dtype=torch.float64)
        self._slots = member.table.new_zeros(rows, dtype=torch.int64)
        self._sizes = torch.from_numpy(np.diff(member.starts)).to(plan.device)
        is_used = torch.arange(width, device=plan.device) < self._sizes[:, None]
        self._used = is_used.flatten().nonzero()[:, 0]
        self._differentiation = CudaGraphRunner[list[Tensor]](plan.device)
        self._updating = CudaGraphRunner[None](plan.device)

    def train(self, block: Block, order: np.ndarray, steps: int, seed: int) -> None:
        """Take steps over the rows in `order`, after so many `steps`. The seed is for dropout."""
        plan, inputs = self._plan, block.inputs
        plan.seed_torch(seed)
        for step, (picks, weights) in enumerate(plan.batches(block, order), steps + 1):
            arrays = (
                *(array.take(picks, 0) for array in (inputs.rows, inputs.dense, block.labels)),
                *(weights, *_list_items(inputs, picks)),
            )
            touched = self._differentiation(self._differentiate, *map(torch.from_numpy, arrays))
            if plan.team.size > 1:
                with plan.team.summing(self._gradients):
                    touched = plan.team.gather(touched)
            now = torch.tensor(plan.table_step(step)[0], dtype=torch.float64)
            self._updating(self._update, *touched, now)
        plan.team.average(self._member.network.buffers())

    def tensors(self) -> dict[str, Tensor]:
        """The memory that holds the learner's state."""
        states = enumerate(self._optimizer.state.values())
        moments = {f"{name}.{n}": tensor for n, state in states for name, tensor in state.items()}
        return self._member.state_dict() | moments | {"moved": self._moved}

    def settled(self, steps: int) -> Member:
        now, learning_rate, l2 = self._plan.table_step(steps)
        rates = learning_rate * self._member.squares.rsqrt()
        self._member.table *= torch.exp(-rates * l2 * (now - self._moved).float())[:, None]
        self._moved.fill_(now)
        return self._member

    def _differentiate(
        self,
        rows: Tensor,
        dense: Tensor,
        labels: Tensor,
        weights: Tensor,
        tokens: Tensor,
        bags: Tensor,
        shares: Tensor,
    ) -> list[Tensor]:
        """Set the network's gradients. Give each use of a table row: its row, size and gradient."""
        table, plan, (count, singles) = self._member.table, self._plan, rows.shape
        lists, width = len(self._sizes) - singles, table.shape[1]
        means = _sums(table[tokens] * shares[:, None], bags, count * lists)
        grid = torch.cat([table[rows], means.view(count, lists, width)], dim=1)
        x0 = torch.cat([grid.flatten(1)[:, self._used], dense], dim=1).requires_grad_()
        with torch.autocast(plan.device.type, torch.bfloat16, enabled=plan.dtype == torch.bfloat16):
            logits = self._member.network(x0)
        self._gradients.zero_()
        logits = logits.float() + plan.logit_offset
        binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum").backward()

        assert x0.grad is not None
        d_grid = torch.zeros_like(grid)
        d_grid.flatten(1)[:, self._used] = x0.grad[:, : len(self._used)]
        d_tokens = d_grid[:, singles:].flatten(0, 1)[bags] * shares[:, None]
        sizes = self._sizes.expand(count, -1)
        return [
            torch.cat([rows.flatten(), tokens]).long(),
            torch.cat([sizes[:, :singles].flatten(), sizes[:, singles:].flatten()[bags]]),
            torch.cat([d_grid[:, :singles].flatten(0, 1), d_tokens]),
        ]

    def _update(self, rows: Tensor, sizes: Tensor, gradients: Tensor, now: Tensor) -> None:
        self._optimizer.step()
        # The uses of a row agree on one slot, sum their gradients there, and write one result.
        self._slots[rows] = torch.arange(len(rows), device=rows.device)
        slots, member = self._slots[rows], self._member
        gradients = _sums(gradients, slots, len(rows))[slots]
        squares = member.squares[rows] + gradients.square().sum(1) / sizes
        _, learning_rate, l2 = self._plan.table_step(0)
        rates = (learning_rate * squares.rsqrt())[:, None]
        kept = torch.exp(-rates * l2 * (now - self._moved[rows]).float()[:, None])
        member.table[rows] = member.table[rows] * kept - rates * gradients
        member.squares[rows], self._moved[rows] = squares, now


def _sums(values: Tensor, places: Tensor, count: int) -> Tensor:
    """Add each row of `values` to its place, of `count` places.

    A GPU adds in any order. With floats, a seed would then not fix the model, and the workers'
    tables would drift apart, so the sum is of whole numbers.
    """
    whole = (values * FIXED_POINT).long()
    return whole.new_zeros(count, whole.shape[1]).index_add_(0, places, whole).float() / FIXED_POINT


def _list_items(inputs: Inputs, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table row of each item in a batch's lists, its list's number, and its share of the list.

    Repeats with no share fill them up to a power of two, so that few shapes occur.
    """
    starts = inputs.bounds[:, picks].T.ravel()
    lengths = inputs.bounds[:, picks + 1].T.ravel() - starts
    bags = np.repeat(np.arange(len(lengths)), lengths)
    places = np.arange(len(bags)) + (starts - (np.cumsum(lengths) - lengths))[bags]
    size = len(bags) and 1 << (len(bags) - 1).bit_length()
    shares = np.zeros(size, np.float32)
    shares[: len(bags)] = 1 / lengths[bags]
    return np.resize(inputs.tokens[places], size), np.resize(bags, size), shares
