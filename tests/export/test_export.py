"""ONNX Runtime alone against `predict`."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import roc_auc_score

from deepcross._data.synthetic import ad_log
from deepcross._errors import DeepcrossError
from deepcross._export import file, network
from deepcross._runtime import Scorer
from deepcross._runtime import scorer as scorer_module

LOG = ad_log(2000)
ODD = {
    "user_id": [" 100674.0 ", "nobody", "", "日本"],
    "interests": ["", "yoga| pets ||né", "|", "pets"],
    "price": [np.nan, -np.inf, 1e30, 20.0],
    "view_count": [-0.0, 2.0, 2.5, np.nan],
}
NEW = pa.table(ad_log(4, seed=1).drop_columns("click").to_pydict() | ODD)
NODE_EXAMPLE = Path(__file__).parents[2] / "examples" / "node"


def feed(session, table):
    def column(name, kind):
        if kind == "tensor(double)":
            return table[name].to_numpy().astype(float)
        return table[name].cast(pa.string()).fill_null("").to_numpy()

    return {entry.name: column(entry.name, entry.type) for entry in session.get_inputs()}


def run(path, table):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, feed(session, table))


@pytest.fixture(scope="module")
def model(train):
    return train(LOG, members=2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("structure", ["parallel", "stacked", "cross-only", "deep-only"])
@pytest.mark.parametrize("cross", ["v1", "v2", "low-rank", "mix", "gated"])
def test_every_network_agrees(train, score, path, cross, structure):
    model = train(LOG, cross=cross, structure=structure, epochs=1)
    file.export(model, path)
    assert run(path, NEW)[0] == pytest.approx(score(model, NEW), abs=1e-5)


@pytest.mark.parametrize(
    "changes",
    [{"cross_layers": 1}, {"cross_layers": 4}, {"structure": "stacked"}, {"hidden": ()}],
    ids=str,
)
def test_a_network_agrees_when_most_columns_have_one_row(train, score, path, changes):
    model, own = train(LOG, epochs=1, **changes), ad_log(100, seed=2).select(["ad_id", "price"])
    file.export(model, path)
    session = onnxruntime.InferenceSession(path)
    whole = pa.table(NEW.take([0] * 100).to_pydict() | own.to_pydict())
    tensors = {n: x if n in own.column_names else x[:1] for n, x in feed(session, whole).items()}
    assert session.run(None, tensors)[0] == pytest.approx(score(model, whole), abs=1e-6)


@pytest.mark.parametrize(
    "changes", [{"plain": True}, {"batch_norm": False, "statistics": 0}, {"max_values": 7}]
)
def test_every_encoder_agrees(train, score, path, changes):
    model, new = train(LOG, **changes), ad_log(300, seed=2)
    file.export(model, path)
    assert run(path, new)[0] == pytest.approx(score(model, new), abs=1e-5)


@pytest.mark.parametrize("column", [[0.5, 2.5], ["True", "false"], ["a|b", "b"]])
@pytest.mark.parametrize("numbers", ["log", "quantiles"])
def test_one_column_of_any_role_exports(train, score, path, column, numbers):
    model = train({"y": [1, 0] * 50, "x": column * 50}, numbers=numbers)
    file.export(model, path)
    new = pa.table({"x": column})
    assert run(path, new)[0] == pytest.approx(score(model, new), abs=1e-5)


def test_numbers_at_the_edges_of_ranges_agree(train, score, path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    model = train({"y": x > rng.normal(size=2000), "x": x, "few": np.where(x > 0.5, x, np.nan)})
    many, few = (field.vocabulary.bin_starts for field in model.encoder.fields.values())
    assert len(many) > len(few) > 1
    edges = [*many, *few, *np.nextafter([*many, *few], -np.inf), 0, -np.inf, np.inf, np.nan]
    new = pa.table({"x": edges, "few": edges})
    file.export(model, path)
    assert run(path, new)[0] == pytest.approx(score(model, new), abs=1e-5)


def test_the_file_is_standard_and_flags_odd_values(model, path):
    file.export(model, path)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    assert {node.domain for node in graph.node} == {"", "ai.onnx.ml"}
    assert [entry.name for entry in graph.input] == NEW.column_names
    assert graph.output[0].name == "probability"
    states = dict(zip(NEW.column_names, run(path, NEW)[1].T.tolist(), strict=True))
    assert [states[name] for name in ODD] == [
        [0, 2, 1, 2],
        [1, 2, 1, 0],
        [1, 0, 0, 0],
        [0, 0, 0, 1],
    ]


def test_a_file_of_a_later_release_is_refused_by_its_version(model, path, monkeypatch):
    file.export(model, path)
    monkeypatch.setattr(scorer_module, "METADATA_VERSION", scorer_module.METADATA_VERSION - 1)
    with pytest.raises(DeepcrossError, match=r"format version \d+, .* Upgrade deepcross"):
        scorer_module.Scorer(path)


def test_a_cross_layer_with_no_exporter_is_refused(train, path):
    model = train(LOG[:200], epochs=1)
    model.members[0].network.cross[0] = torch.nn.Identity()
    with pytest.raises(TypeError, match="no export is written for the cross layer Identity"):
        file.export(model, path)
    assert not path.exists()


def test_a_column_may_be_named_like_an_output(train, path):
    file.export(train({"y": [1, 0] * 50, "probability": ["a", "b"] * 50}), path)
    assert [entry.name for entry in onnx.load(path).graph.input] == ["input_probability"]


def test_int8_tables_are_a_quarter_of_the_size_and_rank_as_well(model, path):
    def export(int8):
        file.export(model, path, int8=int8)
        graph, new = onnx.load(path).graph, ad_log(5000, seed=1)
        rows = sum(slot.num_embeddings for slot in model.encoder.layout.singles)
        tables = [tensor for tensor in graph.initializer if tensor.dims == [rows, 8]]
        return sum(len(t.raw_data) for t in tables), roc_auc_score(new["click"], run(path, new)[0])

    (size, auc), (small_size, small_auc) = export(False), export(True)
    assert 4 * small_size == size > 0
    assert small_auc == pytest.approx(auc, abs=0.0005)


def test_tables_past_the_limit_go_to_external_data(model, score, path, monkeypatch):
    file.export(model, path)
    monkeypatch.setattr(file, "MAX_BYTES", path.stat().st_size - 50_000)
    file.export(model, path)
    assert len(list(path.parent.glob("model.onnx.*.data"))) == 1
    assert run(path, NEW)[0] == pytest.approx(score(model, NEW), abs=1e-5)
    monkeypatch.undo()
    file.export(model, path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("part", ["model.onnx", "model.onnx.*.data"])
def test_one_flipped_bit_in_the_weights_is_refused(model, path, part, monkeypatch):
    file.export(model, path)
    monkeypatch.setattr(file, "MAX_BYTES", path.stat().st_size - 50_000)
    file.export(model, path)
    assert Scorer(path).version == hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    [damaged] = path.parent.glob(part)
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 1
    damaged.write_bytes(content)
    with pytest.raises(DeepcrossError, match=r"checksum|has changed"):
        Scorer(path)


def test_a_graph_that_disagrees_is_not_written(model, path, monkeypatch):
    logits = network.logits
    monkeypatch.setattr(network, "logits", lambda *args: logits(*args) + np.float32(0.001))
    with pytest.raises(DeepcrossError, match="differ from predict's"):
        file.export(model, path)
    assert list(path.parent.iterdir()) == []


@pytest.mark.skipif(
    not (shutil.which("node") and (NODE_EXAMPLE / "node_modules").exists()),
    reason="needs Node.js, and npm install in examples/node",
)
def test_node_scores_the_file(train, score, path):
    titles = np.random.default_rng(0).normal(size=(len(LOG), 3)).tolist()
    tags = ["a;b", "b", "b;c", "c;a;b", "a"]
    model = train(LOG.append_column("title", [titles]).append_column("tags", [tags * 400]))
    file.export(model, path)
    rows = ad_log(5, seed=3).drop_columns("click").append_column("title", [[*titles[:4], None]])
    rows = rows.append_column("tags", [[cell.split(";") for cell in tags]])
    rows = rows.set_column(rows.column_names.index("price"), "price", pa.nulls(5, "f8"))
    sent = [r | {"price": "", "interests": r["interests"].split("|")} for r in rows.to_pylist()]
    command = ["node", NODE_EXAMPLE / "score.mjs", path, json.dumps(sent)]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(printed) == pytest.approx(score(model, rows), abs=1e-5)
