"""A request needs only ids, and gets the scores of `predict`."""

import msgspec
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from deepcross._data.synthetic_feed import feed_log
from deepcross._dialect import Dialect
from deepcross._runtime import Scorer
from deepcross._serve import json_routes
from deepcross._serve.live_model import EventSource, LiveModel, breaking_changes
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.rows import Rows
from deepcross._serve.served import ServedModel


@pytest.fixture(scope="module")
def exported(joined, tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "model.onnx"
    joined.export(path)
    return path


def test_the_onnx_file_takes_ids_and_any_of_the_tables_columns(exported, joined, warehouse):
    session, rows = onnxruntime.InferenceSession(exported), warehouse.new
    feed = {i.name: rows[i.name].astype(str).to_numpy(object) for i in session.get_inputs()}
    assert list(feed) == ["user_id", "ad_id"]
    assert session.run(None, feed)[0] == pytest.approx(joined.predict_proba(rows)[:, 1], abs=1e-5)
    given = {"brand": np.resize(np.array(["acme", ""], object), 400), "income": np.full(400, 0.5)}
    expected = joined.predict_proba(rows.assign(**given))[:, 1]
    assert session.run(None, feed | given)[0] == pytest.approx(expected, abs=1e-5)


def test_a_real_server_ranks_ids_and_an_ad_that_no_table_has(serving, exported, joined):
    new_ad = {"ad_id": "new", "brand": "acme", "tags": ["p"], "title": "NEW!", "picture": [1] * 4}
    candidates = [{"ad_id": "a1"}, new_ad, {"ad_id": "a2", "brand": None}, {"ad_id": "unknown"}]
    expected = joined.predict_proba(pd.DataFrame(candidates).assign(user_id=7))[:, 1]
    with serving(exported) as server:
        _, reply = server.ask("/rank", {"context": {"user_id": 7}, "candidates": candidates})
        assert "warnings" not in reply
        ranked = sorted(reply["ranking"], key=lambda entry: entry["index"])
        assert [entry["probability"] for entry in ranked] == pytest.approx(expected, abs=1e-5)

        described = server.ask("/v2/models/model")[1]["inputs"]
        assert [entry["name"] for entry in described] == ["user_id", "ad_id"]
        data = {"user_id": "7", "ad_id": "a1"}
        inputs = [
            {"name": n, "datatype": "BYTES", "shape": [1], "data": [x]} for n, x in data.items()
        ]
        _, reply = server.ask("/v2/models/model/infer", {"inputs": inputs})
        assert reply["outputs"][0]["data"] == pytest.approx(expected[:1], abs=1e-5)

        status, reply = server.ask("/predict", {"rows": [{"ad_id": "a1", "country": "US"}]})
        assert (status, reply["error"][:26]) == (400, 'column "user_id" is absent')


@pytest.mark.parametrize(
    ("context", "own"),
    [
        ({"user_id": 7}, ["ad_id"]),
        ({"ad_id": "a3"}, ["user_id"]),
        ({"user_id": 7, "brand": "acme", "income": 0.9, "tags": "p|q"}, ["ad_id"]),
    ],
)
def test_a_context_is_joined_once_for_many_candidates(exported, joined, warehouse, context, own):
    candidates = warehouse.new[own]
    model = ServedModel(Scorer(exported), ServerMetrics(exported.parent))
    found = Rows(candidates.to_dict("records"), context).score(model).outputs["probability"]
    expected = joined.predict_proba(candidates.assign(**context))[:, 1]
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_new_model_may_add_a_table_and_not_take_one_away(exported):
    inputs = Scorer(exported).inputs
    assert breaking_changes(inputs[:2], inputs) == []
    required = [msgspec.structs.replace(entry, table="") for entry in inputs[:3]]
    assert breaking_changes(inputs, required) == [
        'column "country" no longer comes from a side table'
    ]


def test_history_may_count_a_column_of_a_table(fit, tmp_path):
    log, later = feed_log(3000).to_pandas(), feed_log(600, first_day=1).to_pandas()
    stories = pd.concat([log, later])[["story"]].drop_duplicates()
    stories["author"] = [f"author-{number % 7}" for number in range(len(stories))]
    history = {"time": "time", "item": ["story", "author"], "ignore": ["author"], "epochs": 1}
    model = fit(log, join=[stories], **history)
    by_hand = later.merge(stories, how="left")
    expected = fit(log.merge(stories, how="left"), **history).predict_proba(by_hand, events=by_hand)
    assert np.array_equal(model.predict_proba(later, events=later), expected)

    model.export(tmp_path / "model.onnx")
    (tmp_path / "live").mkdir()
    later[:300].to_csv(tmp_path / "live" / "a.csv", index=False)
    later[300:].to_parquet(tmp_path / "live" / "b.parquet")
    events = EventSource(tmp_path / "live", Dialect())
    options = {"threads": 1, "allow_schema_change": False, "events": events}
    live = LiveModel(tmp_path / "model.onnx", ServerMetrics(tmp_path), **options)
    reply = json_routes.predict({"rows": later.to_dict("records")}, live.served)
    assert reply["probabilities"] == pytest.approx(expected[:, 1], abs=1e-5)
