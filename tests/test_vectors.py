"""A column of vectors, from training to the server."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tritonclient.http as triton
from openapi_spec_validator import validate
from sklearn.metrics import log_loss

from deepcross import DCNClassifier, DeepcrossError, load
from deepcross._export.file import export

LENGTH = 48
DIRECTIONS = np.linalg.qr(np.random.default_rng(0).normal(size=(LENGTH, 3)))[0].T
SMALL = {"members": 1, "hidden": (16,), "threads": 1, "random_state": 0}


def log(rows, seed, direction=0):
    """Synthetic rows, their labels and the true rates. Each site likes the opposite titles."""
    rng = np.random.default_rng(seed)
    titles, site = rng.normal(size=(rows, LENGTH)), rng.integers(0, 2, rows)
    is_missing = rng.random(rows) < 0.1
    logits = np.where(is_missing, -2, 2 * (2 * site - 1) * (titles @ DIRECTIONS[direction]))
    rates = 1 / (1 + np.exp(-logits))
    # Neither the offset nor the scale of the coordinates may matter.
    titles = (titles * np.geomspace(0.01, 100, LENGTH) + 5).astype(np.float32)
    X = pd.DataFrame(
        {
            "title": [
                None if missing else t for t, missing in zip(titles, is_missing, strict=True)
            ],
            "site": np.array(["news", "mail"])[site],
            "price": rng.random(rows),
            "image": list(rng.normal(size=(rows, 3)).astype(np.float32)),
        }
    )
    return X, (rng.random(rows) < rates).astype(int), rates


def excess_loss(model, **options):
    X, y, rates = log(4000, seed=9, **options)
    return log_loss(y, model.predict_proba(X)) - log_loss(y, rates)


def matrix(vectors):
    length = len(vectors.dropna().iloc[0])
    return np.float32([[np.nan] * length if v is None else v for v in vectors])


@pytest.fixture(scope="module")
def model():
    return DCNClassifier(**SMALL).fit(*log(12_000, seed=0)[:2])


@pytest.fixture(scope="module")
def new(model):
    X = log(40, seed=1)[0]
    assert X["title"].isna().any()
    return X, pytest.approx(model.predict_proba(X)[:, 1], abs=1e-5)


@pytest.fixture(scope="module")
def server(model, serving, tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "model.onnx"
    export(model._model, path)
    with serving(path) as running:
        yield running


def test_a_cross_with_one_direction_is_learnt_through_a_narrow_projection(model):
    assert model.roles_["title"] == "vector"
    assert excess_loss(model) < 0.03  # Without the vector it is 0.21.
    assert model._model.members[0].network.cross[0].down.in_features < 2 * LENGTH


def test_the_autograd_trainer_learns_it_too():
    assert excess_loss(DCNClassifier(**SMALL, cross="gated").fit(*log(12_000, seed=0)[:2])) < 0.04


def test_a_missing_vector_has_its_own_rate(model):
    X = log(2000, seed=1)[0].assign(title=None)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.12, abs=0.04)


def test_a_saved_model_gives_the_same_scores(model, new, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(new[0]), model.predict_proba(new[0]))


def test_an_update_keeps_the_projection_and_can_turn_it(model):
    def update(rows, direction, **settings):
        X, y, _ = log(rows, seed=2, direction=direction)
        return DCNClassifier(random_state=0, **settings).fit(X, y, init_model=model)

    assert excess_loss(update(500, direction=0)) < 0.05
    assert excess_loss(update(12_000, direction=1, epochs=8), direction=1) < 0.1
    assert excess_loss(model, direction=1) > 0.3


def test_another_length_is_refused_in_scoring_and_in_an_update(model):
    X, y, _ = log(100, seed=1)
    X["title"] = [np.full(LENGTH + 1, 0.5)] * 100
    with pytest.raises(DeepcrossError, match=r'row 0 .*"title": the vector has length 49'):
        model.predict_proba(X)
    with pytest.raises(DeepcrossError, match=r'row 0 .*"title": the vector has length 49'):
        DCNClassifier().fit(X, y, init_model=model)


def test_explain_takes_a_vector_as_one_column(model, tmp_path):
    X, y, _ = log(2000, seed=1)
    explanation = model.explain(X, y)
    assert set(explanation.importance) == set(explanation.block_norms) == set(X)
    assert [cross["features"] for cross in explanation.crosses if cross["found"]] == [
        ("title", "site")
    ]
    explanation.save_report(tmp_path / "report.html", explanation.contributions(X[:1])[0])
    assert "title" in (tmp_path / "report.html").read_text()


def test_training_rows_are_known_by_their_vectors_alone():
    X, y, _ = log(2000, seed=0)
    model = DCNClassifier(**SMALL, epochs=1).fit(X[["image"]], y)
    assert "was trained on rows" in model.explain(X, y).notes[0]
    assert "was trained on rows" not in str(model.explain(*log(2000, seed=1)[:2]).notes)


def test_a_vector_that_only_clicks_have_is_named_as_a_leak(caplog):
    X, y, _ = log(1000, seed=0)
    DCNClassifier(**SMALL, epochs=1).fit(X.assign(image=X["image"].where(y == 1)), y)
    assert 'column "image" alone predicts the label' in caplog.text


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("columns", [["title"], ["title", "site", "price", "image"]])
def test_onnx_runtime_takes_a_matrix(columns, int8, tmp_path):
    X, y, _ = log(500, seed=0)
    model = DCNClassifier(**SMALL, epochs=2).fit(X[columns], y)
    export(model._model, tmp_path / "model.onnx", int8=int8)
    feed = {"title": matrix(X["title"]), "image": matrix(X["image"])}
    feed |= {"site": X["site"].to_numpy(object), "price": X["price"].to_numpy()}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    scores, states = session.run(None, {name: feed[name] for name in columns})
    assert scores == pytest.approx(model.predict_proba(X)[:, 1], abs=0.01 if int8 else 1e-5)
    assert states[:, 0].tolist() == X["title"].isna().tolist()


def as_json(X):
    return json.loads(X.to_json(orient="records", double_precision=15))


def test_the_json_routes(server, model, new):
    X, wanted = new
    rows = as_json(X)
    assert np.array(server.ask("/predict", {"rows": rows})[1]["probabilities"]) == wanted
    as_text = [row | {"title": json.dumps(row["title"])} for row in rows]
    assert np.array(server.ask("/predict", {"rows": as_text})[1]["probabilities"]) == wanted
    assert server.ask("/predict", {"rows": []})[1]["probabilities"] == []

    candidates = [{"site": "news"}, {"title": rows[1]["title"]}, {"title": None}]
    scores = model.predict_proba(pd.DataFrame([rows[0] | c for c in candidates]))[:, 1]
    ranking = server.ask("/rank", {"context": rows[0], "candidates": candidates})[1]["ranking"]
    found = {entry["index"]: entry["probability"] for entry in ranking}
    assert found == pytest.approx(dict(enumerate(scores)), abs=1e-5)
    validate(server.ask("/openapi.json")[1])


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client(server, new, binary):
    X, wanted = new
    arrays = {"title": matrix(X["title"]), "image": matrix(X["image"])}
    arrays |= {"site": X["site"].to_numpy(object), "price": X["price"].to_numpy()}
    if not binary:  # This client cannot write NaN as JSON.
        is_present = X["title"].notna().to_numpy()
        arrays = {name: array[is_present] for name, array in arrays.items()}
        wanted = pytest.approx(wanted.expected[is_present], abs=1e-5)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        described = client.get_model_metadata("model")["inputs"]
        assert described[0] == {"name": "title", "datatype": "FP32", "shape": [-1, LENGTH]}
        inputs = [
            triton.InferInput(
                entry["name"], list(arrays[entry["name"]].shape), entry["datatype"]
            ).set_data_from_numpy(arrays[entry["name"]], binary)
            for entry in described
        ]
        assert client.infer("model", inputs).as_numpy("probability") == wanted


@pytest.mark.parametrize(
    ("image", "words"),
    [
        ([0.5, 1], "row 1: the vector has length 2"),
        ([0.5, "x", 1], 'row 1: the vector holds "x"'),
        ([0.5, None, 1], "row 1: the vector lacks 1"),
        ([[0.5, 1, 2]], "row 1: expected a flat list"),
        (0.5, "row 1: the vector has length 1"),
    ],
)
def test_the_server_refuses_a_bad_vector_by_row(server, new, image, words):
    first, second = as_json(new[0][:2])
    status, reply = server.ask("/predict", {"rows": [first, second | {"image": image}]})
    assert (status, reply["error"][:16]) == (400, 'column "image", ')
    assert words in reply["error"]


@pytest.mark.parametrize(
    ("shape", "data", "words"),
    [
        ([2, 2], [1, 2, 3, 4], "must have the shape [n, 3]"),
        ([2, 3], [[1, 2], [3, 4, 5, 6]], "does not hold the 6 values"),
        ([2, 3], [[1, 2, 3], [4, 5, 6]], '"title" is absent'),  # So this tensor was read.
    ],
)
def test_the_protocol_checks_a_vectors_shape(server, shape, data, words):
    tensor = {"name": "image", "datatype": "FP32", "shape": shape, "data": data}
    assert words in server.ask("/v2/models/model/infer", {"inputs": [tensor]})[1]["error"]
