"""A join gives what pandas' does, in training and in scoring."""

import pickle
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone

import deepcross
from deepcross import DeepcrossError
from deepcross._dataset.spool import Spool
from deepcross._joins import FRAME


def same(one, other):
    np.testing.assert_allclose(one, other, rtol=0, atol=1e-6)


def test_the_model_is_that_of_a_join_by_hand(joined, by_hand, warehouse):
    assert joined.roles_ == by_hand.roles_
    assert {"categorical", "numeric", "time", "multi", "text", "vector"} < {*joined.roles_.values()}
    assert list(joined.feature_names_in_) == ["user_id", "ad_id"]
    new = warehouse.new
    same(joined.predict_proba(new), by_hand.predict_proba(warehouse.by_hand(new)))
    assert joined.evaluate(new, by=["brand"]) == by_hand.evaluate(
        warehouse.by_hand(new), by="brand"
    )
    assert set(joined.explain(new, "click").crosses[0]["features"]) <= {"country", "brand", "ad_id"}


def test_a_saved_model_keeps_its_tables_with_one_vector_to_a_key(joined, warehouse, tmp_path):
    joined.save(tmp_path / "model")
    expected = joined.predict_proba(warehouse.new)
    for loaded in (deepcross.load(tmp_path / "model"), pickle.loads(pickle.dumps(joined))):
        assert np.array_equal(loaded.predict_proba(warehouse.new), expected)
    [path] = (tmp_path / "model").glob("tables-*.zip")
    with zipfile.ZipFile(path) as archive, archive.open("1.parquet") as file:
        assert len(pq.read_table(file)["cell:picture"].drop_null()) == 79


def test_training_spools_no_vector_of_a_table(fit, warehouse, monkeypatch):
    sizes, append = [], Spool.append
    monkeypatch.setattr(Spool, "append", lambda s, b: (sizes.append(b.nbytes), append(s, b)))
    ads = warehouse.ads[["ad_id"]].assign(picture=list(np.random.default_rng(0).random((80, 200))))
    assert fit(warehouse.log, join=[ads], epochs=1).roles_["picture"] == "vector"
    assert max(sizes) < 100 * len(warehouse.log)


def test_a_cell_of_the_rows_wins_and_the_table_fills_an_empty_one(joined, by_hand, warehouse):
    whole = warehouse.by_hand(warehouse.new)
    others = whole.sample(frac=1, random_state=0).reset_index(drop=True)
    columns = list(whole.columns[3:])
    given = others[columns].where(np.tile(np.arange(len(whole))[:, None] % 2 == 0, len(columns)))
    expected = by_hand.predict_proba(whole.assign(**given.combine_first(whole[columns])))
    same(joined.predict_proba(warehouse.new.assign(**given)), expected)


def test_fresher_tables_replace_the_models(joined, by_hand, fit, warehouse):
    ads = warehouse.ads.assign(brand="acme", ad_id=np.roll(warehouse.ads["ad_id"], 1), extra=1)
    new, before = warehouse.new, joined.predict_proba(warehouse.new)
    expected = by_hand.predict_proba(warehouse.by_hand(new, ads=ads))
    same(joined.predict_proba(new, join=[ads[::-1].rename(columns=str.upper)]), expected)
    assert np.array_equal(joined.predict_proba(new), before)

    # Each side of a comparison has its own tables.
    result = joined.evaluate(new, join=[ads], against=joined)
    difference = result["log_loss"] - joined.evaluate(new)["log_loss"]
    assert result["against"]["log_loss_difference"] == pytest.approx(difference) != 0

    updated = fit(new, init_model=joined, join=[ads])
    wanted = fit(warehouse.by_hand(new, ads=ads).drop(columns="extra"), init_model=by_hand)
    same(updated.predict_proba(new), wanted.predict_proba(warehouse.by_hand(new, ads=ads)))


def test_a_model_names_all_its_tables_and_no_window(fit, warehouse, tmp_path):
    for name in ("users", "fresh"):
        warehouse.users.to_csv(tmp_path / f"{name}.csv", index=False)
    log = warehouse.log[:500].assign(day="2024-03-01")
    tables = [tmp_path / "users.csv", warehouse.ads]
    first = fit(log, join=tables, time="day", until="2024-03-02", epochs=1)
    later = warehouse.new.assign(day="2024-03-02")
    fit(later, init_model=first, join=[tmp_path / "fresh.csv"]).save(tmp_path / "model")
    loaded = deepcross.load(tmp_path / "model")
    assert (loaded.join, first._model.settings.until) == ((str(tmp_path / "fresh.csv"), FRAME), "")
    with pytest.raises(DeepcrossError, match="table 2 of these settings was a data frame"):
        clone(loaded).fit(log, "click")
    assert "brand" in loaded.fit(later[::2], init_model=first).roles_


def test_a_broken_copy_of_a_table_gets_a_warning(joined, warehouse, caplog):
    joined.predict_proba(warehouse.new, join=[warehouse.users[:150].assign(country=None)])
    assert "lacks 50% of the keys" in caplog.text
    assert 'has "country" in 0% of its rows' in caplog.text


def test_a_table_may_be_joined_on_two_keys_and_refreshed(fit, warehouse, tmp_path):
    users = warehouse.users[["user_id", "country"]]
    users.to_csv(path := tmp_path / "users.csv", index=False)
    log = warehouse.log[:500].assign(friend=lambda rows: rows["user_id"] // 2)
    model = fit(log, join=[path, {"table": path, "on": {"friend": "user_id"}}], epochs=1)
    expected = model.predict_proba(log.assign(users_country="US", friend_country="US"))
    known = log["user_id"] < 300
    same(model.predict_proba(log, join=[users.assign(country="US")])[known], expected[known])


def test_the_gate_knows_the_training_rows_of_a_joined_model(joined, warehouse):
    with pytest.raises(DeepcrossError, match="was trained on"):
        joined.evaluate(warehouse.log, calibration=(0.5, 2))


@pytest.mark.parametrize("spell", [float, str, lambda key: f" {key}.0"])
def test_keys_match_as_categories_do(joined, warehouse, spell):
    users = warehouse.users.assign(user_id=warehouse.users["user_id"].map(spell))
    same(joined.predict_proba(warehouse.new, join=[users]), joined.predict_proba(warehouse.new))


def test_totals_and_validation_rows_are_joined(warehouse):
    def loss(rows, valid, **settings):
        model = deepcross.DCNClassifier(random_state=0, members=1, epochs=1, impressions="shown")
        model.set_params(**settings).fit(rows.assign(shown=2), "click", X_val=valid)
        return model.validation_["log_loss"]

    log, new, by_hand = warehouse.log[:600], warehouse.new, warehouse.by_hand
    assert loss(log, new, join=[warehouse.users, warehouse.ads]) == loss(by_hand(log), by_hand(new))


def test_columns_of_one_name_are_told_apart(warehouse, tmp_path, caplog):
    warehouse.users.rename(columns={"income": "age"}).to_csv(tmp_path / "users.csv", index=False)
    ads = warehouse.ads[["ad_id"]].assign(Age=range(80), click=np.arange(80) % 3)
    ads.to_parquet(tmp_path / "ad list.parquet")
    found = deepcross.inspect(warehouse.log, "click", join=sorted(tmp_path.iterdir()))
    assert [join["columns"] for join in found["joins"]] == [
        ["ad_list_Age", "ad_list_click"],
        ["country", "users_age", "joined"],
    ]
    assert 'also named "age", so this one is "users_age"' in caplog.text
    shares = [warehouse.log["ad_id"].isin(ads["ad_id"]), warehouse.log["user_id"] < 300]
    assert [join["match_share"] for join in found["joins"]] == [x.mean() for x in shares]
