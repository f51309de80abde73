"""The work that ONNX Runtime is given follows the size of the request."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data.synthetic import ad_log
from deepcross._export.file import export
from deepcross._runtime import Scorer
from deepcross._runtime.chunks import CHUNK_ITEMS
from deepcross._serve import json_routes
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.served import ServedModel

ROW = ad_log(1, seed=1).drop_columns("click").to_pylist()[0]


@pytest.fixture(scope="module")
def scorer(exported):
    return Scorer(exported)


@pytest.fixture
def feeds(scorer, monkeypatch):
    return record_feeds(scorer, monkeypatch)


def record_feeds(scorer, monkeypatch):
    """The inputs of each run of the graph."""
    seen, run = [], scorer.session.run

    def recording_run(outputs, feed):
        seen.append(feed)
        return run(outputs, feed)

    monkeypatch.setattr(scorer.session, "run", recording_run)
    return seen


def ranked_scores(scorer, context, candidates):
    """The probabilities from /rank, in the order of the candidates."""
    model = ServedModel(scorer, ServerMetrics(Path("unused")))
    reply = json_routes.rank({"context": context, "candidates": candidates}, model)
    return [entry["probability"] for entry in sorted(reply["ranking"], key=lambda e: e["index"])]


def padded_items(feed):
    return len(feed["interests"]) * max(len(text.split("|")) for text in feed["interests"])


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("site", "x" * 60_000),
        ("site", "é" * 30_000),
        ("site", "mail" + " " * 60_000),
        ("site", " " * 60_000),
        ("interests", f"pets|{'x' * 30_000}|yoga|{'y' * 30_000}"),
        ("interests", "pets" + "|" * 60_000),
    ],
    ids=["unknown", "not ASCII", "padded", "blank", "long items", "empty items"],
)
def test_a_long_context_value_is_not_read_for_each_candidate(
    scorer, feeds, model, score, column, value
):
    context = ROW | {column: value}
    found = ranked_scores(scorer, context, [{column: "news"}, *[{}] * 1999])
    own, shared = score(model, pa.Table.from_pylist([ROW | {column: "news"}, context]))
    assert found == pytest.approx([own, *[shared] * 1999], abs=1e-5)
    assert sum(len(text) for feed in feeds for text in feed[column]) < 2 * 60_000


def test_a_few_long_lists_do_not_pad_the_others(scorer, feeds, model, score):
    lists = np.resize(np.array(["pets", "yoga|pets", "", "yoga"], object), 3000)
    lists[::300] = ["|".join(["pets"] * n + ["yoga"] * 100) for n in range(0, 1000, 100)]
    candidates = [{"interests": text} for text in lists]
    expected = score(model, pa.Table.from_pylist([ROW | c for c in candidates]))
    assert ranked_scores(scorer, ROW, candidates) == pytest.approx(expected, abs=1e-5)
    assert sum(map(padded_items, feeds)) <= 2 * sum(len(text.split("|")) for text in lists)


def test_a_context_vector_is_shared_and_not_copied(train, score, tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(500, 3)).tolist()
    model = train(ad_log(500).select(["click", "site"]).append_column("title", [vectors]), epochs=1)
    export(model, tmp_path / "model.onnx")
    scorer = Scorer(tmp_path / "model.onnx")
    feeds = record_feeds(scorer, monkeypatch)
    context, candidates = {"title": vectors[0]}, [{"site": "news"}, {"site": "mail"}]
    expected = score(model, pa.Table.from_pylist([context | c for c in candidates]))
    assert ranked_scores(scorer, context, candidates) == pytest.approx(expected, abs=1e-5)
    assert feeds[0]["title"].shape == (1, 3)


def test_a_context_is_fed_once_and_its_long_list_splits_no_run(scorer, feeds):
    context = ROW | {"interests": "|".join(["pets"] * 1000)}
    ranked_scores(scorer, context, [{"site": "news"}] * 100)
    [feed] = feeds
    assert {name: len(tensor) for name, tensor in feed.items()} == dict.fromkeys(ROW, 1) | {
        "site": 100
    }


def test_many_long_lists_run_a_few_at_a_time(scorer, feeds):
    ranked_scores(scorer, ROW, [{"interests": "|".join(["pets"] * 1000)}] * 100)
    assert max(map(padded_items, feeds)) <= CHUNK_ITEMS < sum(map(padded_items, feeds))
