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
from deepcross._model.member import Member
from deepcross._targets.listwise import Lists
from deepcross._threads import Threads, even_slices
from deepcross._training import optimizers
from deepcross._training.cuda_graphs import CudaGraphRunner, SideStream
from deepcross._training.dropout import seeded_dropout
from deepcross._training.plan import TrainingPlan
from deepcross._training.torch_table import Lookups, TorchTable, batch_lookups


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
        # These two are tensors, so that a CUDA graph sees their later values.
        self._now = torch.zeros((), dtype=torch.float64, device=plan.device)  # In epochs.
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
        self.threads = Threads(chunks)
        self._chunk_rows = even_slices(plan.local_batch_size, chunks)
        self._networks = [member.network, *(_replica(member.network) for _ in range(chunks - 1))]
        # The gradients are views of one tensor, which chunks and workers can sum in one call.
        self._gradients = parameters[0].new_zeros(chunks, size)
        counts = [p.numel() for p in parameters]
        for p, gradient in zip(parameters, self._gradients[0].split(counts), strict=True):
            p.grad = gradient.view_as(p)
        # The optimiser's state is made now, and not by its first step, for a checkpoint to fill.
        for p in parameters:
            moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
            self._optimizer.state[p] = moments | {"step": p.new_zeros(())}

        self._table = TorchTable(member, plan.table_rates)
        self._side_stream = SideStream(plan.device)
        self._graphs = CudaGraphRunner(plan.device)

    def train(self, block: Block, order: np.ndarray, *, steps_done: int, seed: int) -> None:
        """Take steps over the block's rows in that `order`. The seed is for dropout."""
        with torch_defaults(), seeded_dropout(self._networks, self._plan.device, seed):
            self._take_steps(block, order, steps_done)

    def _take_steps(self, block: Block, order: np.ndarray, steps_done: int) -> None:
        plan = self._plan
        for step, (indices, weights) in enumerate(plan.batches(block, order), steps_done + 1):
            arrays = [  # The arguments of `_forward_and_backward`.
                block.inputs.dense.take(indices, axis=0),
                block.labels.take(indices, axis=0),
                weights,
                _one_hot_positions(block, indices, self.member.network.heads.positions),
                self._group_bounds(block, indices),
                *batch_lookups(block.inputs, indices),
            ]
            batch = [torch.from_numpy(array) for array in arrays]
            self._learning_rate.fill_(plan.network_learning_rate(step))
            self._now.fill_(plan.epochs_after(step))
            if plan.group.is_distributed:
                row_gradients = self._graphs.run(self._forward_and_backward, batch)
                with (
                    plan.group.all_reduce(self._gradients[0]),
                    plan.group.all_gather(row_gradients) as gathered,
                ):
                    pass
                self._graphs.run(self._update, gathered)
            else:
                self._graphs.run(self._step, batch)
        plan.group.all_reduce_mean(self.member.network.buffers())

    def _group_bounds(self, block: Block, indices: np.ndarray) -> np.ndarray:
        """The starts and the stops of each chunk's `Lists`, or nothing if there are none."""
        chunks = (self._plan.lists(block, indices[rows]) for rows in self._chunk_rows)
        bounds = [[lists.starts, lists.stops] for lists in chunks if lists]
        return np.hstack(bounds) if bounds else np.empty(0, np.int64)

    def apply_pending_decay(self, steps_done: int) -> None:
        """Apply the L2 decay that embeddings missed while no batch read them."""
        self._table.apply_pending_decay(self._plan.epochs_after(steps_done))

    def tensors(self) -> dict[str, Tensor]:
        """Views of the trainer's whole state, for a checkpoint to save or to fill."""
        optimizer_state = {
            f"{name}.{number}": tensor
            for number, state in enumerate(self._optimizer.state.values())
            for name, tensor in state.items()
        }
        return self.member.state_dict() | optimizer_state | {"updated_at": self._table.updated_at}

    def _step(self, *batch: Tensor) -> None:
        self._update(*self._forward_and_backward(*batch))

    def _forward_and_backward(
        self,
        dense: Tensor,
        labels: Tensor,
        weights: Tensor,
        positions: Tensor,
        bounds: Tensor,
        *lookup_fields: Tensor,
    ) -> list[Tensor]:
        """Set the network's gradients. Return each table lookup's row and gradient."""
        lookups = Lookups(*lookup_fields)
        x = embeddings = self._table.look_up(lookups, self._plan.dtype)
        if dense.shape[1]:
            x = torch.cat([embeddings, dense.to(x.dtype)], dim=1)
        chunks = range(len(self._networks))
        parts = self.threads.map(
            partial(self._backpropagate, x, labels, weights, positions, bounds), chunks
        )
        for chunk_gradients in self._gradients[1:]:
            self._gradients[0] += chunk_gradients
        d_x = torch.cat(parts) if len(parts) > 1 else parts[0]
        return self._table.row_gradients(lookups, d_x[:, : embeddings.shape[1]])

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
        plan, rows, network = self._plan, self._chunk_rows[chunk], self._networks[chunk]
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
                outputs = network(x).float()
            if positions.shape[1]:
                outputs = outputs + positions[rows] @ network.position_terms
            lists = None
            if len(bounds):
                lists = Lists(bounds[0, rows], bounds[1, rows], plan.settings.listwise)
            d_outputs = plan.loss.gradient(outputs.detach(), labels[rows], weights[rows], lists)
            d_x, *gradients = torch.autograd.grad(outputs, [x, *network.parameters()], d_outputs)
            torch.cat([gradient.flatten() for gradient in gradients], out=self._gradients[chunk])
        return d_x

    def _update(self, rows: Tensor, gradients: Tensor) -> None:
        with self._side_stream.running(self._optimizer.step):
            self._table.update(rows, gradients, self._now)


def _one_hot_positions(block: Block, indices: np.ndarray, count: int) -> np.ndarray:
    """A product with these picks each row's terms, and sums their gradients in a fixed order."""
    positions = np.zeros(len(indices)) if block.positions is None else block.positions[indices]
    return np.asarray(positions[:, None] == np.arange(count), np.float32)


def _replica(network: ProjectedDeepCross) -> ProjectedDeepCross:
    """A copy that shares the weights, but not batch norm's running statistics."""
    replica = copy.deepcopy(network)
    for copied, parameter in zip(replica.parameters(), network.parameters(), strict=True):
        copied.data = parameter.data
    return replica
