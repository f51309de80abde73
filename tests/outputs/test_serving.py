"""The server gives every output as the model itself predicts it, by every route."""

import asyncio
import shutil

import numpy as np
import pytest
import tritonclient.http as triton
from jsonschema import validate as validate_json
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from deepcross import DCNClassifier, DCNRegressor
from deepcross._dialect import Dialect
from deepcross._serve import json_routes
from deepcross._serve.live_model import EventSource, LiveModel, breaking_output_changes
from deepcross._serve.metrics import ServerMetrics

NAMES = ["probability_click", "probability_buy", "prediction_spend"]
HISTORY = {"time": "time", "item": ["ad"], "epochs": 2}


def close_to(values):
    return pytest.approx(values, rel=1e-5, abs=1e-5)


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def follow(path, events=None, *, allow_schema_change=False):
    metrics = ServerMetrics(path.parent)
    source = events and EventSource(events, Dialect())
    options = {"threads": 1, "allow_schema_change": allow_schema_change, "events": source}
    return LiveModel(path, metrics, **options), metrics


@pytest.fixture(scope="module")
def exported(several, tmp_path_factory):
    path = tmp_path_factory.mktemp("several") / "shop.onnx"
    several.export(path)
    return path


@pytest.fixture(scope="module")
def server(serving, exported):
    with serving(exported) as running:
        yield running


@pytest.fixture(scope="module")
def rows(later):
    return later.log[["ad", "site", "time"]][:400:20].astype(str)


@pytest.fixture(scope="module")
def wanted(several, rows):
    return several.predict_outputs(rows)


@pytest.fixture(scope="module")
def lone(fit, shop, tmp_path_factory):
    """A model of one target with history, and its file. Its threshold is far from 0."""
    log = shop.log[-3000:]
    log = log[["ad", "site", "time"]].assign(spend=watched(log))
    model, path = fit(log, "spend", DCNRegressor, **HISTORY), tmp_path_factory.mktemp("lone")
    model.export(path / "spend.onnx")
    return model, path / "spend.onnx"


def watched(log):
    return (100 + 10 * log.click + log.index % 7).where(log.index % 5 > 0)


def test_predict_names_each_output(server, rows, wanted):
    before = samples(server.ask("/metrics")[1])
    _, reply = server.ask("/predict", {"rows": rows.to_dict("records")})
    assert list(reply) == [*NAMES, "model_version"]
    after = samples(server.ask("/metrics")[1])
    for name, metric in zip(NAMES, ["score", "score", "prediction"], strict=True):
        assert reply[name] == close_to(wanted[name])
        key = f"deepcross_{metric}_sum", name
        assert after[key] - before[key] == pytest.approx(sum(reply[name]))
    assert after["deepcross_rows_total",] - before["deepcross_rows_total",] == len(rows)


@pytest.mark.parametrize(
    ("order", "formula"),
    [
        (None, None),
        (
            {"sum": {"probability_click": 1, "prediction_spend": 0.01}},
            lambda click, buy, spend, bid: click + 0.01 * spend,
        ),
        (
            {"product": {"probability_buy": 2, "bid": 0.5}},
            lambda click, buy, spend, bid: buy * buy * np.sqrt(bid),
        ),
        (
            {
                "sum": [
                    {"product": {"bid": 1, "probability_click": 1}},
                    {"weight": -3, "product": {"probability_buy": 1}},
                ]
            },
            lambda click, buy, spend, bid: bid * click - 3 * buy,
        ),
    ],
)
def test_rank_follows_the_order_and_its_description(server, rows, wanted, order, formula):
    bids = np.linspace(0.5, 4, len(rows))
    request = {"candidates": rows.assign(bid=bids).to_dict("records"), "top": 5}
    request |= {"order": order} if order else {}
    _, reply = server.ask("/rank", request)
    columns = wanted | ({"score": formula(*wanted.values(), bids)} if order else {})
    assert reply["ranking"] == [
        {"index": i} | {name: close_to(values[i]) for name, values in columns.items()}
        for i in np.argsort(-columns["score" if order else NAMES[0]])[:5]
    ]
    route = server.ask("/openapi.json")[1]["paths"]["/rank"]["post"]
    for value, part in ((request, route["requestBody"]), (reply, route["responses"]["200"])):
        validate_json(value, part["content"]["application/json"]["schema"])


def test_openapi_is_valid_and_names_the_outputs(server):
    validate(described := server.ask("/openapi.json")[1])
    reply = described["paths"]["/predict"]["post"]["responses"]["200"]["content"]
    assert reply["application/json"]["schema"]["required"] == [*NAMES, "model_version"]


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client(server, rows, wanted, binary):
    inputs = [
        triton.InferInput(name, [len(x)], "BYTES").set_data_from_numpy(x.to_numpy(object), binary)
        for name, x in rows.items()
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        described = client.get_model_metadata("shop")["outputs"]
        assert [output["name"] for output in described] == [*NAMES, "states"]
        asked = [triton.InferRequestedOutput(name, binary) for name in NAMES[:0:-1]]
        result = client.infer("shop", inputs, outputs=asked)
    assert result.as_numpy(NAMES[0]) is None
    for name in NAMES[1:]:
        assert result.as_numpy(name) == close_to(wanted[name])


def test_kserves_client(server, rows, wanted):
    kserve = pytest.importorskip("kserve", reason="KServe's client is not installed")
    inputs = [kserve.InferInput(name, [len(rows)], "BYTES", data=list(rows[name])) for name in rows]
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    request = kserve.InferRequest("shop", inputs)
    reply = asyncio.run(client.infer(f"http://127.0.0.1:{server.port}", request, "shop"))
    found = {output.name: output.as_numpy() for output in reply.outputs}
    assert found.pop("states").shape == rows.shape
    assert found == {name: close_to(values) for name, values in wanted.items()}


def test_a_lone_target_is_a_prediction(lone, rows):
    model, path = lone
    live, metrics = follow(path)
    expected, sent = model.predict(rows), rows.to_dict("records")
    assert json_routes.predict({"rows": sent}, live.served)["predictions"] == close_to(expected)
    found = samples(metrics.exposition().decode())
    assert found["deepcross_prediction_sum",] == close_to(expected.sum())
    assert ("deepcross_score_sum",) not in found
    best = json_routes.rank({"candidates": sent}, live.served)["ranking"][0]
    assert best == {"index": expected.argmax(), "prediction": close_to(expected.max())}


@pytest.mark.parametrize("is_allowed", [False, True])
def test_a_model_that_lacks_an_output_is_loaded_only_if_allowed(
    exported, lone, tmp_path, caplog, is_allowed
):
    path = shutil.copy(exported, tmp_path / "shop.onnx")
    live, _ = follow(path, allow_schema_change=is_allowed)
    shutil.copy(lone[1], path)
    for _ in range(3):
        live.refresh()
    assert live.served.output_names == (["prediction"] if is_allowed else NAMES)
    assert caplog.text.count('output "probability_buy" is gone') == 1


def test_a_further_output_breaks_nothing_unless_it_comes_first():
    assert breaking_output_changes(NAMES[:2], NAMES) == []
    assert breaking_output_changes(NAMES[1:], NAMES) == [
        '/rank would order by "probability_click" in place of "probability_buy"'
    ]


@pytest.mark.parametrize("first", ["spend", "buy"])
def test_events_count_as_in_predict(fit, shop, later, lone, rows, tmp_path, first):
    """Both of these first outputs have empty cells."""
    (model, path), events = lone, later.log[:400].assign(spend=watched(later.log))
    if first == "buy":
        log = shop.log[-3000:].drop(columns="click")
        model = fit(log, "buy", DCNClassifier, target=["spend"], **HISTORY)
        model.export(path := tmp_path / "buy.onnx")
    (folder := tmp_path / "live").mkdir()
    events[:150].to_parquet(folder / "a.parquet")
    events[150:250].astype({"time": str}).to_json(folder / "b.jsonl", orient="records", lines=True)
    damaged = events[249:].astype({first: object})
    damaged.loc[249, first] = "unknown"
    damaged.to_csv(folder / "c.csv", index=False)

    served = follow(path, folder)[0].served
    reply = json_routes.predict({"rows": rows.to_dict("records")}, served)
    for name, values in model.predict_outputs(rows, events=events).items():
        assert reply[json_routes.predict_key(name)] == close_to(values)
        assert values != close_to(model.predict_outputs(rows)[name])
    status = served.history.status()
    assert (status.events["on_time"], status.bad_lines) == (events[first].count(), 1)
    request = {"candidates": [{"ad": [], "site": "a", "time": None}], "skip_invalid": True}
    assert json_routes.rank(request, served)["ranking"] == []
