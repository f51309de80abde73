"""A logistic regression on the network's inputs, for logs with too few clicks to train a network.

Each slot's weights have a Gaussian prior, whose variance is fitted by empirical Bayes (MacKay's
update). So a useless column is shrunk away, and no validation rows are spent on the penalty.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It imports a subpackage on first use, and most logs need none.
import torch
from threadpoolctl import threadpool_limits

from deepcross._dataset.dataset import Block
from deepcross._features import target_stats
from deepcross._features.encoder import Encoder
from deepcross._features.layout import Inputs, Layout
from deepcross._features.target_stats import TargetStatistic
from deepcross._model.member import Member
from deepcross._targets.loss import LogLoss

ROUNDS, STEPS = 8, 15  # Updates of the variances, and L-BFGS steps between them.
# Each variance is pulled to its prior one, as if by so many weights. A number's effect is expected
# to be mostly a trend, so its bends and its embedded values start lower.
PRIOR_STRENGTH = 3.0
PRIOR_VARIANCE, DETAIL_VARIANCE = 0.2, 0.003
# Combinations were chosen on these same rows, so some look good by chance. A real one still escapes
# this low start.
COMBINATION_VARIANCE = 0.001
MAX_KURTOSIS = 6  # A number with heavier tails gets a trend in its rank, and not in its value.


class LinearModel(NamedTuple):
    intercept: float
    table_weights: np.ndarray  # For each row of the embedding table.
    table_curvatures: np.ndarray
    dense_weights: np.ndarray  # For each column of `Inputs.dense`.


@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def fit_linear(encoder: Encoder, blocks: Iterable[Block], loss: LogLoss) -> LinearModel:
    """Crosses enter as the click rates of combinations, which must leave out a row's own label."""
    parts = [
        (_counts(encoder.layout, b.inputs), b.inputs.dense, b.labels[:, 0], b.weights[:, 0])
        for b in blocks
    ]
    counts, dense, labels, weights = (list(part) for part in zip(*parts, strict=True))
    design = _Design(encoder, scipy.sparse.vstack(counts, "csr"), np.concatenate(dense))
    y = np.concatenate(labels)
    w = np.concatenate(weights).astype(float) / loss.design_effect

    coefficients = np.zeros(len(design.groups))
    variances = design.prior_variances.copy()
    is_dropped = np.zeros(len(coefficients), bool)
    for _ in range(ROUNDS):
        variances[0] = 1e4  # The intercept's.
        precisions = np.where(is_dropped, 1e12, 1 / variances[design.groups])
        outputs = loss.initial_bias + design.times(coefficients)
        curvatures = design.curvatures(w * loss.curvatures(outputs))
        scales = (curvatures + precisions) ** -0.5  # L-BFGS does best where all curvatures are 1.

        def objective(
            x: np.ndarray, scales: np.ndarray, precisions: np.ndarray
        ) -> tuple[float, np.ndarray]:
            b = x * scales
            outputs = loss.initial_bias + design.times(b)
            value = w @ loss.losses(outputs, y) + precisions @ b**2 / 2
            slope = design.transposed_times(loss.gradient(outputs, y, w)) + precisions * b
            return value, slope * scales

        coefficients = (
            scales
            * scipy.optimize.minimize(
                objective,
                coefficients / scales,
                args=(scales, precisions),
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": STEPS},
            ).x
        )
        # An out-of-fold rate falls as its own fold's labels rise, which a negative weight exploits.
        is_dropped |= design.is_interaction & (coefficients < 0)
        coefficients[is_dropped] = 0
        determined = np.bincount(design.groups, curvatures * scales**2)
        squares = np.bincount(design.groups, coefficients**2)
        variances = (squares + PRIOR_STRENGTH * design.prior_variances) / (
            determined + PRIOR_STRENGTH
        )
    return design.model(coefficients, curvatures, loss.initial_bias)


def write_into(member: Member, model: LinearModel) -> None:
    """Make a new member compute the model. It stays a network, which an update can train.

    A weight is the first number of its embedding. The cross layers pass their input through, and
    the head reads nothing from the deep network.
    """
    layout, network = member.layout, member.network
    head = np.zeros(network.head.in_features, np.float32)
    for slot in layout.embeddings:
        head[layout.inputs(slot).start] = 1
    with torch.no_grad():
        for name, parameter in network.cross.named_parameters():
            if ".down" not in name:  # A product of two zero matrices could never learn.
                parameter.zero_()
        projections = dict(zip(layout.projected, network.projections, strict=True))
        for dense in layout.dense:
            weights = model.dense_weights[layout.dense_columns(dense)]
            if dense in projections:
                projections[dense].weight[0] = torch.from_numpy(weights)
                head[layout.inputs(dense).start] = 1
            else:
                head[layout.inputs(dense)] = weights
        network.head.weight[0] = torch.from_numpy(head)
        network.head.bias.fill_(model.intercept)
    member.table[:, 0] = torch.from_numpy(model.table_weights)
    member.adagrad_sum += torch.from_numpy(model.table_curvatures).float()


def _counts(layout: Layout, inputs: Inputs) -> "scipy.sparse.csr_array":
    """The share that each row of the table has in each row's embeddings."""
    rows = np.arange(len(inputs.dense))
    row_numbers, shares = [np.repeat(rows, len(layout.singles))], [np.ones(inputs.single_rows.size)]
    for lengths in np.diff(inputs.list_bounds):
        row_numbers.append(np.repeat(rows, lengths))
        shares.append(1 / np.repeat(lengths, lengths))
    positions = np.concatenate(row_numbers), np.append(inputs.single_rows, inputs.list_rows)
    shape = len(rows), layout.table_shape[0]
    return scipy.sparse.csr_array((np.concatenate(shares), positions), shape=shape)


class _Design:
    """The design matrix: an intercept, the table's rows, and then the dense slots' directions."""

    def __init__(
        self, encoder: Encoder, counts: "scipy.sparse.csr_array", dense: np.ndarray
    ) -> None:
        layout = encoder.layout
        # A value with no embedding of its own is an average one, so it keeps the weight 0.
        has_weight = np.ones(counts.shape[1])
        has_weight[[layout.table_rows(slot).start for slot in layout.embeddings]] = 0
        self._counts = counts @ scipy.sparse.diags_array(has_weight)
        self._squared_counts = self._counts.power(2)
        self._means = dense.mean(axis=0)
        dense -= self._means
        sizes = [1, *(slot.num_embeddings for slot in layout.embeddings)]
        numbers = {slot.column for slot in layout.dense}
        priors = [
            1.0,
            *(
                DETAIL_VARIANCE if slot.column in numbers else PRIOR_VARIANCE
                for slot in layout.embeddings
            ),
        ]
        self._directions = []
        for feature in encoder.all_features:
            if (slot := feature.dense_slot) and slot.size:
                columns = layout.dense_columns(slot)
                for directions, prior in _directions(dense[:, columns], feature.trend):
                    self._directions.append((columns, directions))
                    sizes.append(directions.shape[1])
                    priors.append(prior)
        columns = layout.dense_columns(encoder.statistics_slot)
        interactions = _interactions(encoder.statistics, dense[:, columns])
        self._directions.append((columns, interactions))
        self.is_interaction = np.repeat([False, True], [sum(sizes), interactions.shape[1]])
        sizes += [1] * interactions.shape[1]
        priors += [COMBINATION_VARIANCE] * interactions.shape[1]
        self._dense = np.column_stack(
            [dense[:, :0], *(dense[:, c] @ d for c, d in self._directions)]
        )
        self.prior_variances = np.array(priors)
        self._table = slice(1, 1 + counts.shape[1])
        self.groups = np.repeat(np.arange(len(sizes)), sizes)  # Those of a group share a variance.

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        dense = self._dense @ coefficients[self._table.stop :].astype(np.float32)
        return np.asarray(coefficients[0] + self._counts @ coefficients[self._table] + dense)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        dense = values.astype(np.float32) @ self._dense
        return np.concatenate([[values.sum()], values @ self._counts, dense])

    def curvatures(self, values: np.ndarray) -> np.ndarray:
        """The Hessian's diagonal, for rows of these curvatures."""
        dense = np.einsum("i,ij,ij->j", values.astype(np.float32), self._dense, self._dense)
        return np.concatenate([[values.sum()], values @ self._squared_counts, dense])

    def model(self, coefficients: np.ndarray, curvatures: np.ndarray, bias: float) -> LinearModel:
        dense_weights, start = np.zeros(len(self._means)), self._table.stop
        for columns, directions in self._directions:
            dense_weights[columns] += directions @ coefficients[start : start + directions.shape[1]]
            start += directions.shape[1]
        return LinearModel(
            intercept=float(bias + coefficients[0] - self._means @ dense_weights),
            table_weights=coefficients[self._table],
            table_curvatures=curvatures[self._table],
            dense_weights=dense_weights,
        )


def _interactions(statistics: Sequence[TargetStatistic], centered: np.ndarray) -> np.ndarray:
    """A direction in the statistics' slot for each combination, as the columns of a matrix.

    It is the part of the combination's rate that its fields' own rates do not explain.
    """
    rates = {s.fields: number * target_stats.WIDTH for number, s in enumerate(statistics)}
    combinations = [fields for fields in rates if len(fields) > 1]
    directions = np.zeros((centered.shape[1], len(combinations)), np.float32)
    for direction, fields in zip(directions.T, combinations, strict=True):
        singles = [rates[name,] for name in fields if (name,) in rates]
        direction[singles] = -np.linalg.lstsq(centered[:, singles], centered[:, rates[fields]])[0]
        direction[rates[fields]] = 1
    return directions


def _directions(centered: np.ndarray, trend: np.ndarray | None) -> list[tuple[np.ndarray, float]]:
    """Sets of directions in a slot, as the columns of matrices, each with its prior variance.

    A number has its overall trend, and then the bends around that. Principal axes keep the Hessian
    near its diagonal.
    """
    if trend is None:
        return [(np.eye(centered.shape[1], dtype=np.float32), PRIOR_VARIANCE)]
    trend = trend / trend.max()
    values = centered @ trend
    if np.mean(values**4) > MAX_KURTOSIS * np.mean(values**2) ** 2:
        trend = np.ones(len(trend))  # Linear in the value's rank, which no outlier can sway.
    trend /= max(np.std(centered @ trend), 1e-3)
    _, axes = np.linalg.eigh(centered.T @ centered)
    return [(trend[:, None].astype(np.float32), PRIOR_VARIANCE), (axes, DETAIL_VARIANCE)]
