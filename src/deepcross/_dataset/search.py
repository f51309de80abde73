"""Choose the combinations of fields whose target statistics say most about the label.

This is forward selection: a logistic regression gains one statistic at a time, and each candidate
is scored against its residuals. Statistics are leave-one-out, so none scores by memorising labels.
"""

import itertools
from collections.abc import Mapping, Set

import numpy as np
from threadpoolctl import threadpool_limits

from deepcross._features.keys import KeyIndex, combined_keys
from deepcross._jit import kernel
from deepcross._threads import Threads
from deepcross._world import ALONE, World

MAX_COLUMNS = 40  # Only the strongest columns are combined, so a wide log costs no more.
MAX_FIELDS_COMBINED = 4
RIDGE = 10.0  # The L2 penalty on the weights of the statistics.
MAIN_RIDGE = 200.0  # The L2 penalty on the main effect of each value.
RESCORED = 24  # Scores mostly fall as the regression grows, so only the best are scored again.
MIN_GAIN = 2.0  # About the mean score of noise. A weak statistic does the network little harm.
BINNED_PENALTY = 6.0  # The extra gain that a combination with a binned number needs.

Combination = tuple[str, ...]


@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def choose_combinations(
    ids: Mapping[str, np.ndarray],
    labels: np.ndarray,
    *,
    limit: int,
    binned: Set[str],
    threads: Threads,
    world: World = ALONE,
) -> list[Combination]:
    """Up to `limit` combinations of the fields in `ids`, followed by the single fields.

    The ids of a `binned` field are mostly bins of a number. The network fits a number more smoothly
    than its bins' rates can, so such a field gets a statistic only in a clear cross with others.
    A field of a few common values does get one: the cross layers find its crosses sooner with it.
    """
    regression = _Regression(labels)

    def groups(combination: Combination) -> np.ndarray:
        return KeyIndex().add(combined_keys([ids[name] for name in combination]))

    def score(candidate: Combination) -> float:
        binned_fields = len(binned & set(candidate))
        if binned_fields > 1:
            return -np.inf
        return regression.gain(groups(candidate)) - binned_fields * BINNED_PENALTY

    def scores(candidates: list[Combination]) -> dict[Combination, float]:
        own = threads.map(score, candidates[world.own_part(len(candidates))])
        return dict(zip(candidates, world.sum(own), strict=True))

    def best_of(gains: dict[Combination, float], count: int) -> list[Combination]:
        return sorted(gains, key=lambda candidate: -gains[candidate])[:count]

    singles = best_of(scores([(name,) for name in ids]), MAX_COLUMNS)
    regression.fit_main_effects([groups(single) for single in singles])
    names = sorted(name for (name,) in singles)
    gains = scores(list(itertools.combinations(names, 2)))
    chosen: list[Combination] = []
    while gains and len(chosen) < limit:
        fresh = scores(best_of(gains, RESCORED))
        gains |= fresh
        (best,) = best_of(fresh, 1)
        if gains.pop(best) < MIN_GAIN:
            break
        chosen.append(best)
        regression.add(groups(best))
        if len(best) < MAX_FIELDS_COMBINED:
            longer = {tuple(sorted({*best, name})) for name in names}
            gains |= scores(sorted(longer - {*gains, *chosen}))
    return chosen + [single for single in singles if single[0] not in binned]


class _Regression:
    """A ridge logistic regression on leave-one-out statistics. `groups` has each row's group."""

    def __init__(self, labels: np.ndarray) -> None:
        rate = (labels.sum() + 1) / (len(labels) + 2)
        self._labels = labels
        self._inputs = np.ones((1, len(labels)), np.float32)
        self._weights = np.zeros(1, np.float32)
        self._offsets = np.full(len(labels), np.log(rate / (1 - rate)), np.float32)
        self._update()
        self._base_fit = self._residuals, self._variances

    def gain(self, groups: np.ndarray) -> float:
        """The score statistic for adding this grouping's rate and count."""
        unused = np.empty((2, len(groups)), np.float32)
        return _leave_one_out(groups, self._residuals, self._variances, unused)

    def fit_main_effects(self, groupings: list[np.ndarray]) -> None:
        """Give each value of each column an effect of its own, by backfitting."""
        effects = [np.zeros(groups.max() + 1) for groups in groupings]
        for _ in range(3):
            for groups, effect in zip(groupings, effects, strict=True):
                slope = np.bincount(groups, self._residuals) - MAIN_RIDGE * effect
                step = (slope / (np.bincount(groups, self._variances) + MAIN_RIDGE)).clip(-1, 1)
                effect += step
                self._offsets += step.astype(np.float32)[groups]
                self._update()
        self._base_fit = self._residuals, self._variances

    def add(self, groups: np.ndarray) -> None:
        # The statistic comes from the residuals before any was added. Later residuals depend on
        # other rows' statistics, and through those on each row's own label.
        added = np.empty((2, len(self._labels)), np.float32)
        residuals, variances = self._base_fit
        _leave_one_out(groups, residuals, variances, added)
        self._inputs = np.concatenate([self._inputs, added])
        self._weights = np.pad(self._weights, (0, 2))
        for _ in range(2):
            self._newton_step()

    def _newton_step(self) -> None:
        """A step is halved until it helps, since a whole one overshoots where a class is rare."""
        scaled = self._inputs * np.sqrt(self._variances)
        slope = self._inputs @ self._residuals - RIDGE * self._weights
        step = np.linalg.solve(scaled @ scaled.T + RIDGE * np.eye(len(slope)), slope)
        weights, loss = self._weights, self._loss()
        for share in (1, 0.5, 0.25, 0.1, 0):
            self._weights = (weights + share * step).astype(np.float32)
            self._update()
            if self._loss() <= loss:
                return

    def _loss(self) -> float:
        penalty = RIDGE / 2 * self._weights @ self._weights
        return float(penalty - np.log1p(-np.abs(self._residuals)).sum(dtype=np.float64))

    def _update(self) -> None:
        rates = 1 / (1 + np.exp(-np.clip(self._offsets + self._weights @ self._inputs, -12, 12)))
        self._residuals, self._variances = self._labels - rates, rates * (1 - rates)


@kernel
def _leave_one_out(
    groups: np.ndarray, residuals: np.ndarray, variances: np.ndarray, out: np.ndarray
) -> float:
    """Write the effect and the log count of each row's group to `out`, and return their score."""
    sums = np.zeros((groups.max() + 1, 3), np.float32)
    for i in range(len(groups)):
        sums[groups[i], 0] += residuals[i]
        sums[groups[i], 1] += variances[i]
        sums[groups[i], 2] += 1
    for group in range(1, len(sums)):
        sums[group, 2] = np.log(sums[group, 2])
    for i in range(len(groups)):
        out[0, i] = (sums[groups[i], 0] - residuals[i]) / (sums[groups[i], 1] - variances[i] + 1)
        out[1, i] = sums[groups[i], 2]
    gain = 0.0
    for k in range(2):
        total = first = second = slope = level = 0.0
        for i in range(len(groups)):
            total += variances[i]
            first += variances[i] * out[k, i]
            second += variances[i] * out[k, i] ** 2
            slope += residuals[i] * out[k, i]
            level += residuals[i]
        slope -= level * first / total  # What an intercept could explain is no gain.
        score = slope**2 / (max(second - first**2 / total, 0.0) + 10)
        # An effect counts each pair of rows twice, and one that points the wrong way is noise.
        gain += score if k == 1 else score / 2 * (slope > 0)
    return gain
