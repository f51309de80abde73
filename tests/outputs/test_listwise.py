"""The listwise term: its gradient is autograd's, and it learns from the order within a page."""

import numpy as np
import pandas as pd
import pytest
import torch

from deepcross._data import open_log
from deepcross._targets.listwise import Lists, group_bounds


@pytest.mark.parametrize("array", [np.asarray, torch.from_numpy])
def test_the_gradient_is_that_of_the_cross_entropy_of_each_group(array):
    rng = np.random.default_rng(0)
    groups = np.repeat([5, 2, 5, 9], [3, 1, 6, 4])  # Only neighbours are one group.
    outputs, labels, weights = rng.normal(size=14), rng.integers(2, size=14) * 1.0, rng.random(14)
    weights[-4:] = 0  # As padding has.
    lists = Lists(*map(array, group_bounds(groups)), weight=1)
    found = lists.gradient(*map(array, (outputs, labels, weights)))

    logits, y, w = torch.tensor(outputs, requires_grad=True), *map(torch.tensor, (labels, weights))
    for rows in (slice(0, 3), slice(3, 4), slice(4, 10)):
        rates = logits[rows].exp()
        (-(w[rows] * y[rows] * (rates / (w[rows] @ rates)).log()).sum()).backward()
    np.testing.assert_allclose(found, logits.grad, atol=1e-7)


@pytest.mark.parametrize("cross", ["low-rank", "gated"])  # The fused trainer, and autograd.
def test_it_sees_past_what_a_whole_page_shares(fit, cross):
    """Good ads are shown on dull pages, which nothing in the rows tells."""
    rng = np.random.default_rng(0)
    level = rng.integers(10, size=1500).repeat(4)
    ad = level + rng.integers(4, size=6000)
    clicks = rng.random(6000) < 0.15 * 1.6 ** (ad - level) * 0.85**level
    log = pd.DataFrame({"click": clicks, "ad_id": ad, "page": np.arange(6000) // 4})
    settings = {"group": "page", "cross": cross, "statistics": 0, "epochs": 3}

    def trend(listwise):
        """That of the network's own outputs, since calibration would flatten a rising one."""
        model = fit(log, listwise=listwise, **settings)._model
        outputs = np.concatenate([model.outputs(rows) for _, rows in model.encoded(open_log(log))])
        return np.polyfit(ad, outputs[:, 0], 1)[0]

    assert trend(20) > trend(0) + 0.06
