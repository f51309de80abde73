"""How much each pair of columns moves the logit together, beyond what each does alone.

With f the logit, x a row, and primes for values taken from a random partner row,

    d = f(a, b) - f(a', b) - f(a, b') + f(a', b')

is zero wherever a and b act by addition. Its mean over partners is the row's interaction. What one
column can explain of that is taken out, since correlated columns would otherwise pass for a cross.
Two independent partners give d₁ and d₂, and the mean of d₁·d₂ estimates the interaction's variance.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from deepcross._explain.sample import Sample
from deepcross._features.buckets import Buckets
from deepcross._metrics.intervals import rate_interval

MAX_COLUMNS = 50  # Only the most important columns are paired.
SCREENING_WORK = 250_000  # Rows times pairs, in the first look at every pair.
CLOSE_PAIRS, CLOSE_ROWS = 15, 8192
MIN_STRENGTH, MIN_UNTESTED_STRENGTH, MIN_EVIDENCE = 0.05, 0.15, 3.3
MIN_ROWS, MAX_VALUE_PAIRS = 30, 5

Pair = tuple[int, int]


@dataclass(frozen=True)
class ValuePair:
    """`odds_ratio` is the model's odds over those that the two values give alone."""

    values: tuple[str, str]
    odds_ratio: float
    rows: int
    click_rate: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Cross:
    """`strength` is in logits. `evidence` is a z-score: how clearly the labels bear it out."""

    features: tuple[str, str]
    strength: float
    found: bool = False
    evidence: float | None = None
    value_pairs: tuple[ValuePair, ...] = ()


class Trial(NamedTuple):
    """The rows on which crosses are tested. Where clicks are rare, they are given more room."""

    rows: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray  # The model's, of a click among rows that were chosen in this way.

    @classmethod
    def choose(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        classes = [np.flatnonzero(labels == label) for label in (0, 1)]
        room = max(CLOSE_ROWS // 2, CLOSE_ROWS - min(map(len, classes)))
        rows = np.sort(np.concatenate([some[:room] for some in classes]))
        skips, clicks = (room / max(len(some), room) for some in classes)
        shifted = logits[rows] + math.log(clicks / skips)
        return cls(rows, labels[rows], 0.5 + 0.5 * np.tanh(shifted / 2))

    def evidence(self, pure: np.ndarray) -> float:
        """A score test of the model without this interaction, against the model with it."""
        p = self.probabilities
        terms = pure.mean(axis=0) * (self.labels - p) + p * (1 - p) * pure[0] * pure[1]
        return float(terms.mean() * math.sqrt(len(terms)) / max(terms.std(), 1e-12))

    @property
    def least_strength(self) -> float:
        """About the weakest cross that these rows can bear out."""
        p = self.probabilities
        return MIN_EVIDENCE / math.sqrt(max(float(p @ (1 - p)), 1e-12))


class Swaps:
    """Some of the sample's rows, each with two partners."""

    def __init__(self, sample: Sample, logits: np.ndarray, own: np.ndarray) -> None:
        self._sample, self._own = sample, own
        self._partners = np.random.default_rng(1).integers(0, len(logits), 2 * len(self._own))
        self._singles: dict[int, np.ndarray] = {}
        self.logits = logits[self._own]

    def changes(self, columns: Sequence[int]) -> np.ndarray:
        """What each column's own value adds to the logit: `(columns, 2, rows)`."""
        new = [column for column in dict.fromkeys(columns) if column not in self._singles]
        self._singles |= zip(new, self._changes([(column,) for column in new]), strict=True)
        return np.array([self._singles[column] for column in columns])

    def interactions(self, pairs: Sequence[Pair]) -> Iterator[np.ndarray]:
        """Each pair's d₁ and d₂: `(2, rows)`."""
        self.changes([column for pair in pairs for column in pair])
        for pair, both in zip(pairs, self._changes(pairs), strict=True):
            yield self.changes(pair).sum(axis=0) - both

    def _changes(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        swaps = np.zeros((len(groups), len(self._sample.columns)), bool)
        for swap, group in zip(swaps, groups, strict=True):
            swap[list(group)] = True
        mixed = self._sample.mixed_logits(np.tile(self._own, 2), self._partners, swaps)
        return np.asarray(self.logits - mixed.reshape(len(groups), 2, len(self._own)))


def importance(sample: Sample, logits: np.ndarray) -> dict[str, float]:
    """The spread, in logits, that each column causes, alone and in crosses. Greatest first."""
    count = len(sample.columns)
    changes = Swaps(sample, logits, _screened(logits, count)).changes(range(count))
    spreads = np.sqrt(np.square(changes).mean(axis=(1, 2)) / 2)
    return {sample.columns[i]: float(spreads[i]) for i in np.argsort(-spreads, kind="stable")}


def find_crosses(
    sample: Sample, logits: np.ndarray, columns: Sequence[str], trial: Trial | None
) -> list[Cross]:
    """Every pair of those columns, strongest first."""
    buckets = {sample.columns.index(column): sample.buckets(column) for column in columns}
    pairs = list(itertools.combinations(sorted(buckets), 2))

    def measure(some: list[Pair], rows: np.ndarray) -> dict[Pair, np.ndarray]:
        found = zip(some, Swaps(sample, logits, rows).interactions(some), strict=True)
        return {(a, b): _purified(d, rows, buckets[a], buckets[b]) for (a, b), d in found}

    def in_brief(pair: Pair, pure: np.ndarray) -> Cross:
        strength = math.sqrt(max(float(np.mean(pure[0] * pure[1])), 0))
        return Cross((sample.columns[pair[0]], sample.columns[pair[1]]), strength)

    screened = measure(pairs, _screened(logits, len(pairs)))
    crosses = {pair: in_brief(pair, pure) for pair, pure in screened.items()}
    leaders = sorted(pairs, key=lambda pair: -crosses[pair].strength)[:CLOSE_PAIRS]
    close = measure(leaders, np.arange(len(logits))[:CLOSE_ROWS])
    tried = measure(leaders, trial.rows) if trial and len(logits) > CLOSE_ROWS else close
    for (a, b), pure in close.items():
        cross, evidence = in_brief((a, b), pure), None
        found = cross.strength >= MIN_UNTESTED_STRENGTH
        if trial:
            evidence = trial.evidence(tried[a, b])
            found = cross.strength >= MIN_STRENGTH and evidence >= MIN_EVIDENCE
        value_pairs = _value_pairs(pure.mean(axis=0), buckets[a], buckets[b], sample.labels)
        crosses[a, b] = Cross(cross.features, cross.strength, found, evidence, value_pairs)
    return sorted(crosses.values(), key=lambda cross: -cross.strength)


def _screened(logits: np.ndarray, mixtures: int) -> np.ndarray:
    return np.arange(min(2048, len(logits), SCREENING_WORK // max(mixtures, 1)))


def _purified(d: np.ndarray, rows: np.ndarray, *columns: Buckets) -> np.ndarray:
    """The residual of a least-squares fit with one effect for each bucket of each column."""
    design = np.hstack([np.eye(len(c.names))[c.numbers[rows]] for c in columns])
    effects = np.linalg.solve(design.T @ design + 1e-6 * np.eye(design.shape[1]), design.T @ d.T)
    return np.asarray(d - (design @ effects).T)


def _value_pairs(
    effects: np.ndarray, left: Buckets, right: Buckets, labels: np.ndarray | None
) -> tuple[ValuePair, ...]:
    """The cells that account for most of the interaction, among those with rows enough to tell."""
    cells = left.numbers * len(right.names) + right.numbers
    counts = np.bincount(cells[: len(effects)])
    means = np.bincount(cells[: len(effects)], effects) / np.maximum(counts, 1)
    weights = np.abs(means) * np.sqrt(counts)
    is_clear = (counts >= MIN_ROWS) & (weights > 3 * effects.std())
    found = []
    for cell in sorted(np.flatnonzero(is_clear), key=lambda cell: -weights[cell]):
        one, other = left.names[cell // len(right.names)], right.names[cell % len(right.names)]
        if one is None or other is None:
            continue
        rows, rate, interval = int((cells == cell).sum()), None, None
        if labels is not None:
            rate = float(labels[cells == cell].mean())
            interval = rate_interval(rate, rows)
        found.append(ValuePair((one, other), math.exp(means[cell]), rows, rate, interval))
    return tuple(found[:MAX_VALUE_PAIRS])
