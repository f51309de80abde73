"""A log of more blocks than it can be scattered over at once is still read a block at a time."""

import numpy as np
import pyarrow as pa
import pytest

from deepcross._dataset.spool import Spool
from deepcross._features.rows import GROUP, labels_of
from deepcross._pipeline import training
from deepcross._threads import Threads

ROWS, BLOCK_ROWS = 12_000, 400
RNG = np.random.default_rng(0)
LOG = {
    "y": np.arange(ROWS) >= 0.7 * ROWS,  # Sorted by the label.
    "x": RNG.permutation(ROWS) + 0.5,
    "site": RNG.choice(list("abc"), ROWS),
}


@pytest.fixture
def rows_read_whole(monkeypatch):
    monkeypatch.setattr("deepcross._features.layout.BLOCK_ROWS", BLOCK_ROWS)
    monkeypatch.setattr("deepcross._dataset.spool.MAX_SHARDS", 3)
    sizes, read = [], Spool.read
    monkeypatch.setattr(Spool, "read", lambda spool: sizes.append(spool.rows) or read(spool))
    return sizes


@pytest.mark.parametrize("copies", [1, 2])
def test_an_epoch_reads_every_row_once_in_small_random_shards(job, rows_read_whole, copies):
    with training.build_dataset(job(pa.concat_tables([pa.table(LOG)] * copies))) as dataset:
        list(dataset.epoch(np.random.default_rng(0), Threads(1)))
        rates = [labels_of(shard.read()).mean() for shard in dataset.shards]
        spools = *dataset.shards, dataset.valid
        numbers = pa.concat_batches([b for spool in spools for b in spool.blocks()])["values:x"]
    assert max(rows_read_whole) <= 1.25 * BLOCK_ROWS
    assert rates == pytest.approx([0.3] * len(rates), abs=0.1)
    assert sorted(numbers.to_pylist()) == sorted(LOG["x"])


def test_groups_stay_whole(job, rows_read_whole):
    with training.build_dataset(job(LOG | {"page": np.arange(ROWS) // 3}, group="page")) as dataset:
        groups = [len(shard.read()[GROUP].unique()) for shard in dataset.shards]
    assert max(rows_read_whole) <= 1.5 * BLOCK_ROWS
    assert sum(groups) == dataset.rows / 3
