"""The rows of a group stay together, and columns that do not come back are left out."""

import logging

import numpy as np
import pytest

from deepcross._errors import DeepcrossError
from deepcross._features.rows import GROUP, TIME
from deepcross._pipeline import training
from deepcross._threads import Threads

RNG = np.random.default_rng(0)
PAGES = RNG.permutation(np.repeat(np.arange(500), 6))
# A page's rows share a label, so their `token` would give it away.
LOG = {
    "y": (RNG.random(500) < 0.3)[PAGES],
    "page": PAGES,
    "token": np.char.add("t", PAGES.astype(str)),
    "site": RNG.choice(list("abc"), 3000),
    "price": RNG.random(3000),
}


def groups(spool):
    return {group for block in spool.blocks() for group in block[GROUP].to_pylist()}


@pytest.mark.parametrize("time", ["", "day"])
def test_no_group_is_on_both_sides_of_the_split_or_in_two_shards(job, time, monkeypatch):
    monkeypatch.setattr("deepcross._features.layout.BLOCK_ROWS", 1000)
    table = LOG | {"day": PAGES // 100}
    with training.build_dataset(job(table, group="page", time=time)) as dataset:
        sizes = [len(groups(spool)) for spool in (dataset.valid, *dataset.shards)]
        if time:
            assert set(dataset.valid.read()[TIME].to_pylist()) == {4}
    assert (sizes[0] in (50, 51), len(sizes), sum(sizes)) == (True, 4, 500)
    assert "page" not in dataset.encoder.columns


def test_a_rows_statistics_count_none_of_its_group(job):
    grouped = job(LOG, group="page", features=["token", "price"])
    with training.build_dataset(grouped) as dataset:
        [(block, _)] = dataset.epoch(np.random.default_rng(0), Threads(1))
    assert dataset.encoder.statistics[-1].fields == ("token",)
    assert np.abs(block.inputs.dense[:, -2:]).max() == 0


def test_groups_that_span_the_log_are_held_out_at_random(job, caplog):
    with training.build_dataset(
        job(LOG | {"day": np.arange(3000) // 100}, group="page", time="day")
    ) as dataset:
        assert not groups(dataset.valid) & groups(dataset.shards[0])
    assert "reach far back in time" in caplog.text


def test_one_group_is_refused(train):
    with pytest.raises(DeepcrossError, match='"page" has too few groups'):
        train(LOG | {"page": ["one"] * 3000}, group="page")


def test_a_column_whose_values_do_not_come_back_is_left_out(train, score, caplog):
    with caplog.at_level(logging.INFO, "deepcross"):
        model = train(LOG, time="page", epochs=1)
    assert 'leaving out column "token": its values do not come back' in caplog.text
    assert {column.name: column.role for column in model.columns}["token"] == "ignored"
    assert len(score(model, {"site": ["a"], "price": [0.5]})) == 1
