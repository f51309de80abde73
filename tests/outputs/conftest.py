"""A synthetic shop's log, with a click, a purchase that is known only after it, and the money."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from deepcross import DCNClassifier

SMALL = {"members": 1, "epochs": 4, "hidden": (16,), "statistics": 2, "threads": 1}


class Shop(NamedTuple):
    log: pd.DataFrame
    truth: pd.DataFrame  # The true mean of each output in each row.


def _shop(rows, seed):
    world, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    ad, site = rng.integers(30, size=rows), rng.integers(4, size=rows)
    appeal, quality, price = world.normal(size=(3, 30))
    click = 1 / (1 + np.exp(0.5 - appeal[ad] - 0.3 * site))
    buy = 1 / (1 + np.exp(0.5 - 1.2 * quality[ad]))  # Given a click.
    basket = 40 * np.exp(0.4 * price[ad])
    clicked, bought = rng.random(rows) < click, rng.random(rows) < buy
    log = {
        "click": clicked.astype(int),
        "buy": np.where(clicked, bought, np.nan),
        "spend": (clicked & bought) * basket * rng.gamma(4, 0.25, rows),
        "ad": np.char.add("ad-", ad.astype(str)),
        "site": np.char.add("site-", site.astype(str)),
        "time": pd.Timestamp("2024-03-01")
        + pd.to_timedelta(seed * 10**6 + 60 * np.arange(rows), "s"),
    }
    truth = {"click": click, "buy": buy, "spend": click * buy * basket}
    return Shop(pd.DataFrame(log), pd.DataFrame(truth))


@pytest.fixture(scope="session")
def shop():
    return _shop(12_000, seed=0)


@pytest.fixture(scope="session")
def later():
    return _shop(3000, seed=1)


@pytest.fixture(scope="session")
def fit():
    def fit(log, y="click", kind=DCNClassifier, **settings):
        return kind(random_state=0, **SMALL | settings).fit(log, y)

    return fit


@pytest.fixture(scope="session")
def several(fit, shop):
    """A model of click, buy and spend."""
    return fit(shop.log, label=["buy"], target=["spend"])


@pytest.fixture(scope="session")
def slots():
    """A log whose old ranker favoured ads at random, and each row's true appeal."""
    rng = np.random.default_rng(0)
    appeal, favour = rng.normal(-1, 0.6, 60), rng.normal(size=60)
    ads = np.argsort(rng.random((4000, 60)), axis=1)[:, :6]
    ads = np.take_along_axis(ads, np.argsort(rng.normal(0, 0.6, ads.shape) - favour[ads]), axis=1)
    logits = appeal[ads] - 0.5 * np.arange(6)
    log = {
        "click": (rng.random(ads.shape) < 1 / (1 + np.exp(-logits))).astype(int).ravel(),
        "ad": np.char.add("ad-", ads.astype(str)).ravel(),
        "slot": np.tile(1 + np.arange(6), 4000),
    }
    return Shop(pd.DataFrame(log), pd.DataFrame({"click": appeal[ads].ravel()}))


@pytest.fixture(scope="session")
def positioned(fit, slots):
    return fit(slots.log, position="slot")
