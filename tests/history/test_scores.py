"""Training with history, and scoring with events, from Python."""

import pickle
import re

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

import deepcross
from deepcross._data.synthetic_feed import feed_log
from deepcross._dataset import training_history
from deepcross._errors import DeepcrossError
from deepcross._features.history import spec
from deepcross._features.history.spec import times_of
from deepcross._features.keys import text_keys
from deepcross._pipeline import training


def scores(model, rows, events=None):
    return model.predict_proba(rows, events=events)[:, 1]


def flipped(frame, where):
    return frame.assign(click=np.where(where, 1 - frame["click"], frame["click"]))


def test_events_help_and_their_lack_does_little_harm(fit, estimator, first_days, next_day):
    def loss(model, events=None):
        return log_loss(next_day["click"][1500:], scores(model, next_day[1500:], events))

    plain = loss(fit(first_days, user="", item=()))
    assert loss(estimator, next_day) < 0.96 * plain
    assert loss(estimator) < 1.02 * plain
    assert loss(estimator, next_day[:500]) < 1.02 * plain  # The feed stopped after two hours.


@pytest.mark.parametrize("seed", range(5))
def test_no_score_depends_on_an_event_within_its_delay_or_later(estimator, next_day, seed):
    rng = np.random.default_rng(seed)
    rows = next_day.sample(frac=1, random_state=seed)
    times = pd.to_datetime(rows["time"])
    moment = times.iloc[0]
    is_later = times >= moment
    is_safe = (times <= moment + pd.Timedelta("5min")).to_numpy()
    before = scores(estimator, rows, rows)
    after = scores(estimator, rows, flipped(rows, is_later & (rng.random(len(rows)) < 0.9)))
    assert np.array_equal(before[is_safe], after[is_safe])
    assert (before[~is_safe] != after[~is_safe]).mean() > 0.9
    assert np.array_equal(before[is_safe], scores(estimator, rows, rows[~is_later])[is_safe])


def training_measures(job, frame, **settings):
    """Each training row's measures, in order of `row`."""
    history = {"time": "time", "user": "user_id", "item": ["story"], "numeric": ["row"]}
    with training.build_dataset(job(frame, **history | settings)) as dataset:
        blocks = [spool.read() for spool in (*dataset.shards, dataset.valid)]
    rows = np.concatenate([block["values:row"] for block in blocks])
    features = dataset.encoder.history_features
    measures = np.vstack([np.hstack([f.numbers(block) for f in features]) for block in blocks])
    return measures[np.argsort(rows)]


def test_no_training_row_sees_its_own_label_its_group_or_later_ones(job, first_days):
    # Each group lasts longer than the delay.
    frame = first_days[:3000].assign(row=np.arange(3000), page=np.arange(3000) // 50)
    shuffled = frame.sample(frac=1, random_state=0)
    before, after = (
        training_measures(job, rows, group="page", delay="0")
        for rows in (shuffled, flipped(shuffled, shuffled["page"] >= 40))
    )
    assert np.array_equal(before[:2050], after[:2050], equal_nan=True)
    assert (before[2050:] != after[2050:]).any(axis=1).mean() > 0.5


def test_an_events_order_format_and_repeats_change_nothing(
    estimator, first_days, next_day, tmp_path
):
    expected = scores(estimator, next_day, next_day)
    shuffled = next_day.sample(frac=1, random_state=0)
    shuffled[:2000].to_parquet(tmp_path / "a.parquet")
    shuffled[2000:].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    shuffled[2000:].to_csv(tmp_path / "copy of b.csv.gz", index=False)
    first_days.to_csv(tmp_path / "trained on.csv", index=False)
    next_day.to_csv(tmp_path / "c.csv.tmp")
    (tmp_path / "empty.csv").touch()
    typed = next_day.assign(
        time=pd.to_datetime(next_day["time"]), user_id=next_day["user_id"] * 1.0
    )
    for events in (tmp_path, typed, (next_day.drop(columns="click"), next_day["click"])):
        assert scores(estimator, next_day, events) == pytest.approx(expected, abs=1e-6)


def test_without_new_events_all_agree_with_the_onnx_file(
    estimator, saved, first_days, next_day, tmp_path, caplog
):
    rows, session = next_day[:200], onnxruntime.InferenceSession(saved / "model.onnx")
    feed = {i.name: rows[i.name].astype(str).to_numpy(object) for i in session.get_inputs()}
    expected = session.run(None, feed)[0]
    for events in (None, tmp_path, first_days, next_day[:0]):
        assert scores(estimator, rows, events) == pytest.approx(expected, abs=1e-5)
    assert "200 of 200 rows were scored without history" in caplog.text


def test_a_story_that_training_never_saw_has_history(estimator, next_day, caplog):
    events = next_day[:600].assign(story=np.resize(["loved", "shunned"], 600))
    events = pd.concat([next_day[:600], events[-40:].assign(click=np.resize([1, 0], 40))])
    rows = next_day.iloc[[640, 640]].assign(story=["loved", "shunned"])
    loved, shunned = scores(estimator, rows, events)
    assert loved > 2 * shunned
    scores(estimator, next_day.assign(story="new", device="new"), next_day)
    assert re.findall(r'"(\w+)" is unknown', caplog.text) == ["device"]


def test_a_saved_or_pickled_model_keeps_its_counters(estimator, saved, next_day):
    expected = scores(estimator, next_day, next_day)
    for copy in (deepcross.load(saved / "model"), pickle.loads(pickle.dumps(estimator))):
        assert np.array_equal(scores(copy, next_day, next_day), expected)


def counters(model, rows):
    history = model._model.encoder.history
    [batch] = deepcross._data.open_log(rows).batches(history.spec.columns)
    keys = history.spec.read_rows(batch)
    return history.store.look_up(keys, times_of(keys))


def test_an_update_carries_the_counters_on(fit, estimator, first_days, next_day):
    later = feed_log(300, first_day=3, days=0.1).to_pandas()
    before = counters(estimator, later)
    # The rows that the model has seen are skipped, and count once.
    overlapping = pd.concat([first_days[-2000:], next_day])
    updated = fit(overlapping, options={"init_model": estimator})
    whole = fit(pd.concat([first_days, next_day]), epochs=1)
    np.testing.assert_allclose(counters(updated, later), counters(whole, later), rtol=1e-9)
    assert np.array_equal(counters(estimator, later), before)


def test_given_validation_rows_have_history_and_are_not_kept(fit, estimator, first_days, next_day):
    options = {"X_val": next_day, "y_val": next_day["click"]}
    model = fit(first_days, options=options)
    loss = log_loss(next_day["click"], scores(model, next_day, next_day))
    assert model.validation_["log_loss"] == pytest.approx(loss, abs=1e-3)
    np.testing.assert_allclose(counters(model, next_day), counters(estimator, next_day), rtol=1e-9)


def test_totals_and_sampled_logs_count_as_their_impressions(fit, first_days):
    rows, later = first_days[:1500], first_days[2000:2100]
    once = counters(fit(rows, epochs=1), later)[..., 2:]
    totals = fit(rows.assign(click=3 * rows["click"], shown=3), epochs=1, impressions="shown")
    np.testing.assert_allclose(counters(totals, later.assign(shown=1))[..., 2:], 3 * once)
    clicks, views = np.split(once, 2, axis=-1)
    sampled = counters(fit(rows, epochs=1, negative_rate=0.25), later)[..., 2:]
    np.testing.assert_allclose(sampled, np.dstack([clicks, 4 * views - 3 * clicks]))


def test_times_that_are_only_numbers_are_refused(fit, first_days):
    with pytest.raises(DeepcrossError, match='column "time" only numbers the rows'):
        fit(first_days.assign(time=range(len(first_days))))


@pytest.mark.parametrize("page", [1, 30])
def test_few_rows_are_stale_however_large_their_groups(page):
    groups = pa.array(np.repeat(np.arange(5000), page).astype(str))
    rows = pa.record_batch({spec.GROUP: text_keys(groups)})
    lags = training_history._random_lags(rows, np.random.default_rng(0)).reshape(-1, page)
    assert (lags.max(axis=1) > 0).mean() == pytest.approx(0.03, abs=0.01)


@pytest.mark.parametrize(("count", "day"), [(1, "2024-03-12"), (40, "2025-03-04")])
def test_stray_times_shut_out_no_event(fit, first_days, next_day, caplog, count, day):
    rows = first_days[-3000:].copy()
    rows.loc[rows.index[:count], "time"] = f"{day}T00:00:00"
    model = fit(rows, epochs=1)
    assert f"history leaves out the last {count} rows" in caplog.text
    assert (scores(model, next_day, next_day) != scores(model, next_day)).mean() > 0.99


def test_a_column_that_is_no_feature_may_have_history(fit, first_days, next_day):
    model = fit(first_days, features=["device"], user="")
    assert model.roles_["story"] == "ignored"
    loss = log_loss(next_day["click"], scores(model, next_day, next_day))
    assert loss < 0.96 * log_loss(next_day["click"], scores(model, next_day))


def test_the_report_names_history_in_plain_words(estimator, next_day, tmp_path):
    rows = next_day[:1500]
    explanation = estimator.explain(rows.drop(columns="click"), rows["click"])
    assert next(iter(explanation.importance)) == "recent click rate of story"
    assert {"age of story", "time since user_id with story was last seen"} < {
        *explanation.importance
    }
    [row] = explanation.contributions(rows[-1:])
    assert 1 / (1 + np.exp(-row["logit"])) == pytest.approx(scores(estimator, rows, rows)[-1])
    explanation.save_report(tmp_path / "report.html", row)
    assert "recent click rate of story" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": ""}, "history needs each row's time"),
        ({"user": "usr_id"}, 'no column "usr_id"'),
        ({"user": "story"}, "named by user= and by item="),
        ({"group": "user_id"}, "named by group= and named by user="),
        ({"delay": "5"}, "a number with a unit"),
        ({"user": "", "item": (), "delay": "1h"}, "no effect without history"),
    ],
)
def test_wrong_settings_are_refused(fit, first_days, settings, message):
    with pytest.raises(deepcross.DeepcrossError, match=message):
        fit(first_days[:300], **settings)


def test_wrong_events_are_refused(fit, estimator, next_day):
    with pytest.raises(deepcross.DeepcrossError, match='no column "click"'):
        scores(estimator, next_day, next_day.drop(columns="click"))
    with pytest.raises(deepcross.DeepcrossError, match='column "time": the time is empty'):
        scores(estimator, next_day, next_day.assign(time=None))
    with pytest.raises(deepcross.DeepcrossError, match="keeps no history"):
        scores(fit(next_day[:300], user="", item=(), epochs=1), next_day, next_day)


def test_events_are_read_by_the_name_that_the_label_has_in_new_rows(estimator, next_day, tmp_path):
    path = tmp_path / "renamed.parquet"
    next_day.rename(columns={"click": "tapped"}).to_parquet(path)
    wanted = estimator.evaluate(next_day, events=next_day)
    assert wanted != estimator.evaluate(next_day)
    for events in (path, next_day):
        assert estimator.evaluate(path, "tapped", events=events) == wanted
