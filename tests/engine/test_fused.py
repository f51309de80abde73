"""The fused passes against the torch module and autograd."""

import copy

import numpy as np
import pytest
import torch

from deepcross._engine import cross_kernels
from deepcross._engine.flat_parameters import FlatParameters
from deepcross._engine.floats import Buffer
from deepcross._engine.fused import FusedNetwork
from deepcross._engine.hidden import Training
from deepcross._engine.linear import Activation
from deepcross.nn import DeepCross

ROWS, WIDTH, LEARNT = 64, 21, 17


def network(**options):
    torch.manual_seed(0)
    module = DeepCross(WIDTH, cross_layers=3, rank=5, hidden=(13, 7), **options)
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def fuse(module, x0, dtype, training=None):
    buffers = Activation(
        Buffer.of(x0.detach().to(dtype)), Buffer.zeros(len(x0), LEARNT, dtype=dtype)
    )
    return FusedNetwork(module, buffers, FlatParameters.copy_of(module, dtype), training)


def relative_error(actual, expected):
    expected = expected.detach()
    return float((torch.as_tensor(actual).float() - expected).norm() / expected.norm())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("structure", ["parallel", "stacked", "cross-only", "deep-only"])
@pytest.mark.parametrize("cross", ["v1", "v2", "low-rank", "mix"])
def test_logits_and_gradients_match_autograd(cross, structure, batch_norm, dtype, tolerance):
    module = network(cross=cross, structure=structure, batch_norm=batch_norm)
    reference = copy.deepcopy(module)
    x0 = torch.randn(ROWS, WIDTH, requires_grad=True)
    d_logits = torch.randn(ROWS)
    logits = reference(x0)
    logits.backward(d_logits)

    fused = fuse(module, x0, dtype, Training(np.random.default_rng(0)))
    gradients = FlatParameters.copy_of(module, dtype)
    assert relative_error(fused.forward()[:, 0], logits) < tolerance
    fused.backward(d_logits.numpy()[:, None], gradients)
    fused.weight_gradients(gradients)

    assert relative_error(fused.x0.gradient.tensor, x0.grad[:, :LEARNT]) < tolerance
    actual = torch.cat([gradients[p].tensor.flatten() for p in module.parameters()])
    expected = torch.cat([p.grad.flatten() for p in reference.parameters()])
    assert relative_error(actual, expected) < tolerance
    if dtype == torch.float32:  # The sum above could hide a small parameter's gradient.
        for own, other in zip(module.parameters(), reference.parameters(), strict=True):
            assert torch.allclose(
                gradients[own].tensor, other.grad, rtol=1e-3, atol=1e-4 * expected.norm()
            )
    for actual, expected in zip(module.buffers(), reference.buffers(), strict=True):
        if actual.is_floating_point():  # The running statistics, but not the count of batches.
            assert relative_error(actual, expected) < tolerance


def test_scoring_matches_the_module():
    module = network(batch_norm=True, dropout=0.5)
    x0 = torch.randn(ROWS, WIDTH)
    module(x0)  # Moves the running statistics.
    logits = fuse(module, x0, torch.float32).forward()[:, 0]
    assert relative_error(logits, module.eval()(x0)) < 1e-5


def test_dropout_keeps_the_mean_and_has_the_gradient_of_its_own_mask():
    module = DeepCross(WIDTH, structure="deep-only", hidden=(200,), dropout=0.3)
    x0 = torch.randn(1, WIDTH).repeat(4000, 1)
    fused = fuse(module, x0, torch.float32, Training(np.random.default_rng(0)))
    logits = fused.forward()
    assert logits.std() > 0.01
    assert logits.mean() == pytest.approx(module.eval()(x0[0]).item(), abs=0.02)

    # Given its mask, the logit is linear in the hidden layer's weight and bias together.
    gradients = FlatParameters.copy_of(module, torch.float32)
    fused.backward(np.ones((len(x0), 1), np.float32), gradients)
    fused.weight_gradients(gradients)
    linear = sum((gradients[p].tensor * p).sum() for p in module.deep.parameters())
    assert (linear + len(x0) * module.head.bias).item() == pytest.approx(logits.sum(), abs=0.05)


def test_tanh_is_numpys():
    z = np.append(np.linspace(-12, 12, 100_000), [np.inf, -np.inf, np.nan, 1e-20, 0])
    found = z.astype(np.float32)[None]
    cross_kernels.tanh(found)
    np.testing.assert_allclose(found[0], np.tanh(z), rtol=5e-7)
