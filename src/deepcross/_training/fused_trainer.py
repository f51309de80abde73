"""Train one member on the CPU, with the fused network and the optimiser kernels."""

from functools import partial

import numpy as np
import torch

from deepcross._dataset.dataset import Block
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer, aligned_copy
from deepcross._engine.fused import FusedNetwork, Training
from deepcross._engine.gather import gather
from deepcross._engine.matmul import torch_threads
from deepcross._features.encoder import Inputs
from deepcross._model.member import Member
from deepcross._threads import Threads, even_slices
from deepcross._training import optimizers
from deepcross._training.plan import TrainingPlan


class FusedTrainer:
    """Each batch is cut into one chunk to a thread; then the threads share out the update."""

    def __init__(self, member: Member, plan: TrainingPlan, rng: np.random.Generator) -> None:
        self._member, self._plan = member, plan
        network = member.network
        chunks = plan.chunks(sum(parameter.numel() for parameter in network.parameters()))
        self._threads = Threads(chunks)

        self._weights = FlatParameters.copy_of(network, torch.float32)
        for parameter in network.parameters():
            parameter.data = self._weights[parameter].tensor
        self._working = FlatParameters.copy_of(network, plan.dtype)
        size = len(self._weights.flat.array)
        self._moments = np.zeros((2, size), np.float32)
        self._all_gradients = Buffer.zeros(chunks, size, dtype=plan.dtype)
        self._gradients = [FlatParameters(network, flat) for flat in self._all_gradients.tensor]

        self._table = aligned_copy(member.table.numpy())
        member.table = torch.from_numpy(self._table)
        self._state = np.zeros(len(self._table), optimizers.ROW_STATE)
        self._state["squares"] = member.squares.numpy()

        shape, self._rngs = (plan.own_batch // chunks, member.width), rng.spawn(chunks)
        self._passes = [
            FusedNetwork(network, shape, self._working, Training(own, tracks_norms=chunk == 0))
            for chunk, own in enumerate(self._rngs)
        ]
        self._d_x0 = tuple(fused.x0.gradient.array for fused in self._passes)
        self._weight_parts = even_slices(size, chunks)
        self._field_parts = even_slices(len(member.starts) - 1, chunks)

    def train(self, block: Block, order: np.ndarray, steps: int, seed: int) -> None:
        """Take steps over the rows in `order`, after so many `steps`. The seed is for dropout."""
        plan, chunks = self._plan, range(self._threads.count)
        for chunk, rng in enumerate(self._rngs):
            rng.bit_generator.state = np.random.PCG64([seed, chunk]).state
        self._working.flat.tensor.copy_(self._weights.flat.tensor)  # They may have been restored.
        for step, (picks, weights) in enumerate(plan.batches(block, order), steps + 1):
            self._threads.map(partial(self._differentiate, block, picks, weights), chunks)
            if plan.team.size > 1:
                self._update_with_team(block.inputs, picks, step)
            else:
                self._threads.map(partial(self._update, block.inputs, picks, step), chunks)
        plan.team.average(self._member.network.buffers())

    def settled(self, steps: int) -> Member:
        optimizers.settle(self._table, self._state, *self._plan.table_step(steps))
        self._member.squares.numpy()[:] = self._state["squares"]
        return self._member

    def tensors(self) -> dict[str, torch.Tensor]:
        """The memory that holds the learner's state."""
        arrays = {"moments": self._moments, "table": self._table, "rows": self._state.view("u1")}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        buffers = dict(self._member.network.named_buffers())
        return tensors | buffers | {"weights": self._weights.flat.tensor}

    def _differentiate(
        self, block: Block, picks: np.ndarray, weights: np.ndarray, chunk: int
    ) -> None:
        fused = self._passes[chunk]
        x0 = fused.x0.value.array
        own = slice(chunk * len(x0), (chunk + 1) * len(x0))
        gather(self._table, self._member.starts, block.inputs, picks[own], x0)
        with torch_threads(1):
            logits = fused.forward() + self._plan.logit_offset
            errors = 0.5 + 0.5 * np.tanh(0.5 * logits) - block.labels[picks[own]]
            fused.backward(errors * weights[own], self._gradients[chunk])

    def _update(self, inputs: Inputs, picks: np.ndarray, step: int, chunk: int) -> None:
        gradients = self._row_gradients(inputs, picks, self._field_parts[chunk])
        optimizers.adagrad(self._table, self._state, gradients, *self._plan.table_step(step))
        self._update_network(self._all_gradients.array, step, chunk)

    def _update_with_team(self, inputs: Inputs, picks: np.ndarray, step: int) -> None:
        team, chunks = self._plan.team, self._all_gradients.tensor
        total = chunks.float() if len(chunks) == 1 else chunks.sum(0, True, dtype=torch.float32)
        with team.summing(total):
            own = self._row_gradients(inputs, picks, slice(0, len(self._member.starts) - 1))
            self._state["slot"][own[0]] = 0
            rows, sizes, sums = team.gather([torch.from_numpy(part) for part in own])
            gradients = optimizers.merged(self._state, rows.numpy(), sizes.numpy(), sums.numpy())
            optimizers.adagrad(self._table, self._state, gradients, *self._plan.table_step(step))
        self._threads.map(partial(self._update_network, total.numpy(), step), range(len(chunks)))

    def _row_gradients(self, inputs: Inputs, picks: np.ndarray, fields: slice) -> optimizers.Rows:
        return optimizers.row_gradients(
            *(self._state, self._member.starts, inputs, picks, self._d_x0),
            *((fields.start, fields.stop), self._table.shape[1]),
        )

    def _update_network(self, gradients: np.ndarray, step: int, chunk: int) -> None:
        part = self._weight_parts[chunk]
        optimizers.adamw(
            self._weights.flat.array,
            self._moments,
            gradients,
            self._working.flat.array,
            (part.start, part.stop, self._weights.matrix_size),
            step,
            self._plan.network_rate,
            self._plan.settings.weight_decay,
        )
