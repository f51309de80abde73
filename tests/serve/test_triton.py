"""The Triton configuration in the docs fits Triton's schema, the file and our own server."""

import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton
from google.protobuf import text_format
from tritonclient.utils import triton_to_np_dtype

from deepcross._data.synthetic import ad_log

# The module is run alone, since the rest of `tritonclient.grpc` clashes with KServe's client.
SCHEMA_FILE = Path(triton.__file__).parents[1] / "grpc/model_config_pb2.py"
schema = SimpleNamespace(**runpy.run_path(str(SCHEMA_FILE)))

PAGE = Path(__file__).parents[2] / "docs/deployment.md"
NEW = ad_log(5, seed=1)


@pytest.fixture
def config(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported, "model.onnx")
    exec(re.search(r"## Triton.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], {})
    return text_format.Parse(Path("repository/ads/config.pbtxt").read_text(), schema.ModelConfig())


def datatype(tensor):
    """The protocol's name for the type of a tensor of the configuration."""
    return schema.DataType.Name(tensor.data_type).removeprefix("TYPE_").replace("STRING", "BYTES")


def as_sent(tensor):
    """A column as Triton's client must send it: the batch, and then `dims`."""
    column = NEW[tensor.name]
    column = column.cast("string").fill_null("") if datatype(tensor) == "BYTES" else column
    return column.to_numpy().astype(triton_to_np_dtype(datatype(tensor))).reshape(-1, *tensor.dims)


def shape_in_graph(tensor):
    """The shape that Triton exchanges with ONNX Runtime."""
    return len(NEW), *(tensor.reshape.shape if tensor.HasField("reshape") else tensor.dims)


def test_the_file_runs_on_the_configured_tensors(config, model, score):
    # Triton refuses empty dims, and an empty reshape in a model that does not batch.
    assert config.max_batch_size > 0
    assert all(tensor.dims for tensor in [*config.input, *config.output])
    session = onnxruntime.InferenceSession("repository/ads/1/model.onnx")
    feed = {tensor.name: as_sent(tensor).reshape(shape_in_graph(tensor)) for tensor in config.input}
    results = session.run([tensor.name for tensor in config.output], feed)
    assert [(result.shape, result.dtype) for result in results] == [
        (shape_in_graph(tensor), np.dtype(triton_to_np_dtype(datatype(tensor))))
        for tensor in config.output
    ]
    assert results[0] == pytest.approx(score(model, NEW), abs=1e-5)


def test_our_server_takes_what_a_client_sends_to_triton(config, server, model, score):
    expected = pytest.approx(score(model, NEW), abs=1e-5)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        for binary in (True, False):
            inputs = [
                triton.InferInput(tensor.name, [len(NEW), 1], datatype(tensor)).set_data_from_numpy(
                    as_sent(tensor), binary
                )
                for tensor in config.input
            ]
            assert client.infer("ads", inputs).as_numpy("probability") == expected
