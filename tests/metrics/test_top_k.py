"""The ranking measures, against scikit-learn and against every order of the tied rows."""

import itertools
import time

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from deepcross._metrics.top_k import TopK


@pytest.fixture(scope="module")
def pages():
    """Shuffled rows of small groups, with many ties. Some groups have no click, or nothing else."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(7 * np.arange(60), rng.integers(1, 7, 60)))
    return groups, (rng.random(len(groups)) < 0.4) * 1.0, rng.integers(-1, 2, len(groups)) / 2


def each_with_gain(groups, gains, scores):
    return [(gains[groups == g], scores[groups == g]) for g in np.unique(groups[gains > 0])]


@pytest.mark.parametrize("k", [1, 3, 10])
@pytest.mark.parametrize("is_graded", [False, True])
def test_ndcg_is_scikit_learns(pages, k, is_graded):
    groups, gains, scores = pages
    if is_graded:
        gains = gains * np.random.default_rng(1).lognormal(size=len(gains))
    # It refuses a single row, so each group gets a last one with no gain.
    wanted = [
        ndcg_score([[*own, 0]], [[*own_scores, -9]], k=k)
        for own, own_scores in each_with_gain(groups, gains, scores)
    ]
    assert TopK(groups, gains, scores, k=k).ndcg() == pytest.approx(wanted)


@pytest.mark.parametrize("k", [1, 3, 10**30])
def test_reciprocal_rank_and_recall_are_means_over_every_order(pages, k):
    wanted = []
    for clicks, scores in each_with_gain(*pages):
        found = []
        for shuffled in itertools.permutations(zip(clicks, scores, strict=True)):
            top = [click for click, _ in sorted(shuffled, key=lambda row: -row[1])][:k]
            found.append((1 / (1 + top.index(1)) if 1 in top else 0, sum(top) / sum(clicks)))
        wanted.append(np.mean(found, axis=0))
    top = TopK(*pages, k=k)
    assert np.column_stack([top.reciprocal_rank(), top.recall()]) == pytest.approx(np.array(wanted))


@pytest.mark.parametrize("rows", [0, 3])
def test_groups_with_no_gain_have_no_measures(rows):
    top = TopK(np.arange(rows), np.zeros(rows), np.ones(rows), k=5)
    assert len(top.ndcg()) == len(top.reciprocal_rank()) == len(top.recall()) == 0


def test_a_million_rows_take_seconds():
    rng = np.random.default_rng(0)
    rows = rng.permutation(10**6)
    start = time.process_time()
    top = TopK(rows // 10, (rows % 10 == 0) * 1.0, np.ones(10**6), k=5)
    means = [top.ndcg().mean(), top.reciprocal_rank().mean(), top.recall().mean()]
    assert time.process_time() - start < 10
    ranks = np.arange(1, 6)  # The one click is at each of ten ranks equally often.
    assert means == pytest.approx([sum(0.1 / np.log2(ranks + 1)), sum(0.1 / ranks), 0.5])
