"""Numbers and statistics, as the network gets them."""

import math

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import open_log
from deepcross._data.synthetic import PLANTED, ad_log
from deepcross._evaluation import evaluate
from deepcross._features.kinds.numeric import NumericFeature
from deepcross._features.rows import LABEL, values_column
from deepcross._features.target_stats import COUNT_SCALE, PRIOR_ROWS, TargetStatistic
from deepcross._pipeline import training
from deepcross._threads import Threads


def rows_of(numbers):
    return pa.record_batch({values_column("x"): np.array(numbers, float)})


def encoded(feature, numbers):
    out = np.empty((len(numbers), feature.dense_slot.size), np.float32)
    feature.fill(rows_of(numbers), out, 0)
    return out


def test_tied_edges_merge_and_outliers_go_to_the_ends():
    feature = NumericFeature(column="x").fit(rows_of([0, 0, 0, 1, 50]))
    assert feature.edges == (0, 1, 50)
    ends = np.array([[-1, -1], [1, 1], [1, 1]]) / math.sqrt(2)
    assert encoded(feature, [-5, 999, np.inf]) == pytest.approx(ends)


def test_the_papers_numbers_are_linear_in_the_logarithm():
    feature = NumericFeature(column="x", logarithmic=True).fit(rows_of([0, 99]))
    assert encoded(feature, [9]) == pytest.approx(0, abs=1e-7)


def counted(ids, labels):
    statistic = TargetStatistic(("ad",))
    statistic.count(statistic.insert([ids]), labels, np.ones_like(labels))
    return statistic


def test_a_statistic_by_hand():
    statistic = counted(np.array([2, 2, 2, 3], np.int32), np.array([1, 1, 0, 0], np.float32))
    out = np.empty((2, 2), np.float32)
    statistic.fill(statistic.look_up([np.array([2, 9], np.int32)]), out.T)
    odds = (2 + PRIOR_ROWS / 2) / (1 + PRIOR_ROWS / 2)  # The base rate is a half.
    assert out[0] == pytest.approx([math.log(odds), COUNT_SCALE * math.log(4)])
    assert out[1].tolist() == [0, 0]


def test_a_rows_label_does_not_change_its_own_statistics():
    rng = np.random.default_rng(0)
    ids, labels = rng.integers(2, 20, 200, np.int32), rng.integers(0, 2, 200).astype(np.float32)

    def inputs(labels):
        statistic, out = counted(ids, labels), np.empty((200, 2), np.float32)
        for fold in (slice(0, 100), slice(100, 200)):
            found, weights = statistic.look_up([ids[fold]]), np.ones(100, np.float32)
            statistic.fill_out_of_fold(found, labels[fold], weights, out[fold].T)
        return out

    before, labels[0] = inputs(labels), 1 - labels[0]
    after = inputs(labels)
    assert (before[0] == after[0]).all()
    assert (before[100:] != after[100:]).any()


def test_shuffled_labels_and_repeated_ids_stay_at_the_base_rate(train):
    rng = np.random.default_rng(0)

    def log(rows):
        ids = {name: rng.integers(0, size, rows) for name, size in [("user", 900), ("ad", 30)]}
        return pa.table({"y": rng.random(rows) < 0.3, **ids})

    model = train(log(6000), epochs=20)
    assert evaluate(model, open_log(log(20_000))).first.metrics.normalized_entropy < 1.005


def test_statistics_count_each_training_row_once_and_no_validation_row(job):
    with training.build_dataset(job(ad_log(8000))) as dataset:
        rows = pa.concat_batches([shard.read() for shard in dataset.shards])
        list(dataset.epoch(np.random.default_rng(0), Threads(1)))  # Takes folds out and back.
    assert len(rows) + dataset.valid.rows == 8000
    statistic = dataset.encoder.statistics[0]
    hashes = dataset.encoder.hashes(rows, Threads(1))
    groups = pa.table(hashes | {"y": rows[LABEL]}).group_by(statistic.fields)
    exact = groups.aggregate([("y", "sum"), ("y", "count")])
    found = statistic.look_up([exact[name].to_numpy() for name in statistic.fields])
    assert (statistic.totals[found] == np.c_[exact["y_sum"], exact["y_count"]]).all()


def test_the_search_finds_the_planted_crosses(job):
    with training.build_dataset(job(ad_log(20_000), statistics=3)) as dataset:
        found = {frozenset(statistic.fields) for statistic in dataset.encoder.statistics[:3]}
    assert found == set(map(frozenset, PLANTED))


def test_every_block_of_a_log_sorted_by_label_is_a_fair_sample(job, monkeypatch):
    monkeypatch.setattr("deepcross._features.layout.BLOCK_ROWS", 1000)
    with training.build_dataset(job(ad_log(12_000).sort_by("click"))) as dataset:
        blocks = [block.labels for block, _ in dataset.epoch(np.random.default_rng(0), Threads(1))]
    assert (len(blocks), sum(map(len, blocks))) == (12, dataset.rows)
    halves = [half.mean() for labels in blocks for half in np.array_split(labels, 2)]
    assert halves == pytest.approx([np.concatenate(blocks).mean()] * 24, abs=0.07)
