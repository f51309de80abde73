import asyncio
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tritonclient.http as triton
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from deepcross._data.synthetic import ad_log

NEW = ad_log(40, seed=1).drop_columns("click")
ROWS = NEW.to_pylist()
NUMBERS = ("price", "view_count")


def arrays():
    """Yield each column's name, protocol datatype and values."""
    for name in NEW.column_names:
        if name in NUMBERS:
            yield name, "FP64", NEW[name].to_numpy().astype(float)
        else:
            yield name, "BYTES", NEW[name].cast(pa.string()).fill_null("").to_numpy()


@pytest.fixture(scope="module")
def wanted(model, score):
    return pytest.approx(score(model, NEW), abs=1e-5)


def test_predict(server, wanted):
    status, reply = server.ask("/predict", {"rows": ROWS})
    assert (status, np.array(reply["probabilities"])) == (200, wanted)
    assert [reply["model_version"]] == server.ask("/v2/models/ads")[1]["versions"]
    assert server.ask("/predict", {"rows": []})[1]["probabilities"] == []


def test_a_value_scores_the_same_in_every_spelling(server):
    row = ROWS[0] | {"user_id": 100674, "interests": "pets|yoga", "price": 2.5, "site": None}

    def probability(**changes):
        status, reply = server.ask("/predict", {"rows": [row | changes]})
        assert status == 200, reply
        return reply["probabilities"][0]

    expected = probability()
    assert probability(user_id=100674.0) == expected
    assert probability(interests=["pets", "yoga"]) == expected
    assert probability(price="2.5") == expected
    assert probability(site="") == expected
    assert probability(extra=1) == expected
    # Two spellings would also agree if the model knew neither, so check that it knows the values.
    assert probability(user_id="unheard of") != expected
    assert probability(interests="unheard of") != expected
    assert probability(price=None) != expected


def test_rank_gives_the_scores_of_the_expanded_rows(server, model, score):
    candidates = [{"ad_id": 5109}, {"ad_id": 5148, "site": "mail"}, {"ad_id": 1}]
    scores = score(model, pa.Table.from_pylist([ROWS[0] | ad for ad in candidates]))
    _, reply = server.ask("/rank", {"context": ROWS[0], "candidates": candidates, "top": 2})
    assert reply["ranking"] == [
        {"index": i, "probability": pytest.approx(scores[i], abs=1e-5)}
        for i in np.argsort(-scores)[:2]
    ]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritons_client(server, wanted, binary, compression):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        assert client.is_server_live() is client.is_server_ready() is True
        assert (client.is_model_ready("ads"), client.is_model_ready("other")) == (True, False)
        [version] = client.get_model_metadata("ads")["versions"]
        inputs = [
            triton.InferInput(name, [len(x)], kind).set_data_from_numpy(x, binary)
            for name, kind, x in arrays()
        ]
        outputs = None if binary else [triton.InferRequestedOutput("probability", False)]
        result = client.infer(
            "ads", inputs, version, outputs, "r1", request_compression_algorithm=compression
        )
        assert (result.as_numpy("probability"), result.get_response()["id"]) == (wanted, "r1")
        with pytest.raises(triton.InferenceServerException, match='"user_id" is absent'):
            client.infer("ads", inputs[1:])


@pytest.mark.parametrize("binary", [True, False])
def test_kserves_client(server, wanted, binary):
    kserve = pytest.importorskip("kserve", reason="KServe's client is not installed")
    inputs = []
    for name, kind, x in arrays():
        inputs.append(kserve.InferInput(name, [len(x)], kind))
        inputs[-1].set_data_from_numpy(x, binary)

    async def ask(url=f"http://127.0.0.1:{server.port}"):
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        assert await client.is_server_ready(url)
        assert await client.is_model_ready(url, "ads")
        return await client.infer(url, kserve.InferRequest("ads", inputs), "ads")

    assert asyncio.run(ask()).outputs[0].as_numpy() == wanted


def two_rows(**changes):
    """Return a /predict body of two rows, with `changes` made to the second."""
    return {"rows": [ROWS[0], ROWS[1] | changes]}


def tensor(**changes):
    """Return an /infer body of one input tensor, with `changes` made to it."""
    return {
        "inputs": [{"name": "site", "datatype": "BYTES", "shape": [1], "data": ["a"]} | changes]
    }


INFER = "/v2/models/ads/infer"


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/predict", b"{", 400, "not UTF-8 JSON"),
        ("/predict", [], 400, "JSON object"),
        ("/predict", {"rows": [1]}, 400, '"rows" must be a list of objects'),
        ("/predict", {"rows": [{"user_id": 1}]}, 400, '"country" is absent'),
        ("/predict", two_rows(price="cheap"), 400, '"price", row 1: "cheap" is not a number'),
        ("/predict", two_rows(site=["a"]), 400, '"site", row 1: expected a single value'),
        ("/predict", two_rows(interests=[["a"]]), 400, '"interests", row 1'),
        ("/predict", two_rows(interests="a|" * 2000), 400, "the limit is 1,000"),
        ("/predict", two_rows(site="a" * 70_000), 400, "the limit is 65,536"),
        ("/predict", {"rows": [{}] * 10_001}, 413, "the limit is 10,000"),
        ("/predict", b"[" * 100_000, 400, "nested too deeply"),
        ("/rank", {"candidates": [{"adid": 1}], "context": ROWS[0]}, 400, 'such as "adid"'),
        ("/rank", {"candidates": ROWS, "top": -1}, 400, '"top"'),
        ("/rank", {"candidates": ROWS, "context": []}, 400, '"context"'),
        ("/rank", {"candidates": [{}] * 999, "context": {"user_id": "a" * 9000}}, 413, "user_id"),
        (INFER, tensor(shape=[2]), 400, '"site": its data does not hold'),
        (INFER, tensor(shape=[1, 2]), 400, '"site" must have the shape'),
        (INFER, tensor(datatype="TEXT"), 400, "unknown datatype"),
        (INFER, tensor(parameters={"binary_data_size": 9}), 400, "does not hold"),
        (INFER, tensor() | {"outputs": [{"name": "y"}]}, 400, "the outputs are"),
        ("/v2/models/ads/versions/0/infer", tensor(), 404, "version"),
        ("/predict", None, 405, "Method Not Allowed"),
        ("/nowhere", None, 404, "/openapi.json"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_bad_request_is_refused_with_its_cause(server, path, body, status, words):
    found, reply = server.ask(path, body)
    assert found == status
    assert words in reply["error"]


def test_size_is_limited_before_and_after_decompression(server):
    assert server.ask("/predict", b"", Content_Length=str(9 << 20))[0] == 413
    compressed = gzip.compress(b" " * (9 << 20))
    assert server.ask("/predict", compressed, Content_Encoding="gzip")[0] == 413


def test_openapi_is_valid_and_names_the_columns(server):
    described = server.ask("/openapi.json")[1]
    validate(described)
    assert '"ad_category"' in json.dumps(described["paths"]["/rank"])


def test_metrics_count_what_was_scored(server):
    def scrape():
        families = text_string_to_metric_families(server.ask("/metrics")[1])
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = scrape()
    _, reply = server.ask("/predict", two_rows(site="unheard of", price=None))
    added = {key: value - before.get(key, 0) for key, value in scrape().items()}
    assert added["deepcross_rows_total",] == added["deepcross_score_count",] == 2
    assert added["deepcross_score_sum",] == pytest.approx(sum(reply["probabilities"]))
    assert added["deepcross_requests_total", "/predict", "200"] == 1
    assert added["deepcross_request_seconds_count",] == 1
    assert added["deepcross_unknown_values_total", "site"] == 1
    assert scrape()["deepcross_missing_share", "price"] > 0


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_the_server_never_loads_torch(server):
    libraries = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert set(re.findall("libtorch|onnxruntime", libraries)) == {"onnxruntime"}
