"""The counters against sums written out in full, and the replay against the counters."""

import numpy as np
import pyarrow as pa
import pytest

from deepcross._dataset.replay import replay, with_cutoffs
from deepcross._dataset.spool import Spool
from deepcross._features.history import stored
from deepcross._features.history.history import History
from deepcross._features.history.measures import PRIOR_ROWS, measures_of
from deepcross._features.history.repeats import Reading, RepeatFilter
from deepcross._features.history.spec import (
    CLICKS,
    GROUP,
    HOUR,
    MINUTE,
    ROWS,
    HistorySpec,
    times_of,
)
from deepcross._features.history.store import CounterStore
from deepcross._threads import Threads


def spec_with(**changes):
    fields = {"time": "t", "time_form": "epoch", "user": "u", "items": ("i",), "max_keys": 1000}
    return HistorySpec(**fields | {"delay": 5 * MINUTE, "half_lives": (HOUR, 4 * HOUR)} | changes)


SPEC = spec_with()


def events_of(minutes, users, items, clicks):
    rows = SPEC.rows(60.0 * np.array(minutes), [np.array(users), np.array(items)])
    rows = rows.append_column(CLICKS, pa.array(np.array(clicks, float)))
    return rows.append_column(ROWS, pa.array(np.ones(len(rows))))


def random_events(rng, count, minutes=600):
    """Many share a time, and the key 0 is a missing value."""
    draws = (rng.integers(limit, size=count) for limit in (minutes, 6, 4, 2))
    return events_of(*draws)


def summed(events, is_own, cutoff):
    """A state, by the definition."""
    counted = is_own & (times_of(events) < cutoff)
    times = times_of(events)[counted]
    if not len(times):
        return [np.inf, -np.inf, 0, 0, 0, 0]
    decays = [0.5 ** ((times.max() - times) / half_life) for half_life in SPEC.half_lives]
    clicks = events[CLICKS].to_numpy()[counted]
    return [times.min(), times.max(), *(clicks @ d for d in decays), *(d.sum() for d in decays)]


@pytest.mark.parametrize("seed", range(4))
def test_a_lookup_is_the_decayed_sum_in_whatever_order_events_came(seed):
    rng = np.random.default_rng(seed)
    events, rows = random_events(rng, 400), random_events(rng, 40, minutes=400)
    store = CounterStore.empty(SPEC)
    for number, part in enumerate(np.split(np.arange(400), np.sort(rng.integers(400, size=9)))):
        store = store.with_events(events.take(part))
        if number % 3 == 0:
            store = store.settled_before(20 * number * MINUTE)
    cutoffs = times_of(rows) + 180 * MINUTE
    found = store.look_up(rows, cutoffs)
    users, items = (events.column(i).to_numpy() for i in (1, 2))
    for row, cutoff in enumerate(cutoffs):
        user, item = (rows.column(i)[row].as_py() for i in (1, 2))
        is_user, is_item = (users == user) & (users != 0), (items == item) & (items != 0)
        for subject, is_own in enumerate([users == users, is_user, is_item, is_user & is_item]):
            assert found[subject, row] == pytest.approx(summed(events, is_own, cutoff), rel=1e-12)


def test_a_cutoff_among_settled_events_finds_nothing():
    store = CounterStore.empty(SPEC).with_events(events_of([1, 9], [1, 2], [1, 2], [1, 1]))
    found = store.settled_before(10 * MINUTE).look_up(
        store.recent[0].events, np.full(2, 5 * MINUTE)
    )
    assert not found[..., 2:].any()


def test_measures_by_hand():
    events = events_of([0, 60, 60, 120], [1, 1, 2, 1], [7, 7, 8, 7], [1, 0, 0, 1])
    history = History(store=CounterStore.empty(SPEC)).with_events(events)
    # With the delay, a row of minute 125 sees up to minute 120, but not that minute's event.
    [row] = history.measures(events_of([125], [1], [7], [0]))
    found = {measure.name: row[measure.columns] for measure in measures_of(SPEC)}
    slow = 0.5**0.25  # What is left after an hour, at the longer half-life.
    assert found["recent views of i"] == pytest.approx(np.log1p([0.5 + 1, slow + 1]))
    assert found["time since u with i was last seen"] == 0  # It had the newest event.
    assert found["age of i"] == pytest.approx(np.log(121))
    assert found["lag of the events"] == pytest.approx([np.log(61), 1])
    long_rate = (slow + 0.5) / (slow + 2 + 1)
    base = (0.25 + PRIOR_ROWS * long_rate) / (1.25 + PRIOR_ROWS)
    odds = (0.25 / base + PRIOR_ROWS) / (0.5 / (1 - base) + PRIOR_ROWS)
    assert found["recent click rate of u"][0] == pytest.approx(np.log(odds), abs=1e-6)
    [row] = history.measures(events_of([126], [2], [8], [0]))
    found = {measure.name: row[measure.columns] for measure in measures_of(SPEC)}
    assert found["time since i was last seen"] == pytest.approx(np.log(61))
    assert found["recent views of i"] == pytest.approx(np.log1p([0.5, slow]))


def test_a_full_store_drops_the_faintest_keys():
    # User 1 has the most rows, but they are a week old.
    users = [1] * 9 + [2] * 3 + [3] * 2 + [4, 5, 6]
    events = events_of([0] * 9 + [10_000] * 8, users, [1] * 17, [0] * 17)
    store = CounterStore.empty(spec_with(max_keys=2)).with_events(events).settled_before(1e12)
    found = store.look_up(events_of([0] * 6, range(1, 7), [1] * 6, [0] * 6), np.full(6, 1e12))
    assert found[1, :, -1].tolist() == [0, 3, 2, 0, 0, 0]


def test_stored_counters_come_back_whole():
    events = random_events(np.random.default_rng(0), 300)
    store = CounterStore.empty(SPEC).with_events(events).settled_before(500 * MINUTE)
    history = stored.from_bytes(stored.to_bytes(History(store=store, trained_until=7, usual_lag=9)))
    cutoffs = times_of(events) + 400 * MINUTE
    assert np.array_equal(history.store.look_up(events, cutoffs), store.look_up(events, cutoffs))
    assert (history.spec, history.trained_until, history.usual_lag) == (SPEC, 7, 9)


def replayed(events, rows, tmp_path, block_rows):
    spool, history = Spool(tmp_path / "events", block_rows), History(store=CounterStore.empty(SPEC))
    for start in range(0, len(events), 37):
        spool.append(events[start : start + 37])
    rows = with_cutoffs(rows, history.cutoffs(rows))
    blocks = [rows[start : start + 29] for start in range(0, len(rows), 29)]
    measures, _ = replay(history, spool, blocks, Threads(1))
    return np.concatenate([measures.take(7), measures.take(len(rows) - 7)])


@pytest.mark.parametrize("minutes", [3000, 12])
@pytest.mark.parametrize("block_rows", [20, 10_000])
def test_a_replay_in_many_periods_equals_one_lookup(tmp_path, minutes, block_rows):
    events = random_events(np.random.default_rng(0), 500, minutes)
    expected = History(store=CounterStore.empty(SPEC)).with_events(events).measures(events)
    assert np.isfinite(expected).mean() > 0.4
    found = replayed(events, events, tmp_path, block_rows)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_group_sees_nothing_from_its_first_row_on(tmp_path):
    rng = np.random.default_rng(0)
    events, groups = random_events(rng, 300), rng.integers(100, size=300) << 32
    times = times_of(events)
    firsts = [times[groups == g].min() if g else t for g, t in zip(groups, times, strict=True)]
    history = History(store=CounterStore.empty(SPEC)).with_events(events)
    expected = history.measures(events, np.array(firsts) - SPEC.delay)
    found = replayed(events, events.append_column(GROUP, pa.array(groups)), tmp_path, 20)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_only_a_file_that_starts_alike_is_a_repeat():
    events, repeats = random_events(np.random.default_rng(0), 300), RepeatFilter()

    def read(*parts):
        reading = Reading()
        return [len(repeats.new_events(reading, part)) for part in parts]

    assert read(events[:10], events[10:100]) == [10, 90]
    assert read(events[:100]) == [0]
    assert read(events[:5], events[5:150]) == [0, 50]
    assert read(events[:3], events[200:]) == [0, 100]
    assert read(events[150:200]) == [50]
