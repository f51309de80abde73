import copy

import pytest
import torch
from torch import nn

from deepcross.nn import (
    DeepCross,
    GatedCross,
    LowRankCross,
    MatrixCross,
    MixtureCross,
    VectorCross,
)

WIDTH = 6
CROSSES = {
    "v1": VectorCross,
    "v2": MatrixCross,
    "low-rank": LowRankCross,
    "mix": MixtureCross,
    "gated": GatedCross,
}
STRUCTURES = ["parallel", "stacked", "cross-only", "deep-only"]
every_cross = pytest.mark.parametrize("cross", CROSSES)
every_structure = pytest.mark.parametrize("structure", STRUCTURES)


def network(**options):
    torch.manual_seed(0)
    return DeepCross(WIDTH, **{"rank": 2, "experts": 3, "hidden": (8, 4), **options})


@every_cross
@every_structure
def test_structures_are_wired_as_in_the_papers(cross, structure):
    net = network(cross=cross, structure=structure).double()
    x0 = torch.randn(3, WIDTH, dtype=torch.float64)

    def crossed():
        first, second = net.cross
        assert type(first) is type(second) is CROSSES[cross]
        return second(x0, first(x0, x0))

    def deep(x):
        first, second = net.deep
        return second.linear(first.linear(x).relu()).relu()

    features = {
        "parallel": lambda: torch.cat([crossed(), deep(x0)], dim=1),
        "stacked": lambda: deep(crossed()),
        "cross-only": crossed,
        "deep-only": lambda: deep(x0),
    }[structure]()
    torch.testing.assert_close(net(x0), features @ net.head.weight[0] + net.head.bias)


@every_cross
@every_structure
def test_every_parameter_gets_a_gradient(cross, structure):
    net = network(cross=cross, structure=structure, batch_norm=True)
    net(torch.randn(16, WIDTH)).square().sum().backward()
    assert [n for n, p in net.named_parameters() if p.grad is None or not p.grad.any()] == []


@every_cross
def test_layers_share_no_weight_or_gate(cross):
    first, second = network(cross=cross).cross
    addresses = {p.data_ptr() for p in first.parameters()}
    assert addresses.isdisjoint(p.data_ptr() for p in second.parameters())


@every_structure
@pytest.mark.parametrize("empty", [{"hidden": ()}, {"cross_layers": 0}])
def test_a_network_may_have_no_layers(structure, empty):
    assert network(structure=structure, **empty)(torch.randn(3, WIDTH)).shape == (3,)


@pytest.mark.parametrize(
    "change",
    [
        {"cross": "v2"},
        {"structure": "stacked"},
        {"cross_layers": 3},
        {"rank": 3},
        {"experts": 2},
        {"gate": "sigmoid"},
        {"hidden": (8,)},
        {"dropout": 0.5},
        {"batch_norm": True},
    ],
    ids=str,
)
def test_each_option_changes_the_output(change):
    x0 = torch.randn(16, WIDTH)
    assert not torch.allclose(network(cross="mix")(x0), network(**{"cross": "mix", **change})(x0))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (1, 1), (2, 3)])
@pytest.mark.parametrize("batch_norm", [False, True])
def test_leading_axes_are_one_batch(shape, batch_norm):
    net, x0 = network(batch_norm=batch_norm), torch.randn(*shape, WIDTH)
    torch.testing.assert_close(net(x0), net(x0.reshape(-1, WIDTH)).reshape(shape))


def test_a_hidden_layer_is_linear_norm_relu_dropout():
    layer = network(batch_norm=True, dropout=0.5).deep[0]
    reference = nn.Sequential(layer.linear, nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5))
    x = torch.randn(16, WIDTH)
    torch.manual_seed(1)
    expected = reference(x)
    torch.manual_seed(1)
    torch.testing.assert_close(layer(x), expected)
    torch.testing.assert_close(layer.norm.running_var, reference[1].running_var)
    assert layer.linear.bias is None


def test_a_training_batch_of_one_row_uses_the_running_statistics():
    net, row = network(batch_norm=True), torch.randn(1, WIDTH)
    net(3 + torch.randn(16, WIDTH))
    before = copy.deepcopy(net).eval()
    logit = net(row)
    logit.backward()
    torch.testing.assert_close(logit, before(row))
    torch.testing.assert_close(net.state_dict(), before.state_dict())
    assert net.deep[0].linear.weight.grad.any()


@every_cross
@pytest.mark.parametrize("rows", [1, 32])
def test_autocast_stays_near_float32(cross, rows):
    net, x0 = network(cross=cross, batch_norm=True), torch.randn(rows, WIDTH)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        logits = net(x0)
    logits.sum().backward()
    assert logits.dtype == torch.bfloat16
    torch.testing.assert_close(logits.float(), net(x0), atol=0.05, rtol=0.05)
    assert all(p.grad.isfinite().all() for p in net.parameters())


@every_cross
def test_compiles_to_one_graph(cross):
    torch.compiler.reset()
    net = network(cross=cross, cross_layers=1, hidden=(4,), batch_norm=True)
    x0 = torch.randn(5, WIDTH, requires_grad=True)
    eager = copy.deepcopy(net)(x0)
    compiled = torch.compile(net, backend="aot_eager", fullgraph=True)(x0)
    torch.testing.assert_close(compiled, eager)
    compiled_gradient = torch.autograd.grad(compiled.sum(), x0)
    torch.testing.assert_close(compiled_gradient, torch.autograd.grad(eager.sum(), x0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cross": "v3"}, "cross must be one of 'v1', .* got 'v3'"),
        ({"structure": "wide"}, "structure must be one of 'parallel', .* got 'wide'"),
        ({"cross_layers": -1}, "cross layers .* got -1"),
        ({"hidden": (8, 0)}, "hidden layer's size .* got 0"),
        ({"dropout": 1.0}, "dropout .* got 1.0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        network(**options)
