"""Build the whole graph, write it, and check it before it takes its place."""

import base64
import dataclasses
import hashlib
import re
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pyarrow.compute as pc
from onnx import numpy_helper

from deepcross._errors import DeepcrossError
from deepcross._export import outputs
from deepcross._export.check import check
from deepcross._export.encoder import EncoderGraph, RawInputs
from deepcross._export.graph import Graph
from deepcross._export.members import RecipeGraph
from deepcross._features.history import stored
from deepcross._files import atomic_write, scratch_folder, sole_writer
from deepcross._model.member import by_recipe
from deepcross._model.model import Model
from deepcross._renaming import input_name
from deepcross._runtime.chunks import item_separator
from deepcross._runtime.metadata import (
    COUNTERS_KEY,
    HISTORY_TABLES_KEY,
    METADATA_KEY,
    METADATA_VERSION,
    SEAL_BYTES,
    STATES,
    InputEntry,
    Metadata,
)
from deepcross._settings import Role
from deepcross._stores import Location, PathOrUri, Uri, locate
from deepcross._tables import stored as stored_tables
from deepcross._tables.table import tables_with

MAX_BYTES = 2**31 - 2**24  # Protobuf's limit, less some room for names.
MIN_EXTERNAL_BYTES = 4096  # A smaller constant always stays in the graph.


def export(model: Model, path: PathOrUri, *, int8: bool = False) -> float:
    """Write the file, and return the largest difference between its scores and the model's."""
    path = locate(path)
    if path.exists() and not (path.is_file() and path.suffix == ".onnx"):
        raise DeepcrossError(
            f"{path} exists and is not an .onnx file, so it will not be replaced.\n"
            "Give --out a name such as model.onnx"
        )
    with sole_writer(path):  # Two exports would remove each other's data files.
        if isinstance(path, Uri):
            return _upload(model, path, int8=int8)
        return _write(model, path, int8=int8)


def _upload(model: Model, uri: Uri, *, int8: bool) -> float:
    """The graph goes last, so the store has the old model or the new one, whole."""
    with scratch_folder("") as scratch:
        difference = _write(model, scratch / uri.name, int8=int8)
        data_files = [file.name for file in scratch.glob("*.data") if file.name != uri.name]
        for name in (*data_files, uri.name):
            (uri.parent / name).upload(scratch / name)
    _remove_data_files(uri, keep=data_files)
    return difference


def _write(model: Model, path: Path, *, int8: bool) -> float:
    inputs = _inputs(model)
    history_name = input_name("history", taken=[entry.name for entry in inputs])
    graph, exported = _build(model, inputs, history_name, int8)
    proto, history = graph.without_constants(), None
    if model.encoder.history:
        counters = stored.to_bytes(model.encoder.history.for_scoring())
        proto.metadata_props.add(key=COUNTERS_KEY, value=base64.b64encode(counters))
        if tables := tables_with(model.tables, model.encoder.history.spec.columns):
            value = base64.b64encode(stored_tables.to_bytes(tables))
            proto.metadata_props.add(key=HISTORY_TABLES_KEY, value=value)
        history = outputs.history_entry(model, history_name)
    data_name = _add_constants(proto, graph.constants, path)
    metadata = Metadata(
        version=METADATA_VERSION,
        inputs=inputs,
        outputs=outputs.entries(model.targets),
        data=data_name,
        history=history,
        broadcasts=True,
        longest_stored=_longest_stored(model, inputs),
    )
    proto.metadata_props.add(key=METADATA_KEY, value=msgspec.json.encode(metadata))
    with atomic_write(path) as draft:
        _write_sealed(proto, draft)
        difference = check(exported, draft)
    _remove_data_files(path, keep=[data_name])
    return difference


def _remove_data_files(path: Location, keep: list[str]) -> None:
    for other in path.parent.iterdir():
        is_ours = re.fullmatch(rf"{re.escape(path.name)}\.[0-9a-f]{{16}}\.data", other.name)
        if is_ours and other.name not in keep:
            other.unlink()


def _write_sealed(proto: onnx.ModelProto, path: Path) -> None:
    """Write the file so that it ends with its own checksum.

    Protobuf merges messages that follow one another, so the checksum can be a second message.
    """
    seal = onnx.ModelProto()
    seal.metadata_props.add(key="sha256", value="0" * SEAL_BYTES)
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for part in (proto.SerializeToString(), seal.SerializeToString()[:-SEAL_BYTES]):
            digest.update(part)
            file.write(part)
        file.write(digest.hexdigest().encode())


def _inputs(model: Model) -> list[InputEntry]:
    """Each input has its column's name, with a prefix if an output has taken that."""
    taken = *model.targets.output_names, STATES
    columns = {column.name: column for column in model.columns}
    roles = {feature.column: feature.role for feature in model.encoder.features}
    specs = [table.spec for table in tables_with(model.tables, roles)]
    keys = [key for spec in specs for key in spec.keys]
    forms = {column: columns[column].form for column in roles} | dict.fromkeys(keys, "")
    forms |= {spec.time: spec.time_form for spec in specs if spec.time}
    inputs = []
    for column, form in forms.items():
        name = input_name(column, taken=taken, others=forms)
        role = roles.get(column, Role.categorical if column in keys else Role.time)
        inputs.append(InputEntry(column, role, name, form, columns[column].table, column in keys))
    return inputs


def _longest_stored(model: Model, inputs: list[InputEntry]) -> int:
    cells = {name: cells for table in model.tables for name, cells in table.cells.items()}
    counts = [
        pc.max(pc.count_substring(cells[entry.column], separator)).as_py() or 0
        for entry in inputs
        if entry.table and (separator := item_separator(entry))
    ]
    return 1 + max(counts, default=0)


def _build(
    model: Model, inputs: list[InputEntry], history_name: str, int8: bool
) -> tuple[Graph, Model]:
    """The graph, and the model that it holds. With `int8`, that model's tables are rounded."""
    input_names = [history_name, *(entry.name for entry in inputs)]
    graph = Graph(reserved=[*model.targets.output_names, STATES, *input_names])
    names = {entry.column: entry.name for entry in inputs}
    raw = RawInputs(
        graph, model.encoder, tables_with(model.tables, model.encoder.columns), names, history_name
    )
    recipes = [
        RecipeGraph(EncoderGraph(raw, model.encoder.for_recipe(recipe)), members, int8=int8)
        for recipe, members in by_recipe(model.members).items()
    ]
    logits = graph.join([recipe.weighted_logits() for recipe in recipes])
    outputs.add(graph, model.targets, logits, len(model.members))
    states = recipes[0].encoder.states()  # They are the same for both recipes.
    graph.output(STATES, states, np.int32, row_shape=[len(inputs)])
    members = [member for recipe in recipes for member in recipe.members]
    return graph, dataclasses.replace(model, members=members)


def _add_constants(proto: onnx.ModelProto, constants: dict[str, np.ndarray], path: Path) -> str:
    """Put the constants in the graph. If they do not fit, return the name of their own file.

    That file is named after its content, so an older graph never reads a newer one's data.
    """
    large = {
        name: np.ascontiguousarray(array)
        for name, array in constants.items()
        if array.nbytes >= MIN_EXTERNAL_BYTES and array.dtype != object
    }
    texts = sum(
        len(t.encode()) + 4 for a in constants.values() if a.dtype == object for t in a.flat
    )
    fixed = texts + sum(part.ByteSize() for part in (*proto.graph.node, *proto.metadata_props))
    if fixed > MAX_BYTES:
        raise DeepcrossError(
            "the vocabularies and statistics, with any counters and side tables, pass the 2 GB "
            "that an ONNX graph can hold.\nTrain with a lower max_values or history_size, or with "
            "smaller tables."
        )
    if fixed + sum(array.nbytes for array in constants.values()) <= MAX_BYTES:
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
    """The bytes that align the next array, so that it can be mapped into memory."""
    return bytes(-array.nbytes % 64)
