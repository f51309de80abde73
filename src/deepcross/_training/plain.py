"""Train one member in plain torch: on a GPU, or with cross layers that are not fused.

It takes the same steps as the fast learner, and no shape in a step depends on a value on the
device, so a GPU never waits for the host.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from deepcross._features.dataset import Block
from deepcross._features.encoder import Inputs
from deepcross._model.member import Member
from deepcross._training import updates
from deepcross._training.plan import Plan


class PlainLearner:
    def __init__(self, member: Member, plan: Plan) -> None:
        self._member, self._plan, self._steps = member.to(plan.device).train(), plan, 0
        parameters = list(member.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.dim() >= 2]},
            {"params": [p for p in parameters if p.dim() < 2], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups,
            lr=plan.network_rate,
            betas=updates.BETAS,
            eps=updates.EPSILON,
            weight_decay=plan.settings.weight_decay,
            fused=True,
        )
        for p in parameters:  # Made now, and not by the first step, so that it can be restored.
            moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            self._optimizer.state[p] = moments | {"step": p.new_zeros(())}
        rows, width = member.table.shape
        self._squares = member.squares
        self._moved = member.table.new_zeros(rows, dtype=torch.float64)
        self._slots = member.table.new_zeros(rows, dtype=torch.int64)
        sizes = np.diff(member.starts)
        self._sizes = self._send(sizes)
        self._used = self._send(np.flatnonzero(np.arange(width) < sizes[:, None]))

    def train(self, block: Block, order: np.ndarray, steps: int, seed: int) -> None:
        """Take steps over the rows in `order`, after so many `steps`. The seed is for dropout."""
        torch.manual_seed(seed)
        inputs, self._steps = block.inputs, steps
        for picks, weights in self._plan.batches(block, order):
            arrays = (*_bags(inputs, picks), inputs.dense[picks], block.labels[picks], weights)
            self._steps += 1
            self._step(*map(self._send, arrays))
        self._plan.team.average(self._member.network.buffers())

    def tensors(self) -> dict[str, Tensor]:
        """The memory that holds the learner's state."""
        states = enumerate(self._optimizer.state.values())
        moments = {f"{name}.{n}": tensor for n, state in states for name, tensor in state.items()}
        return self._member.state_dict() | moments | {"moved": self._moved}

    def settled(self, steps: int) -> Member:
        now, learning_rate, l2 = self._plan.table_step(steps)
        rates = learning_rate * self._squares.rsqrt()
        self._member.table *= torch.exp(-rates * l2 * (now - self._moved).float())[:, None]
        self._moved.fill_(now)
        return self._member

    def _send(self, array: np.ndarray) -> Tensor:
        """Start a copy to the device, which runs while the host prepares the next batch."""
        tensor, device = torch.from_numpy(array), self._plan.device
        return (
            tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
        )

    def _step(
        self,
        rows: Tensor,
        bags: Tensor,
        shares: Tensor,
        dense: Tensor,
        labels: Tensor,
        weights: Tensor,
    ) -> None:
        table, plan, fields = self._member.table, self._plan, len(self._sizes)
        items = table.index_select(0, rows).requires_grad_()
        means = table.new_zeros(len(dense) * fields, table.shape[1])
        means = means.index_add(0, bags, items * shares[:, None]).view(len(dense), -1)
        x0 = torch.cat([means.index_select(1, self._used), dense], dim=1)
        with torch.autocast(plan.device.type, torch.bfloat16, enabled=plan.dtype == torch.bfloat16):
            logits = self._member.network(x0)
        self._optimizer.zero_grad()
        logits = logits.float() + plan.logit_offset
        binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum").backward()
        assert items.grad is not None
        touched = rows, self._sizes[bags % max(fields, 1)], items.grad
        self._update_table(*(self._exchange(*touched) if plan.team.size > 1 else touched))
        self._optimizer.step()

    def _exchange(self, *touched: Tensor) -> list[Tensor]:
        """Sum the network's gradients over the workers, and give all their table rows'."""
        gradients = [p.grad for p in self._member.network.parameters() if p.grad is not None]
        total = torch.cat([gradient.flatten() for gradient in gradients])
        with self._plan.team.summing(total):
            everyones = self._plan.team.gather(touched)
        for gradient, part in zip(
            gradients, total.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient))
        return everyones

    def _update_table(self, rows: Tensor, sizes: Tensor, gradients: Tensor) -> None:
        # The uses of a row agree on one slot, sum their gradients there, and write one result.
        self._slots[rows] = torch.arange(len(rows), device=rows.device)
        slots = self._slots[rows]
        gradients = torch.zeros_like(gradients).index_add_(0, slots, gradients)[slots]
        squares = self._squares[rows] + gradients.square().sum(1) / sizes
        now, learning_rate, l2 = self._plan.table_step(self._steps)
        rates = (learning_rate * squares.rsqrt())[:, None]
        kept = torch.exp(-rates * l2 * (now - self._moved[rows]).float()[:, None])
        self._member.table[rows] = self._member.table[rows] * kept - rates * gradients
        self._squares[rows] = squares
        self._moved.index_fill_(0, rows, now)


def _bags(inputs: Inputs, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each table row that a batch uses, its place in a (rows, fields) grid, and its share."""
    singles = inputs.rows.shape[1]
    grid = np.arange(len(picks) * (singles + len(inputs.bounds))).reshape(len(picks), -1)
    rows, bags = [inputs.rows[picks].ravel()], [grid[:, :singles].ravel()]
    shares = [np.ones(len(rows[0]))]
    for field, bounds in enumerate(inputs.bounds, singles):
        lengths = bounds[picks + 1] - bounds[picks]
        firsts = np.repeat(bounds[picks] - (np.cumsum(lengths) - lengths), lengths)
        rows.append(inputs.tokens[firsts + np.arange(len(firsts))])
        bags.append(np.repeat(grid[:, field], lengths))
        shares.append(1 / np.repeat(lengths, lengths))
    return np.concat(rows, dtype=np.int64), np.concat(bags), np.concat(shares, dtype=np.float32)
