"""The four classes of DCN tutorials, with the signatures and attributes that their code uses."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ._checks import check_count
from ._cross import LowRankCross, MatrixCross, MixtureCross, VectorCross
from ._deep import deep_network
from ._network import CrossStack, join, joined_width, layers_in_use


class _CrossNet(nn.Module):
    """The base of `CrossNetwork` and `CrossNetV2`. ``layer`` makes a cross layer of a width."""

    def __init__(self, input_dim: int, num_layers: int, layer: Callable[[int], nn.Module]) -> None:
        check_count("input_dim", input_dim)
        check_count("num_layers", num_layers, least=0)
        super().__init__()
        self.input_dim, self.num_layers = input_dim, num_layers
        self.layers = CrossStack(layer(input_dim) for _ in range(num_layers))

    def forward(self, x0: Tensor) -> Tensor:
        x: Tensor = self.layers(x0)
        return x

    @property
    def kernels(self) -> tuple[nn.Parameter, ...]:
        """Each layer's weight: ``w``, ``W``, or ``U`` where the weight is factored."""
        return self._parameters_named("weight", "linear.weight", "up.weight")

    @property
    def biases(self) -> tuple[nn.Parameter, ...]:
        """Each layer's ``b``."""
        return self._parameters_named("bias", "linear.bias", "up.bias")

    def _parameters_named(self, *names: str) -> tuple[nn.Parameter, ...]:
        return tuple(
            parameter
            for layer in self.layers
            for name, parameter in layer.named_parameters()
            if name in names
        )


class CrossNetwork(_CrossNet):
    """A stack of DCN cross layers, each ``x0 (x·w) + b + x``.

    Shape: ``(..., input_dim)`` in and out.

    >>> net = CrossNetwork(8, 2)
    >>> net(torch.ones(3, 8)).shape, net.kernels[0].shape
    (torch.Size([3, 8]), torch.Size([8]))
    """

    def __init__(self, input_dim: int, num_layers: int) -> None:
        super().__init__(input_dim, num_layers, VectorCross)


class CrossNetV2(_CrossNet):
    """A stack of DCN-V2 cross layers, each ``x0 * (W x + b) + x``.

    ``rank`` factors ``W``. More than one of ``experts`` makes each layer a mixture, whose rank is
    a quarter of ``input_dim`` unless given.

    Shape: ``(..., input_dim)`` in and out.

    >>> net = CrossNetV2(8, 2)
    >>> net(torch.ones(3, 8)).shape, net.kernels[0].shape
    (torch.Size([3, 8]), torch.Size([8, 8]))
    """

    def __init__(
        self, input_dim: int, num_layers: int, *, rank: int | None = None, experts: int = 1
    ) -> None:
        check_count("experts", experts)
        layer: Callable[[int], nn.Module] = MatrixCross
        if experts > 1:
            rank = max(1, input_dim // 4) if rank is None else rank
            layer = partial(MixtureCross, rank=rank, experts=experts)
        elif rank is not None:
            layer = partial(LowRankCross, rank=rank)
        super().__init__(input_dim, num_layers, layer)


class _Model(nn.Module):
    """The base of `DCN` and `DCNv2`: embeddings, a cross network, a deep network and a head."""

    def __init__(
        self,
        feat_sizes: Mapping[str, int],
        embedding_size: int,
        dense_feature_dim: int,
        *,
        cross_net: Callable[[int, int], _CrossNet],
        cross_layers: int,
        hidden: Sequence[int],
        dropout: float,
        structure: str,
    ) -> None:
        check_count("embedding_size", embedding_size, least=1 if feat_sizes else 0)
        check_count("dense_feature_dim", dense_feature_dim, least=0)
        if not feat_sizes and not dense_feature_dim:
            raise ValueError("a model needs a feature: feat_sizes is empty, dense_feature_dim is 0")
        cross_layers, hidden = layers_in_use(structure, cross_layers, hidden)
        super().__init__()
        self.feat_sizes = dict(feat_sizes)
        self.embedding_size = embedding_size
        self.dense_feature_dim = dense_feature_dim
        self.structure = structure
        self.input_dim = len(feat_sizes) * embedding_size + dense_feature_dim
        self.embeddings = _embeddings(feat_sizes, embedding_size)
        self.cross_net = cross_net(self.input_dim, cross_layers)
        self.dnn = deep_network(self.input_dim, hidden, dropout=dropout)
        self.head = nn.Linear(joined_width(structure, self.input_dim, hidden), 1)

    def forward(
        self, x_sparse: Mapping[str, Tensor] | None = None, x_dense: Tensor | None = None
    ) -> Tensor:
        return self.logits(x_sparse, x_dense).sigmoid()

    def logits(
        self, x_sparse: Mapping[str, Tensor] | None = None, x_dense: Tensor | None = None
    ) -> Tensor:
        """Return the ``(B, 1)`` scores before the sigmoid, as ``BCEWithLogitsLoss`` takes them."""
        x0 = torch.cat([*self._embedded(x_sparse or {}), *self._dense(x_dense)], dim=-1)
        logits: Tensor = self.head(join(self.structure, self.cross_net, self.dnn, x0))
        return logits

    def _embedded(self, x_sparse: Mapping[str, Tensor]) -> list[Tensor]:
        if missing := [name for name in self.feat_sizes if name not in x_sparse]:
            raise ValueError(f"x_sparse lacks {missing}; it has {list(x_sparse)}")
        # The model's order, never the caller's: the weights are tied to positions.
        tables = zip(self.feat_sizes, self.embeddings.values(), strict=True)
        return [table(x_sparse[name]) for name, table in tables]

    def _dense(self, x_dense: Tensor | None) -> list[Tensor]:
        if self.dense_feature_dim == 0 and (x_dense is None or x_dense.numel() == 0):
            return []
        if x_dense is None or x_dense.shape[-1:] != (self.dense_feature_dim,):
            shape_given = None if x_dense is None else tuple(x_dense.shape)
            raise ValueError(
                f"x_dense must have shape (B, {self.dense_feature_dim}), got {shape_given}"
            )
        return [x_dense.to(self.head.weight.dtype)]


class DCN(_Model):
    """The Deep & Cross Network of 2017, from category indices and numbers to probabilities.

    ``feat_sizes`` maps each category's name to the size of its vocabulary.

    Shape: a dict of ``(B,)`` indices, in any order, and ``(B, dense_feature_dim)`` numbers in,
    ``(B, 1)`` out. A model with only one kind of feature takes the other empty, or ``None``.

    >>> model = DCN({"user": 10, "ad": 5}, embedding_size=4, dense_feature_dim=2)
    >>> model({"ad": torch.tensor([0]), "user": torch.tensor([7])}, torch.ones(1, 2)).shape
    torch.Size([1, 1])
    """

    def __init__(
        self,
        feat_sizes: Mapping[str, int],
        embedding_size: int,
        dense_feature_dim: int,
        cross_num_layers: int = 2,
        dnn_hidden_units: Sequence[int] = (128, 64),
        dnn_dropout: float = 0.0,
    ) -> None:
        super().__init__(
            feat_sizes,
            embedding_size,
            dense_feature_dim,
            cross_net=CrossNetwork,
            cross_layers=cross_num_layers,
            hidden=dnn_hidden_units,
            dropout=dnn_dropout,
            structure="parallel",
        )


class DCNv2(_Model):
    """DCN-V2, with the inputs and outputs of `DCN`.

    ``rank`` and ``experts`` are as in `CrossNetV2`, and ``structure`` as in `DeepCross`.

    >>> model = DCNv2({"ad": 5}, 4, 0, rank=2, structure="stacked")
    >>> model({"ad": torch.tensor([0, 4, 4])}).shape
    torch.Size([3, 1])
    """

    def __init__(
        self,
        feat_sizes: Mapping[str, int],
        embedding_size: int,
        dense_feature_dim: int,
        cross_layers: int = 2,
        dnn_hidden_units: Sequence[int] = (128, 64),
        dnn_dropout: float = 0.0,
        *,
        rank: int | None = None,
        experts: int = 1,
        structure: str = "parallel",
    ) -> None:
        super().__init__(
            feat_sizes,
            embedding_size,
            dense_feature_dim,
            cross_net=partial(CrossNetV2, rank=rank, experts=experts),
            cross_layers=cross_layers,
            hidden=dnn_hidden_units,
            dropout=dnn_dropout,
            structure=structure,
        )


def _embeddings(feat_sizes: Mapping[str, int], embedding_size: int) -> nn.ModuleDict:
    """Make one embedding table for each feature, keyed by its name where torch allows that."""
    tables = nn.ModuleDict()
    for name, size in feat_sizes.items():
        check_count(f"feat_sizes[{name!r}]", size)
        # torch refuses a key with a dot, or one that is an attribute, such as "type" or "items".
        key = name.replace(".", "_")
        while not key or hasattr(tables, key) or (key != name and key in feat_sizes):
            key += "_"
        tables[key] = nn.Embedding(size, embedding_size)
    return tables
