import pytest
import torch
from torch import nn

from deepcross.nn import DCN, CrossNetV2, CrossNetwork, DCNv2

SIZES = {"user": 7, "ad": 5}
both_models = pytest.mark.parametrize("model_class", [DCN, DCNv2])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def batch(rows, sizes=SIZES):
    sparse = {name: torch.randint(size, (rows,)) for name, size in sizes.items()}
    return sparse, torch.randn(rows, 3)


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_parameter_counts():
    width, layers = 12, 3
    assert count(CrossNetwork(width, layers)) == 2 * width * layers
    assert count(CrossNetV2(width, layers)) == (width**2 + width) * layers
    assert count(CrossNetV2(width, layers, rank=2)) == (2 * 2 * width + width) * layers
    # Each of 4 experts has U, V and C of rank 12 / 4, and a row of the gate.
    expert = 2 * 3 * width + 3**2 + width
    assert count(CrossNetV2(width, layers, experts=4)) == (4 * expert + width) * layers


@pytest.mark.parametrize(
    ("net_class", "formula"),
    [
        (CrossNetwork, lambda x0, x, w, b: x0 * x.dot(w) + b + x),
        (CrossNetV2, lambda x0, x, w, b: x0 * (w.mv(x) + b) + x),
    ],
)
def test_kernels_and_biases_are_the_live_weights(net_class, formula):
    net, x0 = net_class(4, 3), torch.randn(4)
    expected = x0
    for i in range(3):
        nn.init.normal_(net.kernels[i], std=0.5)
        nn.init.normal_(net.biases[i])
        expected = formula(x0, expected, net.kernels[i], net.biases[i])
    torch.testing.assert_close(net(x0[None]), expected[None])


@pytest.mark.parametrize(("options", "columns"), [({"rank": 2}, 2), ({"rank": 2, "experts": 3}, 6)])
def test_a_factored_layer_has_u_as_its_kernel(options, columns):
    net = CrossNetV2(8, 2, **options)
    assert [kernel.shape for kernel in net.kernels] == [(8, columns)] * 2
    assert [bias.shape for bias in net.biases] == [(8,)] * 2


@both_models
@pytest.mark.parametrize("rows", [1, 4])
def test_output_follows_from_the_attributes_that_tutorials_read(model_class, rows):
    model = model_class(SIZES, 4, 3)
    sparse, dense = batch(rows)
    x0 = torch.cat([*(model.embeddings[name](sparse[name]) for name in SIZES), dense], dim=1)
    logits = model.head(torch.cat([model.cross_net(x0), model.dnn(x0)], dim=1))
    assert x0.shape == (rows, model.input_dim)
    assert logits.shape == (rows, 1)
    torch.testing.assert_close(model.logits(sparse, dense), logits)
    torch.testing.assert_close(model(sparse, dense), 1 / (1 + (-logits).exp()))


@both_models
def test_positional_arguments_reach_the_networks(model_class):
    model = model_class(SIZES, 4, 3, 5, [9, 2], 0.25)
    assert len(model.cross_net.kernels) == 5
    assert [(h.linear.out_features, h.dropout.p) for h in model.dnn] == [(9, 0.25), (2, 0.25)]


@both_models
def test_the_order_of_the_callers_keys_does_not_matter(model_class):
    model = model_class(SIZES, 4, 3)
    sparse, dense = batch(8)
    assert torch.equal(model(sparse, dense), model(dict(reversed(sparse.items())), dense))


@both_models
def test_either_input_may_be_empty(model_class):
    sparse, dense = batch(4)
    for nothing in (None, torch.empty(4, 0), torch.empty(0)):
        assert model_class(SIZES, 4, 0)(sparse, nothing).shape == (4, 1)
    for nothing in (None, {}):
        assert model_class({}, 4, 3)(nothing, dense).shape == (4, 1)


def test_names_that_torch_reserves_are_accepted():
    sizes = {"type": 2, "type_": 3, "items": 4, "training": 5, "ad.id": 6, "ad_id": 7}
    model, copy = DCN(sizes, 2, 3).eval(), DCN(sizes, 2, 3)
    copy.load_state_dict(model.state_dict())
    inputs = batch(4, sizes)
    assert torch.equal(model(*inputs), copy(*inputs))
    table_sizes = [model.embeddings[key].num_embeddings for key in ("type_", "items_", "ad_id")]
    assert table_sizes == [3, 4, 7]


@pytest.mark.parametrize(
    ("structure", "head_width", "cross_layers"),
    [("parallel", 11 + 64, 2), ("stacked", 64, 2), ("cross-only", 11, 2), ("deep-only", 64, 0)],
)
def test_structures(structure, head_width, cross_layers):
    model = DCNv2(SIZES, 4, 3, rank=2, experts=3, structure=structure)
    model(*batch(8)).sum().backward()
    assert model.head.in_features == head_width
    assert [kernel.shape for kernel in model.cross_net.kernels] == [(11, 6)] * cross_layers
    assert all(parameter.grad.any() for parameter in model.parameters())


@both_models
def test_the_cross_network_alone_learns_exclusive_or(model_class):
    model = model_class({"a": 2, "b": 2}, 4, 0, dnn_hidden_units=())
    sparse = {"a": torch.tensor([0, 0, 1, 1]), "b": torch.tensor([0, 1, 0, 1])}
    labels = torch.tensor([[0.0], [1.0], [1.0], [0.0]])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model.logits(sparse), labels).backward()
        optimizer.step()
    torch.testing.assert_close(model(sparse), labels, atol=0.05, rtol=0)


def test_compiles_to_one_graph():
    model, inputs = DCNv2(SIZES, 4, 3, 1, (4,)), batch(4)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(*inputs), model(*inputs))


def test_bad_inputs_are_named():
    model = DCN(SIZES, 4, 3)
    sparse, dense = batch(4)
    with pytest.raises(ValueError, match=r"x_sparse lacks \['ad'\]"):
        model({"user": sparse["user"]}, dense)
    with pytest.raises(ValueError, match=r"shape \(B, 3\), got \(4, 2\)"):
        model(sparse, dense[:, :2])
    with pytest.raises(ValueError, match=r"shape \(B, 3\), got None"):
        model(sparse)
    with pytest.raises(ValueError, match="needs a feature"):
        DCN({}, 4, 0)
    with pytest.raises(ValueError, match=r"feat_sizes\['ad'\] .* got 0"):
        DCN({"ad": 0}, 4, 0)
