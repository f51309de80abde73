"""Build the whole graph, write it, and check it before it takes its place."""

import copy
import dataclasses
import hashlib
import json
import re
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from deepcross._errors import DeepcrossError
from deepcross._export import network
from deepcross._export.check import check
from deepcross._export.graph import Graph
from deepcross._export.inputs import EncoderGraph
from deepcross._export.quantize import quantize
from deepcross._files import atomic_write
from deepcross._model.model import Model
from deepcross._runtime import METADATA_KEY, SEAL_BYTES, Input

PROBABILITY, STATES = "probability", "states"
MAX_BYTES = 2**31 - 2**24  # Protobuf's limit, less some room for names.
MIN_EXTERNAL_BYTES = 4096


def export(model: Model, path: Path, *, int8: bool = False) -> float:
    """Write the file, and give the most that its scores differed from the model's."""
    if path.exists() and not (path.is_file() and path.suffix == ".onnx"):
        raise DeepcrossError(
            f"{path} exists and is not an .onnx file, so it will not be replaced.\n"
            "Give --out a name such as model.onnx"
        )
    inputs = _inputs(model)
    graph, stored = _build(model, inputs, int8)
    proto = graph.without_constants()
    data_name = _add_constants(proto, graph.constants, path)
    described = {"inputs": [entry._asdict() for entry in inputs], "data": data_name}
    onnx.helper.set_model_props(proto, {METADATA_KEY: json.dumps(described)})
    with atomic_write(path) as draft:
        _write_sealed(proto, draft)
        difference = check(stored, draft)
    for other in path.parent.iterdir():
        is_ours = re.fullmatch(rf"{re.escape(path.name)}\.[0-9a-f]{{16}}\.data", other.name)
        if is_ours and other.name != data_name:
            other.unlink()
    return difference


def _write_sealed(proto: onnx.ModelProto, path: Path) -> None:
    """Protobuf merges messages that follow one another, so the checksum can be the last bytes."""
    seal = onnx.ModelProto()
    seal.metadata_props.add(key="sha256", value="0" * SEAL_BYTES)
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for part in (proto.SerializeToString(), seal.SerializeToString()[:-SEAL_BYTES]):
            digest.update(part)
            file.write(part)
        file.write(digest.hexdigest().encode())


def _inputs(model: Model) -> list[Input]:
    roles, forms = model.encoder.roles, {column.name: column.form for column in model.columns}
    inputs = []
    for column in model.features:
        name = column
        while name in (PROBABILITY, STATES) or (name != column and name in roles):
            name = f"input_{name}"
        inputs.append(Input(column, roles[column], name, forms[column]))
    return inputs


def _build(model: Model, inputs: list[Input], int8: bool) -> tuple[Graph, Model]:
    """The graph, and the model that it stores, whose tables int8 has rounded."""
    graph = Graph([PROBABILITY, STATES, *(entry.name for entry in inputs)])
    raw = {i.column: graph.input(i.name, np.float64 if i.is_number else object) for i in inputs}
    encoder, members, logits = EncoderGraph(graph, model.encoder, raw), [], []
    for member in model.members:
        table, steps = member.table.numpy(), None
        if int8:
            table, steps, rounded = quantize(table, model.encoder)
            member = copy.deepcopy(member)
            member.table = torch.from_numpy(rounded)
        members.append(member)
        logits.append(network.logits(member.network, encoder.network_input(table, steps)))
    mean = graph.join(logits).cast(np.float64).op("ReduceMean", [1], keepdims=0)
    odds_against = (mean * -model.calibration.slope - model.calibration.intercept).op("Exp")
    graph.output(PROBABILITY, graph.op("Div", 1.0, odds_against + 1.0), np.float64)
    graph.output(STATES, encoder.states([entry.column for entry in inputs]), np.int32, len(inputs))
    return graph, dataclasses.replace(model, members=members)


def _add_constants(proto: onnx.ModelProto, constants: dict[str, np.ndarray], path: Path) -> str:
    """Put the constants in the graph. If they do not fit, give the name of the file they went to.

    That file is named after its content, so an older graph never reads a newer one's data.
    """
    large = {
        name: np.ascontiguousarray(array)
        for name, array in constants.items()
        if array.nbytes >= MIN_EXTERNAL_BYTES and array.dtype != object
    }
    if sum(node.ByteSize() for node in proto.graph.node) > MAX_BYTES:
        raise DeepcrossError(
            "the vocabularies and statistics pass the 2 GB that an ONNX graph can hold.\n"
            "Train with a lower max_values."
        )
    if proto.ByteSize() + sum(array.nbytes for array in constants.values()) <= MAX_BYTES:
        large = {}
    inside = (
        numpy_helper.from_array(a, name) for name, a in constants.items() if name not in large
    )
    proto.graph.initializer.extend(inside)
    if not large:
        return ""
    digest = hashlib.sha256()
    for array in large.values():
        digest.update(array.data)
        digest.update(_padding(array))
    data_name = f"{path.name}.{digest.hexdigest()[:16]}.data"
    with atomic_write(path.with_name(data_name)) as draft, draft.open("wb") as file:
        for name, array in large.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = proto.graph.initializer.add(name=name, dims=array.shape, data_type=kind)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": data_name, "offset": file.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(array.data)
            file.write(_padding(array))
    return data_name


def _padding(array: np.ndarray) -> bytes:
    """What aligns the next array, so that it can be mapped into memory."""
    return bytes(-array.nbytes % 64)
