"""Train one member on the CPU, with the fused network and the optimiser kernels."""

from functools import partial

import numpy as np
import torch

from deepcross._dataset.dataset import Block
from deepcross._engine import kernels
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.gather import gather
from deepcross._engine.hidden import Training
from deepcross._engine.matmul import torch_threads
from deepcross._engine.projection import POSITION_SCALE, FusedProjectedNetwork
from deepcross._features.layout import Inputs
from deepcross._model.member import Member
from deepcross._threads import Threads, even_slices
from deepcross._training import optimizers
from deepcross._training.gradient_exchange import GradientExchange
from deepcross._training.plan import TrainingPlan


class FusedTrainer:
    """Each thread takes the gradient of one chunk of a batch, and then one part of the update."""

    def __init__(self, member: Member, plan: TrainingPlan, rng: np.random.Generator) -> None:
        self.member = member
        self._plan = plan
        network = member.network
        chunks = plan.chunks(sum(parameter.numel() for parameter in network.parameters()))
        self.threads = Threads(chunks)

        # The module's parameters become views of the float32 master weights. Matrix products use
        # a second copy, in the precision of training.
        self._master_weights = FlatParameters.copy_of(network, torch.float32)
        for parameter in network.parameters():
            parameter.data = self._master_weights[parameter].tensor
        self._compute_weights = FlatParameters.copy_of(network, plan.dtype)
        size = len(self._master_weights.flat.array)
        self._moments = np.zeros((2, size), np.float32)
        self._all_gradients = Buffer.zeros(chunks, size, dtype=plan.dtype)
        self._gradients = [FlatParameters(network, flat) for flat in self._all_gradients.tensor]
        self._exchange = None
        if plan.group.is_distributed:
            self._exchange = GradientExchange(plan.group, self._all_gradients.tensor)

        self._table = member.table.numpy()
        self._row_state = np.zeros(len(self._table), optimizers.ROW_STATE)
        self._row_state["adagrad_sum"] = member.adagrad_sum.numpy()

        rows = plan.local_batch_size // chunks
        self._rngs = rng.spawn(chunks)
        self._passes = []
        for chunk, chunk_rng in enumerate(self._rngs):
            training = Training(chunk_rng, updates_running_stats=chunk == 0)
            fused = FusedProjectedNetwork(network, rows, self._compute_weights, training)
            self._passes.append(fused)
        self._input_gradients = tuple(fused.x0.gradient.array for fused in self._passes)
        self._weight_parts = even_slices(size, chunks)
        self._slot_parts = even_slices(len(member.layout.embeddings), chunks)

    def train(self, block: Block, order: np.ndarray, *, steps_done: int, seed: int) -> None:
        """Take steps over the block's rows in that `order`. The seed is for dropout."""
        plan, chunks = self._plan, range(self.threads.count)
        for chunk, rng in enumerate(self._rngs):
            rng.bit_generator.state = np.random.PCG64([seed, chunk]).state
        # A checkpoint restores only the master weights.
        self._compute_weights.flat.tensor.copy_(self._master_weights.flat.tensor)
        for step, (indices, weights) in enumerate(plan.batches(block, order), steps_done + 1):
            self.threads.map(partial(self._forward_and_backward, block, indices, weights), chunks)
            if self._exchange:
                self._update_with_other_workers(self._exchange, block.inputs, indices, step)
            else:
                self.threads.map(partial(self._update, block.inputs, indices, step), chunks)
        plan.group.all_reduce_mean(self.member.network.buffers())

    def apply_pending_decay(self, steps_done: int) -> None:
        """Apply the L2 decay that embeddings missed while no batch read them.

        Only after this is `member` up to date.
        """
        learning_rate, l2 = self._plan.table_rates
        now = self._plan.epochs_after(steps_done)
        optimizers.apply_pending_decay(self._table, self._row_state, now, learning_rate, l2)
        self.member.adagrad_sum.numpy()[:] = self._row_state["adagrad_sum"]

    def tensors(self) -> dict[str, torch.Tensor]:
        """Views of the trainer's whole state, for a checkpoint to save or to fill."""
        return {
            "moments": torch.from_numpy(self._moments),
            "table": torch.from_numpy(self._table),
            "row_state": torch.from_numpy(self._row_state.view(np.uint8)),
            "weights": self._master_weights.flat.tensor,
            **dict(self.member.network.named_buffers()),
        }

    def _forward_and_backward(
        self, block: Block, indices: np.ndarray, weights: np.ndarray, chunk: int
    ) -> None:
        fused = self._passes[chunk]
        gathered = fused.gathered.array
        part = slice(chunk * len(gathered), (chunk + 1) * len(gathered))
        gather(self._table, self.member.layout.starts, block.inputs, indices[part], gathered)
        with torch_threads(1):
            network, outputs = self.member.network, fused.forward()
            positions = None if block.positions is None else block.positions[indices[part]]
            if positions is not None:
                outputs = outputs + network.position_terms.detach().numpy()[positions]
            labels = block.labels[indices[part]]
            lists = self._plan.lists(block, indices[part])
            output_gradient = self._plan.loss.gradient(outputs, labels, weights[part], lists)
            fused.backward(output_gradient, self._gradients[chunk])
            if not self._exchange:
                fused.weight_gradients(self._gradients[chunk])
        if positions is not None:
            sums = [
                np.bincount(positions, own, network.heads.positions) for own in output_gradient.T
            ]
            gradient = (POSITION_SCALE * np.column_stack(sums)).astype(np.float32).ravel()
            kernels.store(gradient, self._gradients[chunk][network.position_weights].array)

    def _update(self, inputs: Inputs, indices: np.ndarray, step: int, chunk: int) -> None:
        self._update_table(self._row_gradients(inputs, indices, self._slot_parts[chunk]), step)
        self._update_network(self._all_gradients.array, step, chunk)

    def _update_with_other_workers(
        self, exchange: GradientExchange, inputs: Inputs, indices: np.ndarray, step: int
    ) -> None:
        """Each kind of gradient travels while other work goes on.

        The table's do so while the network's are worked out, and those while the table is updated.
        """

        def weight_gradients(chunk: int) -> None:
            with torch_threads(1):
                self._passes[chunk].weight_gradients(self._gradients[chunk], exchange.on_ready)

        local = self._row_gradients(inputs, indices, slice(0, len(self.member.layout.embeddings)))
        self._row_state["position"][local[0]] = 0
        with self._plan.group.all_gather([torch.from_numpy(part) for part in local]) as gathered:
            self.threads.map(weight_gradients, range(self.threads.count))
            exchange.send_rest()
        rows, sizes, sums = (tensor.numpy() for tensor in gathered)
        self._update_table(optimizers.merge(self._row_state, rows, sizes, sums), step)
        exchange.wait()
        update = partial(self._update_network, exchange.total.numpy(), step)
        self.threads.map(update, range(self.threads.count))

    def _row_gradients(
        self, inputs: Inputs, indices: np.ndarray, slots: slice
    ) -> optimizers.RowGradients:
        return optimizers.row_gradients(
            state=self._row_state,
            starts=self.member.layout.starts,
            inputs=inputs,
            indices=indices,
            input_gradients=self._input_gradients,
            first_slot=slots.start,
            stop_slot=slots.stop,
            width=self._table.shape[1],
        )

    def _update_table(self, gradients: optimizers.RowGradients, step: int) -> None:
        learning_rate, l2 = self._plan.table_rates
        now = self._plan.epochs_after(step)
        optimizers.adagrad(self._table, self._row_state, gradients, now, learning_rate, l2)

    def _update_network(self, gradients: np.ndarray, step: int, chunk: int) -> None:
        optimizers.adamw(
            weights=self._master_weights.flat.array,
            moments=self._moments,
            gradients=gradients,
            compute_weights=self._compute_weights.flat.array,
            start=self._weight_parts[chunk].start,
            stop=self._weight_parts[chunk].stop,
            decayed=self._master_weights.matrix_size,
            step=step,
            learning_rate=self._plan.network_learning_rate(step),
            weight_decay=self._plan.weight_decay,
        )
