"""A value scores the same however it is written: in a stored model, in ONNX and in the server."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import open_log
from deepcross._export.file import export
from deepcross._features.kinds.categorical import CategoricalFeature
from deepcross._features.kinds.numeric import NumericFeature
from deepcross._features.vocabulary import Vocabulary
from deepcross._model.serialization import deserialize, serialize
from deepcross._runtime import Scorer
from deepcross._serve.body import RequestError
from deepcross._serve.columns import to_input

TRAINED = {
    "words": ["True", "False", "False"],
    "mixed": ["true", "0", "1"],
    "digits": ["1", "0", "1"],
    "site": ["", "0", "é"],
    "tags": ["a,b", "b", "b,c|d,a"],
    "at": ["2024-03-15 14:30:00", "2024-03-16 09:00:00", "2024-03-17 00:10:00"],
    "wait": pa.array([1, 90, 7], pa.duration("s")),
}
RESPELLED = {
    "words": ["1", "0", "0.0"],
    "mixed": ["1", "False", "TRUE"],
    "digits": ["True", "false", "TRUE"],
    "site": [r"\N", "0E-9", "é"],
    "tags": [r"b, a,\N", "b,", "a,b,c|d"],
    "at": ["20240315T143000.5Z", "20240316T09+01:00", "20240317T0010-0500"],
    "wait": TRAINED["wait"].cast(pa.duration("ns")),
}


@pytest.fixture(scope="module")
def shipped(train, tmp_path_factory):
    """A model that has been stored, and its ONNX file. Every column bears on its label."""
    rng = np.random.default_rng(0)
    picks = {name: rng.integers(0, 3, 600) for name in TRAINED}
    columns = {name: pa.array(TRAINED[name]).take(rows) for name, rows in picks.items()}
    labels = sum(rows == 0 for rows in picks.values()) > 2
    model = train({"y": labels} | columns, categorical=["digits"], list_separator=",")
    model = deserialize(serialize(model))
    path = tmp_path_factory.mktemp("spellings") / "model.onnx"
    export(model, path)
    return model, Scorer(path)


@pytest.mark.parametrize("column", TRAINED)
def test_another_spelling_gives_the_same_scores(shipped, score, column):
    model, scorer = shipped
    wanted = pytest.approx(score(model, TRAINED), abs=1e-5)
    assert score(model, TRAINED | {column: RESPELLED[column]}) == wanted
    assert score(model, TRAINED | {column: pa.array(TRAINED[column]).take([1, 2, 0])}) != wanted

    texts = TRAINED | {column: RESPELLED[column]}
    feed = {name: np.array(texts[name], object) for name in TRAINED if name != "wait"}
    assert scorer.score(feed | {"wait": np.array([1.0, 90, 7])})[0] == wanted


def test_the_server_joins_a_list_by_its_columns_separator(shipped, score):
    model, scorer = shipped
    sent = RESPELLED | {"tags": [["a", "b"], "b", ["b", "c|d", "a"]], "wait": [1, 90, 7]}
    feed = {entry.name: to_input(entry, sent[entry.column]) for entry in scorer.inputs}
    assert scorer.score(feed)[0] == pytest.approx(score(model, TRAINED), abs=1e-5)
    inputs = {entry.column: entry for entry in scorer.inputs}
    with pytest.raises(RequestError, match="1,001 items"):
        to_input(inputs["tags"], ["a," * 1001])
    with pytest.raises(RequestError, match='row 999: "soon" is not a number'):
        to_input(inputs["wait"], [1] * 999 + ["soon"])


def read_by(feature, cells):
    [batch] = open_log(pa.table({feature.column: cells})).batches([feature.column])
    return feature.read(batch)[feature.column].to_pylist()


@pytest.mark.parametrize(
    ("learnt", "cells", "values"),
    [
        (["a", r"\N", "0E-9"], [r"\N", "0E-9"], [r"\N", "0E-9"]),
        (["6164", r"\xff"], [b"ad", b"\xff", b"new"], ["6164", r"\xff", "new"]),
        (["1500"], pa.array([1500], pa.duration("ms")), ["1500"]),
        (["true", "false"], [1, 0], ["true", "false"]),
        (["0", "1", "2"], [True], ["true"]),
    ],
)
def test_a_category_of_version_1_keeps_what_it_learnt(shipped, learnt, cells, values):
    vocabulary = Vocabulary(pa.array(learnt), np.ones(2 + len(learnt)))
    field = replace(shipped[0].encoder.fields["site"], vocabulary=vocabulary)
    assert read_by(CategoricalFeature.from_state("site", (field,), {}), cells) == values


def test_a_number_of_version_1_reads_ticks_and_warns(caplog):
    feature = NumericFeature.from_state("wait", (), {"edges": [0, 1], "logarithmic": False})
    assert read_by(feature, pa.array([1500], pa.duration("ms"))) == [1500]
    assert 'here "ms"' in caplog.text
