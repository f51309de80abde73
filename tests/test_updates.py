"""Going on from a model, and folding the latest rows into one."""

import numpy as np
import pandas as pd
import pytest
import torch

from deepcross import DCNClassifier, DeepcrossError
from deepcross._training import initialization

SMALL = {"members": 1, "hidden": (16,), "threads": 1, "random_state": 0}


def day(rates, rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"ad": rng.choice(list(rates), rows), "site": rng.choice(list("xy"), rows)})
    return X, rng.random(rows) < X.ad.map(rates).to_numpy()


def scores(model, ads):
    return model.predict_proba(pd.DataFrame({"ad": list(ads), "site": "x"}))[:, 1]


def update(older, X, y, **changes):
    return DCNClassifier(random_state=0, **changes).fit(X, y, init_model=older)


@pytest.fixture(scope="module")
def first():
    return DCNClassifier(**SMALL).fit(*day({"a": 0.1, "b": 0.5, "c": 0.8}))


def test_an_update_learns_new_values_and_keeps_absent_ones(first):
    before = scores(first, "abc")
    second = update(first, *day({"b": 0.5, "c": 0.8, "d": 0.05, "e": 0.9}, seed=1))
    assert scores(second, "abcde") == pytest.approx([0.1, 0.5, 0.8, 0.05, 0.9], abs=0.12)
    assert np.array_equal(scores(first, "abc"), before)


def test_known_values_keep_their_rows_and_new_ones_start_from_the_unknown(first):
    old, new = first._model, update(first, *day({"d": 0.1, "b": 0.5}))._model
    [member] = initialization.warm_start(
        old.members, previous=old.encoder, encoder=new.encoder, settings=old.settings, decay=1
    )

    def rows(model, table):
        field = model.encoder.fields["ad"]
        return dict(
            zip(field.vocabulary.values.to_pylist(), table[field.embedding_rows[2:]], strict=True)
        )

    wanted = rows(old, old.members[0].table) | {"d": old.members[0].table[0]}
    torch.testing.assert_close(rows(new, member.table), wanted, atol=0, rtol=0)


def test_counts_fade_and_grow(first):
    def counted(model):
        return model._model.encoder.statistics[-1].totals[0, 1]

    second = update(first, *day({"a": 0.1, "b": 0.5}), half_life=1)
    assert counted(second) == pytest.approx(counted(first) / 2 + 2000)


def test_tables_stay_within_their_budget_and_make_room_for_new_values():
    model = None
    for number in range(8):
        ads = {f"{number}-{n}": 0.1 + 0.8 * (n % 2) for n in range(10)}
        small = {"max_values": 25, "half_life": 3, "members": 1, "hidden": (16,)}
        model = update(model, *day(ads, 600, number), **small)
        encoder = model._model.encoder
        assert max(len(s.index) for s in encoder.statistics) <= 25
        assert len(model._model.members[0].table) <= 25 + 2 + 3
        assert set(ads) <= set(encoder.fields["ad"].vocabulary.values.to_pylist())
    low, high = scores(model, ["7-0", "7-1"])
    assert low < 0.4 < 0.6 < high


def test_the_negative_rate_may_change_from_day_to_day():
    rates, rows = {"a": 0.1, "b": 0.5, "c": 0.8}, 20_000
    first = DCNClassifier(**SMALL).fit(*day(rates, rows))
    X, y = day(rates, rows, seed=1)
    kept = y | (np.random.default_rng(2).random(rows) < 0.2)
    sampled = update(first, X[kept], y[kept], negative_rate=0.2)
    for model in (sampled, update(sampled, *day(rates, rows, seed=3))):
        found = scores(model, "abc")  # A forgotten rate would turn 0.5 into 0.83.
        assert found == pytest.approx([0.1, 0.5, 0.8], abs=0.1)
        assert found.mean() == pytest.approx(1.4 / 3, abs=0.03)


@pytest.mark.parametrize("change", [{"cross": "v2"}, {"numeric": ["ad"]}, {"ignore": ["site"]}])
def test_roles_and_shapes_stay_as_they_were(first, change):
    with pytest.raises(DeepcrossError, match="an update cannot change that"):
        update(first, *day({"a": 0.5}), **change)


def test_a_value_seen_only_in_the_held_out_rows_is_not_lost():
    days = [day({"a": 0.1, "b": 0.5, f"n{n}": 0.9, f"m{n}": 0.1}, 600, n) for n in range(10)]
    X = pd.concat([X.assign(day=n) for n, (X, _) in enumerate(days)])
    model = DCNClassifier(time="day", **SMALL).fit(X, np.concatenate([y for _, y in days]))
    new = pd.DataFrame({"ad": ["m9", "n9"], "site": "x", "day": 10})
    low, high = model.predict_proba(new)[:, 1]
    assert high - low > 0.3


def test_a_callback_gets_the_history(first):
    seen = []
    model = DCNClassifier(**SMALL).fit(*day({"a": 0.1, "b": 0.5}), callback=seen.append)
    assert seen == model.history_
    assert list(seen[0]) == ["epoch", "log_loss", "auc"]
