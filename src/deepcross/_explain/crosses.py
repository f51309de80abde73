"""How much each pair of columns moves the logit together, beyond what each does alone.

With f the logit, x a row, and primes for values taken from a random partner row,

    d = f(a, b) - f(a', b) - f(a, b') + f(a', b')

is zero wherever the effects of a and b are additive. Its mean over partners is the row's
interaction. What either column explains of that alone is regressed out, since correlated columns
would otherwise look like a cross. Two independent partners give d₁ and d₂, and the mean of d₁·d₂
estimates the interaction's variance.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepcross._explain.evidence import MIN_EVIDENCE, EvidenceRows
from deepcross._explain.sample import Sample
from deepcross._features.buckets import Buckets

MAX_COLUMNS = 50  # Only the most important columns are paired.
IMPORTANCE_BUDGET = 100_000  # Rows times columns. Each row's cost grows with the columns already.
# Every pair is first screened on a few rows, with a budget of rows times pairs.
SCREENING_BUDGET = 250_000
MIN_SCREENING_ROWS, MAX_SCREENING_ROWS = 64, 2048
# The strongest pairs are then measured again, on more rows.
SHORTLISTED_PAIRS = 15
SHORTLIST_ROWS = 8192
# A cross is found if it has this strength, in logits, and the true values bear it out.
MIN_STRENGTH = 0.05
MIN_UNTESTED_STRENGTH = 0.15  # The strength that it needs when there is no test.
MAX_VALUE_PAIRS = 5
MIN_VALUE_PAIR_ROWS = 30

Pair = tuple[int, int]  # Indices into `Sample.columns`.
ValuePair = dict[str, Any]  # Some of its keys are named by the `Scale`.


@dataclass(frozen=True)
class Cross:
    """The interaction of two columns.

    `strength` is its standard deviation, in logits. `evidence` is a z-score of how clearly the
    true values confirm it, or None if it was not tested. `found` says whether it passes the
    thresholds.
    """

    features: tuple[str, str]
    strength: float
    found: bool = False
    evidence: float | None = None
    value_pairs: tuple[ValuePair, ...] = ()


class PermutationEffects:
    """Measures how some rows' logits change when columns take a random partner row's values.

    `rows` are indices into the sample. Each has two partners, the axis of length 2 in the results.
    """

    def __init__(self, sample: Sample, logits: np.ndarray, rows: np.ndarray) -> None:
        self._sample = sample
        self._rows = rows
        self._logits = logits[rows]
        self._partners = np.random.default_rng(1).integers(0, len(logits), 2 * len(rows))
        self._cache: dict[int, np.ndarray] = {}

    def column_effects(self, columns: Sequence[int]) -> np.ndarray:
        """Return f(a) - f(a') for each column, with shape `(columns, 2, rows)`."""
        new = [column for column in dict.fromkeys(columns) if column not in self._cache]
        effects = self._joint_effects([(column,) for column in new])
        self._cache.update(zip(new, effects, strict=True))
        return np.array([self._cache[column] for column in columns])

    def interactions(self, pairs: Sequence[Pair]) -> Iterator[np.ndarray]:
        """Yield each pair's d₁ and d₂, with shape `(2, rows)`."""
        columns = [column for pair in pairs for column in pair]
        self.column_effects(columns)  # Fills the cache at once.
        for pair, joint in zip(pairs, self._joint_effects(pairs), strict=True):
            yield self.column_effects(pair).sum(axis=0) - joint

    def _joint_effects(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """Return the logit's fall when each group of columns is swapped: `(groups, 2, rows)`."""
        swaps = np.zeros((len(groups), len(self._sample.columns)), bool)
        for swap, group in zip(swaps, groups, strict=True):
            swap[list(group)] = True
        mixed = self._sample.mixed_logits(np.tile(self._rows, 2), self._partners, swaps)
        return np.asarray(self._logits - mixed.reshape(len(groups), 2, len(self._rows)))


def importance(sample: Sample, logits: np.ndarray) -> dict[str, float]:
    """Return each column's permutation importance, greatest first.

    It is the standard deviation, in logits, that the column causes, alone and in crosses.
    """
    count = len(sample.columns)
    rows = _screening_rows(sample, swaps=count, budget=IMPORTANCE_BUDGET)
    effects = PermutationEffects(sample, logits, rows).column_effects(range(count))
    # The difference of two independent draws has twice the variance of one.
    spreads = np.sqrt(np.square(effects).mean(axis=(1, 2)) / 2)
    return {sample.columns[i]: float(spreads[i]) for i in np.argsort(-spreads, kind="stable")}


def find_crosses(
    sample: Sample,
    logits: np.ndarray,
    columns: Sequence[str],
    evidence_rows: EvidenceRows | None,
    *,
    without: Sequence[tuple[str, str]],
) -> list[Cross]:
    """Measure every pair of `columns` but those in `without`, and return them strongest first.

    Only the strongest pairs are tested on `evidence_rows`, get value pairs, and can count as found.
    """
    buckets = {sample.columns.index(column): sample.buckets(column) for column in columns}
    left_out = {tuple(sorted(map(sample.columns.index, pair))) for pair in without}
    pairs = [pair for pair in itertools.combinations(sorted(buckets), 2) if pair not in left_out]

    def measure(chosen: list[Pair], rows: np.ndarray) -> dict[Pair, np.ndarray]:
        """Map each chosen pair to its d₁ and d₂ on `rows`, without main effects."""
        interactions = PermutationEffects(sample, logits, rows).interactions(chosen)
        return {
            (a, b): _without_main_effects(d, rows, buckets[a], buckets[b])
            for (a, b), d in zip(chosen, interactions, strict=True)
        }

    def untested_cross(pair: Pair, d: np.ndarray) -> Cross:
        strength = math.sqrt(max(float(np.mean(d[0] * d[1])), 0))
        return Cross(features=(sample.columns[pair[0]], sample.columns[pair[1]]), strength=strength)

    screened = measure(pairs, _screening_rows(sample, swaps=len(pairs), budget=SCREENING_BUDGET))
    crosses = {pair: untested_cross(pair, d) for pair, d in screened.items()}
    shortlist = sorted(pairs, key=lambda pair: -crosses[pair].strength)[:SHORTLISTED_PAIRS]
    shortlist_rows = np.arange(len(logits))[:SHORTLIST_ROWS]
    remeasured = measure(shortlist, shortlist_rows)
    on_evidence_rows = remeasured  # In a small sample with no empty value, these are the same rows.
    if evidence_rows and not np.array_equal(evidence_rows.rows, shortlist_rows):
        on_evidence_rows = measure(shortlist, evidence_rows.rows)
    for (a, b), d in remeasured.items():
        cross = untested_cross((a, b), d)
        if evidence_rows:
            evidence = evidence_rows.evidence(on_evidence_rows[a, b])
            found = cross.strength >= MIN_STRENGTH and evidence >= MIN_EVIDENCE
        else:
            evidence = None
            found = cross.strength >= MIN_UNTESTED_STRENGTH
        value_pairs = _value_pairs(sample, d.mean(axis=0), buckets[a], buckets[b])
        crosses[a, b] = replace(cross, found=found, evidence=evidence, value_pairs=value_pairs)
    return sorted(crosses.values(), key=lambda cross: -cross.strength)


def _screening_rows(sample: Sample, *, swaps: int, budget: int) -> np.ndarray:
    """Return the indices of as many rows as the budget allows, if each gets so many swaps."""
    # A wide row costs more than its share, since it falls out of the cache, so the budget shrinks.
    budget = budget * MAX_COLUMNS // max(len(sample.columns), MAX_COLUMNS)
    affordable = max(MIN_SCREENING_ROWS, budget // max(swaps, 1))
    return np.arange(min(MAX_SCREENING_ROWS, len(sample.rows), affordable))


def _without_main_effects(d: np.ndarray, rows: np.ndarray, *columns: Buckets) -> np.ndarray:
    """Return the residual of `d` after a least-squares fit on the columns' one-hot buckets."""
    design = np.hstack([np.eye(len(column.names))[column.numbers[rows]] for column in columns])
    # The one-hot columns are collinear, so the system needs a small ridge.
    effects = np.linalg.solve(design.T @ design + 1e-6 * np.eye(design.shape[1]), design.T @ d.T)
    return np.asarray(d - (design @ effects).T)


def _value_pairs(
    sample: Sample, effects: np.ndarray, left: Buckets, right: Buckets
) -> tuple[ValuePair, ...]:
    """Return the pairs of buckets that account for most of an interaction.

    `effects` is the interaction on the sample's first rows. A pair of buckets needs enough of those
    rows, and a mean effect more than three standard errors from zero.
    """
    cells = left.numbers * len(right.names) + right.numbers
    counts = np.bincount(cells[: len(effects)])
    means = np.bincount(cells[: len(effects)], effects) / np.maximum(counts, 1)
    significance = np.abs(means) * np.sqrt(counts)
    is_significant = (counts >= MIN_VALUE_PAIR_ROWS) & (significance > 3 * effects.std())
    value_pairs = []
    for cell in sorted(np.flatnonzero(is_significant), key=lambda cell: -significance[cell]):
        left_name = left.names[cell // len(right.names)]
        right_name = right.names[cell % len(right.names)]
        if left_name is None or right_name is None:  # The bucket of rare values has no name.
            continue
        value_pairs.append(
            _value_pair(sample, (left_name, right_name), means[cell], is_in_pair=cells == cell)
        )
    return tuple(value_pairs[:MAX_VALUE_PAIRS])


def _value_pair(
    sample: Sample, names: tuple[str, str], interaction: float, *, is_in_pair: np.ndarray
) -> ValuePair:
    """Return two values' joint effect, beyond what their separate effects would give.

    The observed mean and its 95% interval are None if none of their rows has a true value.
    """
    scale, observed, interval = sample.scale, None, None
    if (values := sample.true_values) is not None:
        known = values[is_in_pair & ~np.isnan(values)]
        if len(known):
            observed, interval = float(known.mean()), scale.interval(known)
    return {
        "values": names,
        scale.effect_key: scale.effect(interaction),
        "rows": int(is_in_pair.sum()),
        scale.observed_key: observed,
        "interval": interval,
    }
