"""Train one member with autograd: on a GPU, or with cross layers that have no fused kernels.

It takes the same steps as the fused trainer. No shape in a step depends on a value on the device,
so a GPU never waits for the host.
"""

import copy
from functools import partial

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
from deepcross._training.cuda_graphs import CudaGraphRunner
from deepcross._training.dropout import seeded_dropout
from deepcross._training.plan import TrainingPlan
from deepcross._training.torch_adamw import TorchAdamW
from deepcross._training.torch_table import Lookups, TorchTable, batch_lookups


class AutogradTrainer:
    """On a CPU, each thread runs one chunk of a batch through its own replica of the network."""

    def __init__(self, member: Member, plan: TrainingPlan) -> None:
        self.member = member.to(plan.device).train()
        self._plan = plan
        self._optimizer = TorchAdamW(member.network, plan.weight_decay)
        size = len(self._optimizer.weights)
        chunks = plan.chunks(size) if plan.device.type == "cpu" else 1
        self.threads = Threads(chunks)
        self._chunk_rows = even_slices(plan.local_batch_size, chunks)
        self._networks = [member.network, *(_replica(member.network) for _ in range(chunks - 1))]
        self._gradients = self._optimizer.weights.new_zeros(chunks, size)
        self._table = TorchTable(member, plan.table_rates)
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
            factors = torch.from_numpy(TorchAdamW.factors(step, plan.network_learning_rate(step)))
            now = torch.tensor(plan.epochs_after(step), dtype=torch.float64)
            if plan.group.is_distributed:
                rows, gradients = self._graphs.run(self._forward_and_backward, batch)
                with (  # The two travel together. Another worker's precision may differ.
                    plan.group.all_reduce(self._gradients[0]),
                    plan.group.all_gather([rows, gradients.float()]) as gathered,
                ):
                    pass
                self._graphs.run(self._update, [factors, now, *gathered])
            else:
                self._graphs.run(self._step, [factors, now, *batch])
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
        own = {"moments": self._optimizer.moments, "updated_at": self._table.updated_at}
        return self.member.state_dict() | own

    def _step(self, factors: Tensor, now: Tensor, *batch: Tensor) -> None:
        self._update(factors, now, *self._forward_and_backward(*batch))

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

    def _update(self, factors: Tensor, now: Tensor, rows: Tensor, gradients: Tensor) -> None:
        self._optimizer.update(self._gradients[0], factors)
        self._table.update(rows, gradients, now)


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
