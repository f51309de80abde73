"""Each output learns its own truth, and a position's effect is kept out of the scores."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import deepcross
from deepcross import DCNClassifier, DCNRegressor, DeepcrossError

NAMES = ["probability_click", "probability_buy", "prediction_spend"]


def assert_learnt(scores, truth):
    for own, name in zip(scores, truth, strict=True):
        assert np.corrcoef(own, truth[name])[0, 1] > 0.85, name
        assert own.mean() == pytest.approx(truth[name].mean(), rel=0.15), name


def test_each_output_learns_its_truth_and_none_is_a_feature(several, later):
    scores = several.predict_outputs(later.log[["ad", "site", "time"]])
    assert list(scores) == NAMES
    assert_learnt(scores.values(), later.truth)
    assert np.array_equal(several.predict_proba(later.log)[:, 1], scores["probability_click"])
    assert [several.roles_[name] for name in later.truth] == ["label", "label", "target"]
    figures = several.validation_["outputs"]
    assert 0.3 < figures["buy"]["rows"] / figures["click"]["rows"] < 0.6
    assert sorted(figures["spend"]) == ["mae", "rmse", "rows"]


@pytest.mark.parametrize(
    "settings",
    [
        {"cross": "gated"},  # This one trains with autograd.
        {"time": "time", "item": ["ad"]},
        {"recipe": "both", "large_hidden": [16], "statistics": "auto"},
    ],
    ids=str,
)
def test_other_ways_to_train(fit, shop, later, settings):
    model = fit(shop.log, label=["buy"], target=["spend"], **settings)
    assert_learnt(model.predict_outputs(later.log).values(), later.truth)


def test_a_sampled_log_gives_the_true_rates_of_every_output(fit, shop, later):
    kept = shop.log[(shop.log["click"] == 1) | (np.arange(len(shop.log)) % 3 == 0)]
    model = fit(kept, label=["buy"], target=["spend"], negative_rate=1 / 3)
    assert_learnt(model.predict_outputs(later.log).values(), later.truth)


def test_a_model_is_saved_whole_and_goes_on_learning(several, later, tmp_path):
    several.save(tmp_path / "model")
    expected = pd.DataFrame(several.predict_outputs(later.log))
    for loaded in (deepcross.load(tmp_path / "model"), pickle.loads(pickle.dumps(several))):
        assert pd.DataFrame(loaded.predict_outputs(later.log)).equals(expected)
        assert loaded.validation_ == several.validation_
    dearer = later.log.assign(spend=3 * later.log["spend"])
    updated = DCNClassifier(random_state=0).fit(dearer, init_model=tmp_path / "model")
    means = pd.DataFrame(updated.predict_outputs(later.log)).mean() / expected.mean()
    assert means.tolist() == pytest.approx([1, 1, 3], rel=0.25)
    with pytest.raises(DeepcrossError, match='setting "target" is'):
        DCNClassifier(target=["other"]).fit(dearer, init_model=several)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0, 1e-6), (-500, 1), (1e9, 1)])
def test_a_regressor_predicts_the_mean_in_any_units(fit, shop, later, shift, scale):
    X, y = shop.log[["ad", "site"]], shift + scale * shop.log["spend"]
    predicted = fit(X, y, kind=DCNRegressor).predict(later.log)
    assert_learnt([(predicted - shift) / scale], later.truth[["spend"]])


def test_an_empty_target_leaves_its_row_out(fit, shop, tmp_path):
    log = shop.log[["ad"]].assign(spend=shop.log["spend"].where(shop.log["buy"] == 1))
    fit(log, "spend", kind=DCNRegressor).save(tmp_path / "model")
    predicted = deepcross.load(tmp_path / "model").predict(log.dropna())
    assert predicted.mean() == pytest.approx(log["spend"].mean(), rel=0.05)


def test_only_a_first_outputs_zeros_were_sampled(fit, shop):
    log = shop.log.assign(change=shop.log["spend"] * np.where(shop.log["site"] == "site-0", -1, 1))
    for first, kind, others in (("buy", DCNClassifier, ["click"]), ("change", DCNRegressor, [])):
        kept = log[(log[first] != 0) | (log.index % 4 == 0)][["ad", "site", first, *others]]
        model = fit(kept, first, kind, label=others, negative_rate=0.25, epochs=2)
        last = [*model.predict_outputs(log).values()][-1]
        assert last.mean() == pytest.approx(log[[first, *others][-1]].mean(), rel=0.2)


def test_equal_rows_that_are_no_copies_keep_the_mean(fit):
    rng = np.random.default_rng(0)
    ad = rng.integers(400, size=8000)
    spend = (rng.random(8000) < 0.1) * rng.choice([5, 10], 8000)
    X = pd.DataFrame({"ad_id": ad, "campaign_id": ad // 4, "advertiser_id": ad // 20})
    assert fit(X, spend, DCNRegressor).predict(X).mean() == pytest.approx(spend.mean(), rel=0.15)


def test_a_row_of_no_weight_sets_no_scale(shop):
    X, y = shop.log[["ad"]][:3000], shop.log["spend"][:3000].to_numpy(copy=True)
    y[:20], weights = 1e9, np.arange(3000) >= 20
    model = DCNRegressor(members=1, epochs=2, random_state=0).fit(X, y, sample_weight=weights)
    assert model.predict(X).mean() == pytest.approx(y[20:].mean(), rel=0.2)


def test_an_update_of_a_number_may_be_all_high_but_not_negative(fit, shop, later):
    first = fit(shop.log[["ad", "spend"]][:3000], "spend", DCNRegressor)
    rows = later.log[["ad"]].assign(spend=later.log["spend"] + 50)
    updated = DCNRegressor(random_state=0).fit(rows, init_model=first)
    assert updated.predict(rows).mean() == pytest.approx(rows["spend"].mean(), rel=0.1)
    with pytest.raises(DeepcrossError, match=r'row 0 .*"spend" is -1'):
        DCNRegressor().fit(rows.assign(spend=-1), init_model=first)


def test_an_update_may_lack_the_clicks_of_a_further_label(several, later):
    updated = DCNClassifier(random_state=0).fit(later.log.assign(buy=0), init_model=several)
    before, after = (m.predict_outputs(later.log)["probability_buy"] for m in (several, updated))
    assert 0 < after.mean() < before.mean()


def test_a_leak_of_a_further_output_is_named(fit, shop, caplog):
    fit(shop.log.assign(receipt=shop.log["buy"] == 1), label=["buy"], ignore=["spend"], epochs=1)
    assert 'for "buy", column "receipt" alone predicts' in caplog.text


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"buy": 0}, {}, 'column "buy": no row is a click'),
        ({"buy": None}, {}, 'column "buy" is empty in every row'),
        ({"buy": "maybe"}, {}, 'column "buy": "maybe" is not 0/1'),
        ({"spend": 5}, {}, 'column "spend": every row has the value 5'),
        ({"spend": "much"}, {}, 'column "spend": "much"'),
        ({"spend": np.inf}, {}, "a target must be within"),
        ({"shown": 2}, {"impressions": "shown"}, "no room for other outputs"),
        ({}, {"features": ["ad", "spend"]}, "Give it one role"),
        ({"slot": 1}, {"position": "slot"}, "cannot be the position"),
    ],
)
def test_wrong_outputs_are_refused(fit, shop, change, settings, message):
    with pytest.raises(DeepcrossError, match=message):
        fit(shop.log[:300].assign(**change), label=["buy"], target=["spend"], **settings)


@pytest.mark.parametrize("cross", ["low-rank", "gated"])  # The fused trainer, and autograd.
def test_scores_follow_the_appeal_and_not_the_old_order(fit, slots, cross, caplog):
    ads = slots.log.assign(appeal=slots.truth["click"]).drop_duplicates("ad")
    model = fit(slots.log, position="slot", cross=cross, statistics="auto")
    scores = logit(model.predict_proba(ads[["ad"]])[:, 1])
    assert np.corrcoef(scores, ads["appeal"])[0, 1] > 0.93
    # The level is that of the top slot, and the next slot is 0.5 lower.
    assert scores.mean() == pytest.approx(ads["appeal"].mean(), abs=0.2)
    assert "hardly ever" not in caplog.text


def test_a_row_is_scored_alike_in_any_position(positioned, slots):
    scores = [positioned.predict_proba(slots.log[:50].assign(slot=slot)) for slot in (1, 6, "new")]
    assert np.ptp(scores, axis=0).max() == 0


def test_items_that_never_move_get_a_warning(fit, slots, caplog):
    fit(slots.log.assign(slot=slots.log["ad"].str[-1]), position="slot", epochs=1)
    assert 'rows with the same "ad" hardly ever change position' in caplog.text
