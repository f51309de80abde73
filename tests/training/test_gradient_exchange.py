"""When a network's gradients are sent, and that each is sent once."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.fused import FusedNetwork
from deepcross._engine.hidden import Training
from deepcross._engine.linear import Activation
from deepcross._training import gradient_exchange
from deepcross.nn import DeepCross


class TwinWorker:
    """A group whose other worker has the same gradients. It reads them when they are sent."""

    def __init__(self):
        self.sizes = []

    @contextmanager
    def all_reduce(self, tensor):
        self.sizes.append(len(tensor))
        total = 2 * tensor
        yield
        tensor.copy_(total)


@pytest.mark.parametrize("chunks", [1, 2])
@pytest.mark.parametrize(("cross", "early"), [("low-rank", [160, 160, 200]), ("v1", [200])])
def test_large_layers_are_sent_during_the_backward_pass(cross, early, chunks, monkeypatch):
    monkeypatch.setattr(gradient_exchange, "MIN_MESSAGE_ITEMS", 100)
    network = DeepCross(20, cross=cross, rank=4, hidden=(10, 3))
    weights = FlatParameters.copy_of(network, torch.float32)
    rows, group = torch.zeros(chunks, len(weights.flat.array)), TwinWorker()
    exchange = gradient_exchange.GradientExchange(group, rows)
    for _ in range(2):
        expected = 0
        group.sizes.clear()
        for row in rows:
            x0 = Activation.zeros(8, 20, torch.float32)
            x0.value.tensor.normal_()
            fused = FusedNetwork(network, x0, weights, Training(np.random.default_rng(0)))
            alone = FlatParameters.copy_of(network, torch.float32)
            for gradients, on_ready in [
                (alone, None),
                (FlatParameters(network, row), exchange.on_ready),
            ]:
                fused.forward()
                fused.backward(np.ones((8, 1), np.float32), gradients)
                fused.weight_gradients(gradients, on_ready)
            expected += 2 * alone.flat.tensor
        assert group.sizes == early
        exchange.send_rest()
        exchange.wait()
        assert sum(group.sizes) == rows.shape[1]
        torch.testing.assert_close(exchange.total[0], expected)
