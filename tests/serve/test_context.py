"""A context that is worked out once gives the scores of rows that each spell it out."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data.synthetic import ad_log
from deepcross._export.encoder import MIN_RANKED_ROWS
from deepcross._export.file import export
from deepcross._runtime import Scorer
from deepcross._serve import json_routes
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.rows import Rows
from deepcross._serve.served import ServedModel

COUNT = MIN_RANKED_ROWS + 6
SETTINGS = {"recipe": "both", "embedding_size": "paper", "text": ["title"], "epochs": 1}


def log_of(rows, seed):
    """It has a column of each kind."""
    rng, log = np.random.default_rng(seed), ad_log(rows, seed)
    moments = np.datetime64("2024-03-04T00:00") + rng.integers(0, 20_000, rows)
    log = log.append_column("shown", [moments.astype(str)])
    log = log.append_column("title", [rng.choice(["New shoes", "old HATS!", "", "new"], rows)])
    return log.append_column("picture", [rng.normal(size=(rows, 3)).tolist()])


CONTEXT, *OTHERS = log_of(1 + COUNT, seed=1).drop_columns("click").to_pylist()


@pytest.fixture(scope="module")
def model(train):
    return train(log_of(1000, seed=0), **SETTINGS)


@pytest.fixture(scope="module")
def served(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("context") / "model.onnx"
    export(model, path)
    return ServedModel(Scorer(path), ServerMetrics(Path("unused")))


def test_the_model_has_each_kind_of_column(served):
    roles = {entry.role for entry in served.inputs}
    assert roles == {"categorical", "numeric", "multi", "text", "time", "vector"}


@pytest.mark.parametrize(
    "own",
    [[], *([column] for column in CONTEXT), list(CONTEXT)[::2], list(CONTEXT)[1:]],
    ids=" ".join,
)
@pytest.mark.parametrize("count", [1, 3, COUNT])
def test_any_columns_may_be_the_candidates(served, model, score, own, count):
    candidates = [{column: row[column] for column in own} for row in OTHERS[:count]]
    whole = [CONTEXT | candidate for candidate in candidates]
    found = Rows(candidates, CONTEXT).score(served)
    expected = score(model, pa.Table.from_pylist(whole))
    assert found.outputs["probability"] == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(found.states, Rows(whole, {}).score(served).states)


def test_candidates_may_override_lack_or_empty_a_column(served, model, score):
    own = ["ad_id", "price", "interests", "picture"]
    candidates = [{column: row[column] for column in own[n % 5 :]} for n, row in enumerate(OTHERS)]
    candidates[5] = dict.fromkeys(own)
    candidates[6] = {"site": " news "}
    reply = json_routes.rank({"context": CONTEXT, "candidates": candidates}, served)
    found = [entry["probability"] for entry in sorted(reply["ranking"], key=lambda e: e["index"])]
    expected = score(model, pa.Table.from_pylist([CONTEXT | c for c in candidates]))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("column", ["site", "price", "interests"])
def test_the_file_refuses_a_length_that_is_neither_one_nor_n(served, column):
    session = served.scorer.session
    feed = {entry.name: entry.missing(5) for entry in served.inputs}
    assert len(session.run(None, feed | {column: feed[column][:1]})[0]) == 5
    with pytest.raises(Exception, match=r"GatherElements|Expand"):
        session.run(None, feed | {column: feed[column][:3]})
