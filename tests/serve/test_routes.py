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
        (
            "/rank",
            {"candidates": [{}] * 9000, "context": ROWS[0] | {"interests": "pets|" * 999}},
            413,
            "Send at most 1,679 candidates",
        ),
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


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/predict", {"rows": [{"site": "a"}]}),
        ("/rank", {"candidates": [{}], "context": {"site": "a"}}),
        (INFER, tensor()),
    ],
)
def test_every_absent_column_is_named(server, model, path, body):
    status, reply = server.ask(path, body)
    named = set(re.findall(r'"(\w+)"', reply["error"]))
    assert (status, named) == (400, set(model.encoder.columns) - {"site"})


def test_the_refusal_of_an_absent_column_names_its_misspelling(server):
    row = {key.replace("country", "contry"): value for key, value in ROWS[0].items()}
    assert server.ask("/predict", {"rows": [row]})[1]["error"] == (
        'column "country" is absent. Send null for a missing value. '
        'In row 0: the key "contry" is ignored. Did you mean "country"?'
    )


def test_likely_mistakes_are_warned_of_and_nothing_else_is(server):
    candidates = [{"ad_id": 5109, "title": "a"}, {"adId": 5148}, {"ad_id": 1, "site": "mail"}]
    context = {key.replace("site", "stie"): value for key, value in ROWS[0].items()}
    status, reply = server.ask("/rank", {"context": context, "candidates": candidates, "top_k": 1})
    assert (status, len(reply["ranking"])) == (200, 3)
    assert reply["warnings"] == [
        'the key "top_k" is ignored. Did you mean "top"?',
        'row 1: the key "adId" is ignored. Did you mean "ad_id"?',
        'the context: the key "stie" is ignored. Did you mean "site"?',
    ]
    assert '"context"' in server.ask("/predict", {"rows": ROWS, "context": {}})[1]["warnings"][0]
    _, reply = server.ask("/predict", two_rows(click=1, sites=3))
    assert list(reply) == ["probabilities", "model_version"]


def test_the_protocol_warns_of_an_unknown_key(server):
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [1], "data": [value]}
        for name, value in ROWS[0].items()
    ]
    assert "warnings" not in server.ask(INFER, {"inputs": inputs, "model_name": "ads"})[1]
    assert '"outputs"?' in server.ask(INFER, {"inputs": inputs, "output": []})[1]["warnings"][0]


@pytest.mark.parametrize(("datatype", "dtype"), [("FP32", np.float32), ("FP16", np.float16)])
def test_narrow_floats_score_the_same_as_json_and_as_binary(server, model, score, datatype, dtype):
    # At the start of a bin, the least rounding downwards changes a number's id.
    prices = np.resize(model.encoder.fields["price"].vocabulary.bin_starts, len(NEW)).astype(dtype)
    meant = prices.astype(str).astype(float)
    expected = score(model, NEW.drop_columns("price").append_column("price", [meant]))
    tensors = {name: (kind, x) for name, kind, x in arrays()} | {"price": (datatype, prices)}
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:

        def scores(binary):
            inputs = [
                triton.InferInput(name, [len(x)], kind).set_data_from_numpy(x, binary)
                for name, (kind, x) in tensors.items()
            ]
            return client.infer("ads", inputs).as_numpy("probability").tolist()

        assert scores(binary=False) == scores(binary=True) == pytest.approx(expected, abs=1e-5)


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
