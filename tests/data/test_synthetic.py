import itertools

import numpy as np

from deepcross._data import Label, find_roles, open_log
from deepcross._data.synthetic import PLANTED, ad_log


def interaction(frame, pair):
    """For each row, the click rate of its pair of values, less the two columns' main effects."""
    residual = frame["click"].astype(float)
    for name in pair * 3:  # Removing one main effect disturbs the other, so take three rounds.
        residual -= residual.groupby(frame[name], observed=True).transform("mean")
    return residual.groupby([frame[name] for name in pair], observed=True).transform("mean")


def test_a_seed_gives_the_same_rows_again():
    assert ad_log(50, seed=1) == ad_log(50, seed=1)
    assert ad_log(50, seed=1) != ad_log(50, seed=2)


def test_another_seed_and_size_give_the_same_ads_and_effects():
    one = ad_log(20_000, seed=1).to_pandas()
    two = ad_log(30_000, seed=2).to_pandas()
    assert (
        one.groupby("ad_id")["ad_format"].first().equals(two.groupby("ad_id")["ad_format"].first())
    )
    rates = [frame.groupby(["device", "site"])["click"].mean() for frame in (one, two)]
    assert np.corrcoef(rates)[0, 1] > 0.9


def test_the_planted_crosses_are_the_strongest():
    frame = ad_log(20_000).to_pandas().dropna(subset="age_group")
    names = [name for pair in PLANTED for name in pair]
    frame[names] = frame[names].astype("category")
    pairs = sorted(itertools.combinations(names, 2), key=lambda p: -interaction(frame, p).var())
    assert set(pairs[:3]) == set(PLANTED)


def test_the_log_has_several_roles_and_missing_values():
    table = ad_log(2000)
    found = {column.name: column.role for column in find_roles(open_log(table), Label("click"))}
    assert {name: role for name, role in found.items() if role != "categorical"} == {
        "click": "label",
        "interests": "multi",
        "price": "numeric",
        "view_count": "numeric",
    }
    assert table["price"].null_count > 0
