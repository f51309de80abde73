import math
from functools import partial

import pytest
import torch
from torch import nn
from torch.func import functional_call

from deepcross.nn import GatedCross, LowRankCross, MatrixCross, MixtureCross, VectorCross

WIDTH, RANK, EXPERTS = 5, 2, 3
mixture = partial(MixtureCross, rank=RANK, experts=EXPERTS)
LAYERS = {
    "v1": VectorCross,
    "v2": MatrixCross,
    "low-rank": partial(LowRankCross, rank=RANK),
    "mix-softmax": mixture,
    "mix-sigmoid": partial(mixture, gate="sigmoid"),
    "mix-constant": partial(mixture, gate="constant"),
    "gated": GatedCross,
}
POLYNOMIAL = {
    **{name: LAYERS[name] for name in ("v1", "v2", "low-rank")},
    "linear-mix": partial(mixture, gate="constant", activation=nn.Identity()),
}
every_layer = pytest.mark.parametrize("kind", LAYERS)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def randomized(layer):
    """Randomise every parameter, since a misplaced bias would go unseen at its initial zero."""
    for parameter in layer.double().parameters():
        nn.init.normal_(parameter)
    return layer


def rows(*shape):
    return torch.randn(*shape, WIDTH, dtype=torch.float64)


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


# Every weight is 1, x0 = [.1, .2, .3] and x = [.4, .5, .6], so each row of W x is 1.5.
EXPERT = 2 * math.tanh(2 * math.tanh(1.5))


@pytest.mark.parametrize(
    ("kind", "bias", "expected"),
    [
        ("v1", False, [0.55, 0.8, 1.05]),
        ("v1", True, [1.55, 1.8, 2.05]),
        ("v2", False, [0.55, 0.8, 1.05]),
        ("v2", True, [0.65, 1.0, 1.35]),
        ("low-rank", False, [0.7, 1.1, 1.5]),
        ("low-rank", True, [0.8, 1.3, 1.8]),
    ],
)
def test_polynomial_layers_match_hand_arithmetic(kind, bias, expected):
    assert output_with_unit_weights(kind, bias) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "factor"),
    [
        ("mix-softmax", EXPERT + 1),
        ("mix-sigmoid", 3 * sigmoid(1.5) * (EXPERT + 1)),
        ("mix-constant", 3 * (EXPERT + 1)),
        ("gated", 2.5 * sigmoid(1.5)),
    ],
)
def test_gated_layers_match_hand_arithmetic(kind, factor):
    expected = [0.1 * factor + 0.4, 0.2 * factor + 0.5, 0.3 * factor + 0.6]
    assert output_with_unit_weights(kind, bias=True) == pytest.approx(expected)


def output_with_unit_weights(kind, bias):
    layer = LAYERS[kind](3, bias=bias)
    for parameter in layer.parameters():
        nn.init.ones_(parameter)
    return layer(torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0.4, 0.5, 0.6])).tolist()


def times(matrix, vector):
    return torch.stack([sum(a * b for a, b in zip(row, vector, strict=True)) for row in matrix])


def naive(kind, layer, x0, x):
    """Compute a layer's output for one row, as the papers write it."""
    if kind == "v1":
        return times(torch.outer(x0, x), layer.weight) + layer.bias + x
    if kind == "v2":
        return x0 * (times(layer.linear.weight, x) + layer.linear.bias) + x
    if kind == "low-rank":
        return x0 * (times(layer.up.weight @ layer.down.weight, x) + layer.up.bias) + x
    if kind == "gated":
        gate = times(layer.gate.weight, x).sigmoid()
        return x0 * (times(layer.linear.weight, x) + layer.linear.bias) * gate + x
    gates = torch.ones(EXPERTS)
    if kind != "mix-constant":
        odds = times(layer.router.weight, x).exp()
        gates = odds / odds.sum() if kind == "mix-softmax" else odds / (1 + odds)
    total = x
    downs, ups = layer.down.weight.split(RANK), layer.up.weight.split(RANK, dim=1)
    for gate, down, core, up in zip(gates, downs, layer.core, ups, strict=True):
        total = total + gate * x0 * (
            times(up, times(core, times(down, x).tanh()).tanh()) + layer.bias
        )
    return total


@every_layer
def test_matches_a_naive_loop(kind):
    layer, x0, x = randomized(LAYERS[kind](WIDTH)), rows(4), rows(4)
    expected = torch.stack([naive(kind, layer, *pair) for pair in zip(x0, x, strict=True)])
    torch.testing.assert_close(layer(x0, x), expected)


@every_layer
def test_gradients_of_inputs_and_weights(kind):
    layer = randomized(LAYERS[kind](WIDTH))
    names, weights = zip(*layer.named_parameters(), strict=True)

    def run(x0, x, *weights):
        return functional_call(layer, dict(zip(names, weights, strict=True)), (x0, x))

    inputs = (rows(2).requires_grad_(), rows(2).requires_grad_(), *weights)
    assert torch.autograd.gradcheck(run, inputs)


@every_layer
@pytest.mark.parametrize("shape", [(), (0,), (1,), (1, 1), (2, 3)])
def test_leading_axes_are_kept_and_rows_are_independent(kind, shape):
    layer, x0, x = randomized(LAYERS[kind](WIDTH)), rows(6), rows(6)

    def cut(tensor):
        return tensor[: math.prod(shape)].reshape(*shape, WIDTH)

    torch.testing.assert_close(layer(cut(x0), cut(x)), cut(layer(x0, x)))


@every_layer
def test_biases_start_at_zero_and_can_be_left_out(kind):
    def biases(layer):
        return [p.tolist() for name, p in layer.named_parameters() if name.endswith("bias")]

    assert biases(LAYERS[kind](WIDTH)) == [[0.0] * WIDTH]
    assert biases(LAYERS[kind](WIDTH, bias=False)) == []


def stack_output(layers, x0):
    x = x0
    for layer in layers:
        x = layer(x0, x)
    return x


@pytest.mark.parametrize("kind", POLYNOMIAL)
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_degree_in_the_scale_of_the_input_is_depth_plus_one(kind, depth):
    layers = [randomized(POLYNOMIAL[kind](WIDTH, bias=False)) for _ in range(depth)]
    t = torch.arange(-3.0, 5.0).unsqueeze(1)
    outputs = stack_output(layers, t * rows())
    # Differences of order d + 1 vanish exactly when the degree is at most d.
    noise = 1e-10 * outputs.abs().max()
    assert outputs.diff(n=depth + 1, dim=0).abs().max() > 1e4 * noise
    assert outputs.diff(n=depth + 2, dim=0).abs().max() < noise


@pytest.mark.parametrize(("kind", "rank"), [("v1", 1), ("v2", 2)])
def test_without_bias_only_v1_gives_a_multiple_of_its_input(kind, rank):
    x0 = rows()
    output = stack_output([randomized(LAYERS[kind](WIDTH, bias=False)) for _ in range(3)], x0)
    assert torch.linalg.matrix_rank(torch.stack([x0, output]), rtol=1e-10) == rank


def test_v1_never_forms_the_outer_product():
    x0 = torch.ones(2, 1_000_000)  # The outer products would take 8 TB.
    assert VectorCross(1_000_000)(x0, x0).shape == x0.shape


def test_a_mixture_runs_as_many_operations_for_any_number_of_experts():
    def operations(experts):
        return len(torch.fx.symbolic_trace(mixture(WIDTH, experts=experts)).graph.nodes)

    assert operations(2) == operations(16)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: VectorCross(0), "width .* got 0"),
        (lambda: MatrixCross(2.5), "width .* got 2.5"),
        (lambda: GatedCross(-1), "width .* got -1"),
        (lambda: LowRankCross(4, rank=0), "rank .* got 0"),
        (lambda: mixture(4, experts=0), "experts .* got 0"),
        (lambda: mixture(4, gate="relu"), "gate must be one of 'softmax', .* got 'relu'"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
