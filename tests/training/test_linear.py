"""The linear member gives no weight to crosses that only seem real."""

import numpy as np
import pytest

from deepcross._pipeline import training
from deepcross._threads import Threads
from deepcross._training.blending import linear_member

ROWS = 4000


@pytest.fixture
def cross_weights(job):
    """Gives the weight of each combination's click rate, in the linear member of a log."""

    def fit(logits, codes, **settings):
        clicks = np.random.default_rng(0).random(ROWS) < 1 / (1 + np.exp(-logits))
        texts = {name: np.char.add(name, code.astype(str)) for name, code in codes.items()}
        prepared = job({"y": clicks, **texts}, statistics="auto", **settings)
        with training.build_dataset(prepared) as dataset:
            member = linear_member(dataset, prepared.settings, Threads(1), with_valid=False)
        encoder = dataset.encoder
        weights = member.network.head.weight[0, member.layout.inputs(encoder.statistics_slot)]
        pairs = zip(encoder.statistics, weights[::2].tolist(), strict=True)
        return {statistic.fields: weight for statistic, weight in pairs if statistic.fields[1:]}

    return fit


def test_a_campaign_adds_nothing_to_its_ad(cross_weights):
    rng = np.random.default_rng(1)
    ads = rng.integers(0, 200, ROWS)
    weights = cross_weights(rng.normal(-2, 1.2, 200)[ads], {"ad": ads, "campaign": ads // 2})
    assert weights["ad", "campaign"] == pytest.approx(0, abs=0.01)


def test_rows_that_share_their_luck_give_no_negative_weight(cross_weights):
    rng, pages = np.random.default_rng(1), np.arange(ROWS) // 100
    codes = {name: rng.integers(0, 3, 40)[pages] for name in ("country", "device", "system")}
    weights = cross_weights(rng.normal(-2, 1.2, 40)[pages], codes | {"page": pages}, group="page")
    assert min(weights.values()) == 0
