"""Projected slots: the module against hand arithmetic, and the fused pass against autograd."""

import numpy as np
import pytest
import torch

from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.hidden import Training
from deepcross._engine.projection import FusedProjectedNetwork, Heads, ProjectedDeepCross
from deepcross._features.layout import DenseSlot, EmbeddingSlot, Layout

LAYOUT = Layout(
    [
        DenseSlot("title", size=40, projected_size=4),
        DenseSlot("price", size=3),
        EmbeddingSlot("ad", "ad", num_embeddings=9, size=8),
        DenseSlot("image", size=17, projected_size=5),
    ]
)


def test_a_projection_by_hand():
    layout = Layout([DenseSlot("v", size=2, projected_size=1), DenseSlot("x", size=1)])
    network = ProjectedDeepCross(layout, Heads(), structure="deep-only", hidden=())
    weights = {"projectors.0.weight": [[2.0, 3]], "head.weight": [[100.0, 1]], "head.bias": [0.0]}
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    assert network(torch.tensor([[7.0, 1, 10]])).item() == 100 * 7 + (2 * 1 + 3 * 10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_the_fused_pass_matches_autograd(dtype, tolerance):
    torch.manual_seed(0)
    network = ProjectedDeepCross(LAYOUT, Heads(outputs=3), cross="low-rank", rank=3, hidden=(6,))
    gathered, d_logits = torch.randn(32, 68, requires_grad=True), torch.randn(32, 3)
    logits = network(gathered)
    logits.backward(d_logits)

    weights, gradients = (FlatParameters.copy_of(network, dtype) for _ in range(2))
    fused = FusedProjectedNetwork(network, 32, weights, Training(np.random.default_rng(0)))
    fused.gathered.tensor.copy_(gathered.detach())
    pairs = [(torch.from_numpy(fused.forward()), logits.detach())]
    fused.backward(d_logits.numpy(), gradients)
    fused.weight_gradients(gradients)
    pairs += [(gradients[p].tensor, p.grad) for p in network.parameters()]
    pairs += [(fused.x0.gradient.tensor[:, :8], gathered.grad[:, :8])]
    for found, wanted in pairs:
        assert (found.float() - wanted).norm() < tolerance * wanted.norm()
