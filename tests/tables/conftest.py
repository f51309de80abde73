"""A synthetic log of ids, whose clicks follow from two side tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from deepcross import DCNClassifier

SMALL = {"members": 1, "epochs": 3, "hidden": (16,), "statistics": 2, "threads": 1}


class Warehouse(NamedTuple):
    log: pd.DataFrame
    new: pd.DataFrame
    users: pd.DataFrame
    ads: pd.DataFrame

    def by_hand(self, rows, **tables):
        users, ads = tables.get("users", self.users), tables.get("ads", self.ads)
        return rows.merge(users, how="left", on="user_id").merge(ads, how="left", on="ad_id")


@pytest.fixture(scope="session")
def warehouse():
    rng = np.random.default_rng(0)
    users = pd.DataFrame(
        {
            "user_id": np.arange(300),
            "country": rng.choice(["US", "JP", "DE", None], 300),
            "income": rng.random(300).round(3),
            "joined": [f"2023-05-{day:02} 10:30:00" for day in rng.integers(1, 29, 300)],
        }
    )
    ads = pd.DataFrame(
        {
            "ad_id": [f"a{number}" for number in range(80)],
            "brand": rng.choice(["acme", "zenith", "orbit"], 80),
            "tags": ["|".join(rng.choice([*"pqrs"], 2)) for _ in range(80)],
            "title": [" ".join(rng.choice(["Été", "Sale!", "new", "Шины"], 3)) for _ in range(80)],
            "picture": [None, *rng.normal(size=(79, 4)).round(3).tolist()],
        }
    )

    def log(rows):
        # A few users and ads are in no table.
        user, ad = rng.integers(0, 306, rows), rng.integers(0, 82, rows)
        likes = (
            (users["country"].eq("US").to_numpy()[user % 300])
            == (ads["brand"].eq("acme").to_numpy()[ad % 80])
        )
        clicks = (rng.random(rows) < np.where(likes, 0.6, 0.1)).astype(int)
        return pd.DataFrame({"click": clicks, "user_id": user, "ad_id": [f"a{n}" for n in ad]})

    return Warehouse(log(3000), log(400), users, ads)


@pytest.fixture(scope="session")
def fit():
    def fit(log, init_model=None, **settings):
        settings = {"threads": 1} | settings if init_model else SMALL | settings
        return DCNClassifier(random_state=0, **settings).fit(log, "click", init_model=init_model)

    return fit


@pytest.fixture(scope="session")
def joined(fit, warehouse):
    return fit(warehouse.log, join=[warehouse.users, warehouse.ads], text=["title"])


@pytest.fixture(scope="session")
def by_hand(fit, warehouse):
    """The same model, trained on rows that pandas joined."""
    return fit(warehouse.by_hand(warehouse.log), text=["title"])
