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


def rich_day(seed, rows=2000, number=0):
    """Rows that are nearly all distinct, with their day's number."""
    X, y = day({"a": 0.1, "b": 0.5, "c": 0.8}, rows, seed)
    return X.assign(price=np.random.default_rng(seed).random(rows), day=number, y=y)


def fit(log, older=None, **settings):
    model = DCNClassifier(**SMALL, epochs=1, **settings)
    return model.fit(log.drop(columns="y"), log["y"], init_model=older)


@pytest.fixture(scope="module")
def monday():
    return fit(rich_day(0), ignore=["day"])


def test_rows_that_the_model_has_seen_are_skipped_in_any_order(monday, caplog):
    assert fit(rich_day(0)[::-1], monday)._model is monday._model
    window = pd.concat([rich_day(0)[500:], rich_day(1)]).sample(frac=1, random_state=0)
    assert fit(window, monday)._model.metadata.rows == 4000
    assert "skipping 1,500 of the 3,500 rows" in caplog.text


def test_past_the_sample_of_hashes_only_times_tell_seen_rows_from_new_ones(monkeypatch):
    monkeypatch.setattr("deepcross._checks.row_sample.MAX_KEYS", 500)
    window = pd.concat([rich_day(0), rich_day(1, number=1)])
    assert fit(window, fit(rich_day(0), time="day"))._model.metadata.rows == 4000
    with pytest.raises(DeepcrossError, match=r"already learnt from about \d+% of these rows"):
        fit(window, fit(rich_day(0), ignore=["day"]))


def test_a_log_of_few_distinct_rows_is_known_by_its_content(first):
    X, y = day({"a": 0.1, "b": 0.5, "c": 0.8})
    assert update(first, X[::-1], y[::-1])._model is first._model


def lose_clicks(log):
    return log.assign(y=log["y"] & (np.arange(len(log)) % 10 < 7))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda log: log, None),
        (lose_clicks, "the click rate is 3"),
        (lambda log: log[:700], "there are 700 rows, against 2,000"),
        (lambda log: log.assign(site=None), 'column "site" is missing in 100% of these rows'),
        (lambda log: log.assign(site=log["site"] + "2"), 'column "site" is unknown in 100%'),
    ],
)
def test_an_update_warns_of_what_moved(monday, change, words, caplog):
    fit(change(rich_day(1)), monday)
    moved = [message for message in caplog.messages if "in the last run" in message]
    assert [words in message for message in moved] == ([True] if words else [])


def test_validation_rows_that_are_training_rows_get_a_warning(caplog):
    X, y = rich_day(0).drop(columns="y"), rich_day(0)["y"]
    DCNClassifier(**SMALL, epochs=1).fit(X, y, X_val=X[:500], y_val=y[:500])
    assert "about 100% of these validation rows are training rows too" in caplog.text


def test_an_update_sets_the_level_by_its_whole_day():
    """The latest 200 rows alone would set it wrong by 7% on a usual day."""
    model, ratios = fit(rich_day(0), time="day"), []
    for seed in range(1, 6):
        log = rich_day(seed, number=seed)
        model = fit(log, model)
        ratios.append(model.predict_proba(log)[:, 1].sum() / log["y"].sum())
    assert ratios == pytest.approx([1] * 5, abs=0.03)


def test_equal_rows_of_a_later_day_are_new_and_a_flag_says_so_without_times(monday):
    again = rich_day(0, number=1)
    assert fit(again, fit(rich_day(0), time="day"))._model.metadata.rows == 4000
    assert fit(again, monday, allow_seen=True)._model.metadata.rows == 4000


def test_a_window_of_days_with_few_distinct_rows_counts_each_day_once():
    days = [rich_day(seed, number=seed).drop(columns="price") for seed in range(2)]
    assert fit(pd.concat(days), fit(days[0], time="day"))._model.metadata.rows == 4000


def test_the_scale_of_an_updates_weights_does_not_matter():
    older = fit(rich_day(0).assign(w=1), weight="w")
    one, other = (fit(rich_day(1).assign(w=scale), older) for scale in (1, 1024))
    assert np.array_equal(*(model.predict_proba(rich_day(2)) for model in (one, other)))
