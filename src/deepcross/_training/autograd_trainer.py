"""Train one member with autograd: on a GPU, or with cross layers that have no fused kernels.

It takes the same steps as the fused trainer. No shape in a step depends on a value on the device,
so a GPU never waits for the host.
"""

import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepcross._dataset.dataset import Block
from deepcross._engine.matmul import torch_threads
from deepcross._engine.projection import ProjectedDeepCross
from deepcross._engine.torch_state import torch_defaults
from deepcross._features.layout import Inputs
from deepcross._model.member import Member
from deepcross._targets.listwise import Lists
from deepcross._threads import Threads, even_slices
from deepcross._training import optimizers
from deepcross._training.cuda_graphs import CudaGraphRunner
from deepcross._training.dropout import seeded_dropout
from deepcross._training.plan import TrainingPlan
from deepcross.nn import DeepCross

FIXED_POINT = 2.0**32  # The scale of the integers in `_scatter_sum`.


class AutogradTrainer:
    """On a CPU, each thread runs one chunk of a batch through its own replica of the network."""

    def __init__(self, member: Member, plan: TrainingPlan) -> None:
        self.member = member.to(plan.device).train()
        self._plan = plan
        parameters = list(member.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.dim() >= 2]},
            {"params": [p for p in parameters if p.dim() < 2], "weight_decay": 0.0},
        ]
        # A tensor, so that a CUDA graph sees its later values.
        self._learning_rate = torch.zeros((), dtype=torch.float32, device=plan.device)
        self._optimizer = torch.optim.AdamW(
            groups,
            lr=self._learning_rate,
            betas=optimizers.BETAS,
            eps=optimizers.EPSILON,
            weight_decay=plan.weight_decay,
            fused=True,
            capturable=plan.device.type == "cuda",
        )
        size = sum(p.numel() for p in parameters)
        chunks = plan.chunks(size) if plan.device.type == "cpu" else 1
        self._threads = Threads(chunks)
        self._chunk_rows = even_slices(plan.local_batch_size, chunks)
        self._networks = [member.network, *(_replica(member.network) for _ in range(chunks - 1))]
        self._gradients = [_flat_gradients(network) for network in self._networks]
        # The optimiser's state is made now, and not by its first step, for a checkpoint to fill.
        for p in parameters:
            moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            self._optimizer.state[p] = moments | {"step": p.new_zeros(())}

        rows, width = member.table.shape
        self._updated_at = member.table.new_zeros(rows, dtype=torch.float64)  # In epochs.
        self._positions = member.table.new_zeros(rows, dtype=torch.int64)
        self._sizes = torch.from_numpy(np.diff(member.layout.starts)).to(plan.device)
        # Embeddings are looked up at the table's full width. These columns of them are in use.
        is_used = torch.arange(width, device=plan.device) < self._sizes[:, None]
        self._used_columns = is_used.flatten().nonzero()[:, 0]
        self._backward_graph = CudaGraphRunner[list[Tensor]](plan.device)
        self._update_graph = CudaGraphRunner[None](plan.device)

    def train(self, block: Block, order: np.ndarray, *, steps_done: int, seed: int) -> None:
        """Take steps over the block's rows in that `order`. The seed is for dropout."""
        with torch_defaults(), seeded_dropout(self._networks, self._plan.device, seed):
            self._take_steps(block, order, steps_done)

    def _take_steps(self, block: Block, order: np.ndarray, steps_done: int) -> None:
        plan, inputs = self._plan, block.inputs
        for step, (indices, weights) in enumerate(plan.batches(block, order), steps_done + 1):
            item_rows, item_lists, item_shares = _list_items(inputs, indices)
            arguments = [  # Those of `_forward_and_backward`.
                inputs.single_rows.take(indices, axis=0),
                inputs.dense.take(indices, axis=0),
                block.labels.take(indices, axis=0),
                weights,
                _one_hot_positions(block, indices, self.member.network.heads.positions),
                self._group_bounds(block, indices),
                item_rows,
                item_lists,
                item_shares,
            ]
            tensors = [torch.from_numpy(array) for array in arguments]
            lookups = self._backward_graph(self._forward_and_backward, tensors)
            if plan.group.is_distributed:
                with plan.group.all_reduce(self._gradients[0]):
                    lookups = plan.group.all_gather(lookups)
            self._learning_rate.fill_(plan.network_learning_rate(step))
            now = torch.tensor(plan.epochs_after(step), dtype=torch.float64)
            self._update_graph(self._update, [*lookups, now])
        plan.group.all_reduce_mean(self.member.network.buffers())

    def _group_bounds(self, block: Block, indices: np.ndarray) -> np.ndarray:
        """The starts and the stops of each chunk's `Lists`, or nothing if there are none."""
        chunks = (self._plan.lists(block, indices[rows]) for rows in self._chunk_rows)
        bounds = [[lists.starts, lists.stops] for lists in chunks if lists]
        return np.hstack(bounds) if bounds else np.empty(0, np.int64)

    def apply_pending_decay(self, steps_done: int) -> None:
        """Apply the L2 decay that embeddings missed while no batch read them."""
        learning_rate, l2 = self._plan.table_rates
        now = self._plan.epochs_after(steps_done)
        rates = learning_rate * self.member.adagrad_sum.rsqrt()
        self.member.table *= torch.exp(-rates * l2 * (now - self._updated_at).float())[:, None]
        self._updated_at.fill_(now)

    def tensors(self) -> dict[str, Tensor]:
        """Views of the trainer's whole state, for a checkpoint to save or to fill."""
        optimizer_state = {
            f"{name}.{number}": tensor
            for number, state in enumerate(self._optimizer.state.values())
            for name, tensor in state.items()
        }
        return self.member.state_dict() | optimizer_state | {"updated_at": self._updated_at}

    def _forward_and_backward(
        self,
        single_rows: Tensor,
        dense: Tensor,
        labels: Tensor,
        weights: Tensor,
        positions: Tensor,
        bounds: Tensor,
        item_rows: Tensor,
        item_lists: Tensor,
        item_shares: Tensor,
    ) -> list[Tensor]:
        """Set the network's gradients. Return each table lookup's row, size and gradient."""
        table, layout = self.member.table, self.member.layout
        batch_size, singles, lists = len(labels), len(layout.singles), len(layout.pooled)
        means = _scatter_sum(
            table[item_rows] * item_shares[:, None], item_lists, batch_size * lists
        )
        means = means.view(batch_size, lists, table.shape[1])
        embeddings = torch.cat([table[single_rows], means], dim=1)
        x = torch.cat([embeddings.flatten(1)[:, self._used_columns], dense], dim=1)
        chunks = range(len(self._networks))
        parts = self._threads.map(
            partial(self._backpropagate, x, labels, weights, positions, bounds), chunks
        )
        for chunk_gradients in self._gradients[1:]:
            self._gradients[0] += chunk_gradients

        gradients = torch.zeros_like(embeddings)
        for rows, part in zip(self._chunk_rows, parts, strict=True):
            gradients.flatten(1)[rows, self._used_columns] = part[:, : len(self._used_columns)]
        item_gradients = gradients[:, singles:].flatten(0, 1)[item_lists] * item_shares[:, None]
        sizes = self._sizes.expand(batch_size, -1)
        return [
            torch.cat([single_rows.flatten(), item_rows]).long(),
            torch.cat([sizes[:, :singles].flatten(), sizes[:, singles:].flatten()[item_lists]]),
            torch.cat([gradients[:, :singles].flatten(0, 1), item_gradients]),
        ]

    def _backpropagate(
        self,
        x: Tensor,
        labels: Tensor,
        weights: Tensor,
        positions: Tensor,
        bounds: Tensor,
        chunk: int,
    ) -> Tensor:
        """Set the gradients of one chunk's network, and return that of its rows of `x`."""
        plan, rows = self._plan, self._chunk_rows[chunk]
        x = x[rows].requires_grad_()
        # Inside a caller's own autocast, the cache would keep the weights of the first step.
        autocast = torch.autocast(
            plan.device.type,
            torch.bfloat16,
            enabled=plan.dtype == torch.bfloat16,
            cache_enabled=False,
        )
        with torch_threads(1):
            with autocast:
                outputs = self._networks[chunk](x).float()
            if positions.shape[1]:
                outputs = outputs + positions[rows] @ self._networks[chunk].position_terms
            self._gradients[chunk].zero_()
            lists = None
            if len(bounds):
                lists = Lists(bounds[0, rows], bounds[1, rows], plan.settings.listwise)
            outputs.backward(
                plan.loss.gradient(outputs.detach(), labels[rows], weights[rows], lists)
            )
        assert x.grad is not None
        return x.grad

    def _update(self, rows: Tensor, sizes: Tensor, gradients: Tensor, now: Tensor) -> None:
        """Step the network, and the table by the rule in `optimizers`."""
        self._optimizer.step()
        # All lookups of one row end up with the position of one of them, and sum their gradients
        # there. Each then writes the same result, so no shape depends on how many rows repeat.
        self._positions[rows] = torch.arange(len(rows), device=rows.device)
        positions = self._positions[rows]
        gradients = _scatter_sum(gradients, positions, len(rows))[positions]

        member = self.member
        learning_rate, l2 = self._plan.table_rates
        adagrad_sum = member.adagrad_sum[rows] + gradients.square().sum(1) / sizes
        rates = (learning_rate * adagrad_sum.rsqrt())[:, None]
        kept = torch.exp(-rates * l2 * (now - self._updated_at[rows]).float()[:, None])
        member.table[rows] = member.table[rows] * kept - rates * gradients
        member.adagrad_sum[rows] = adagrad_sum
        self._updated_at[rows] = now


def _one_hot_positions(block: Block, indices: np.ndarray, count: int) -> np.ndarray:
    """A product with these picks each row's terms, and sums their gradients in a fixed order."""
    positions = np.zeros(len(indices)) if block.positions is None else block.positions[indices]
    return np.asarray(positions[:, None] == np.arange(count), np.float32)


def _replica(network: ProjectedDeepCross) -> ProjectedDeepCross:
    """A copy that shares the weights, but not the gradients or batch norm's running statistics."""
    replica = copy.deepcopy(network)
    for copied, parameter in zip(replica.parameters(), network.parameters(), strict=True):
        copied.data = parameter.data
    return replica


def _flat_gradients(network: DeepCross) -> Tensor:
    """Make all gradients views of one tensor, which chunks and workers can sum in one call."""
    parameters = list(network.parameters())
    counts = [parameter.numel() for parameter in parameters]
    flat = parameters[0].new_zeros(sum(counts))
    for parameter, gradient in zip(parameters, flat.split(counts), strict=True):
        parameter.grad = gradient.view_as(parameter)
    return flat


def _scatter_sum(values: Tensor, positions: Tensor, count: int) -> Tensor:
    """Add `values[i]` to row `positions[i]` of a result with `count` rows.

    A GPU adds in any order. With floats, a seed would then not fix the model, and the workers'
    tables would drift apart, so the sum is of integers.
    """
    integers = (values * FIXED_POINT).long()
    sums = integers.new_zeros(count, integers.shape[1]).index_add_(0, positions, integers)
    return sums.float() / FIXED_POINT


def _list_items(inputs: Inputs, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each item in a batch's lists: its table row, its list's number and its share of the mean.

    They are padded to a power of two with items of no share, so that few shapes occur.
    """
    starts = inputs.list_bounds[:, indices].T.ravel()
    lengths = inputs.list_bounds[:, indices + 1].T.ravel() - starts
    lists = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.arange(len(lists)) + (starts - (np.cumsum(lengths) - lengths))[lists]
    size = 1 << (len(lists) - 1).bit_length() if len(lists) else 0
    shares = np.zeros(size, np.float32)
    shares[: len(lists)] = 1 / lengths[lists]
    return np.resize(inputs.list_rows[positions], size), np.resize(lists, size), shares
