"""The Open Inference Protocol, with its extension for binary tensors."""

import io
import json
import math
from typing import Any

import numpy as np

from deepcross._runtime import STATES, Input
from deepcross._serve import spelling
from deepcross._serve.body import (
    Json,
    RequestError,
    absent,
    check_rows,
    object_list,
    parse_object,
    whole_number,
)
from deepcross._serve.columns import to_input
from deepcross._serve.json_routes import with_warnings
from deepcross._serve.served import ServedModel

HEADER_LENGTH = "Inference-Header-Content-Length"
# The NumPy type of each of the protocol's numeric datatypes, which are little-endian.
_NUMPY_TYPES = {
    "BOOL": "?",
    "FP16": "<f2",
    "FP32": "<f4",
    "FP64": "<f8",
    "INT8": "<i1",
    "INT16": "<i2",
    "INT32": "<i4",
    "INT64": "<i8",
    "UINT8": "<u1",
    "UINT16": "<u2",
    "UINT32": "<u4",
    "UINT64": "<u8",
}
# The protocol's keys, and those that its gRPC form adds, which KServe's client sends here too.
_REQUEST_KEYS = ("id", "parameters", "inputs", "outputs", "model_name", "model_version")
_INPUT_TYPES: dict[type, str] = {object: "BYTES", np.float64: "FP64", np.float32: "FP32"}


def metadata(model: ServedModel, name: str) -> Json:
    """Describe the model's inputs and outputs."""
    scorer = model.scorer
    shapes = {output: [-1] for output in model.output_names} | {STATES: [-1, len(scorer.inputs)]}
    return {
        "name": name,
        "versions": [scorer.version],
        "platform": "onnx_onnxv1",
        "inputs": [
            {
                "name": entry.name,
                "datatype": _INPUT_TYPES[entry.dtype],
                "shape": [-1, *entry.row_shape],
            }
            for entry in model.inputs
            if not entry.table  # The protocol cannot say that an input is optional.
        ],
        "outputs": [
            {"name": output, "datatype": _output_type(output), "shape": shape}
            for output, shape in shapes.items()
        ],
    }


def infer(
    body: bytes, header_length: str | None, model: ServedModel, name: str
) -> tuple[bytes, bytes]:
    """Answer an inference request. Return the reply's JSON, and the binary tensors that follow it.

    `header_length` is the size of the JSON at the start of `body`, or None if all of it is JSON.
    """
    json_size = len(body) if header_length is None else whole_number(header_length, HEADER_LENGTH)
    request = parse_object(body[:json_size])
    wanted = _requested_outputs(request, [*model.output_names, STATES])
    values = _input_values(request, io.BytesIO(body[json_size:]), model.inputs)
    sent = {entry.column for entry in model.inputs if entry.name in values}
    scores = model.score(lambda entry: to_input(entry, values[entry.name]), sent)
    results = scores.outputs | {STATES: scores.states}

    outputs: list[Json] = []
    binary = b""
    for output, is_binary in wanted.items():
        result, datatype = results[output], _output_type(output)
        outputs.append({"name": output, "datatype": datatype, "shape": result.shape})
        if is_binary:
            outputs[-1]["parameters"] = {"binary_data_size": result.nbytes}
            binary += result.astype(_NUMPY_TYPES[datatype]).tobytes()
        else:
            outputs[-1]["data"] = result.ravel().tolist()
    reply = {"model_name": name, "model_version": model.version, "outputs": outputs}
    if isinstance(request.get("id"), str):
        reply["id"] = request["id"]
    warnings = spelling.unknown_keys(request, _REQUEST_KEYS) + scores.warnings
    return json.dumps(with_warnings(reply, warnings)).encode(), binary


def _output_type(name: str) -> str:
    return "INT32" if name == STATES else "FP64"


def _requested_outputs(request: Json, names: list[str]) -> dict[str, bool]:
    """Map the name of each requested output to whether the client wants it in binary."""
    is_binary = _parameters(request).get("binary_data_output", False)
    all_outputs = [{"name": name} for name in names]
    asked = object_list(request.get("outputs") or all_outputs, "outputs")
    if any(output.get("name") not in names for output in asked):
        raise RequestError(f"the outputs are {', '.join(names[:-1])} and {names[-1]}.")
    return {
        output["name"]: bool(_parameters(output).get("binary_data", is_binary)) for output in asked
    }


def _input_values(request: Json, binary: io.BytesIO, inputs: list[Input]) -> dict[str, list[Any]]:
    """Read each input's values from the request's tensors. `binary` holds their data, in order."""
    entries = {entry.name: entry for entry in inputs}
    feed = {}
    for tensor in object_list(request.get("inputs"), "inputs"):
        name = str(tensor.get("name"))
        size = _parameters(tensor).get("binary_data_size")
        data = None if size is None else binary.read(whole_number(size, "binary_data_size"))
        if name in feed:
            raise RequestError(f'input "{name}" is given twice.')
        if name in entries:  # As in a file, a column that the model does not read is ignored.
            feed[name] = _values(tensor, entries[name], data)
    if lacking := [e.name for e in inputs if not e.table and e.name not in feed]:
        raise RequestError(f'{absent("input", lacking)} Send "" or NaN for a missing value.')
    first = next(iter(feed))
    for name in feed:
        if len(feed[name]) != len(feed[first]):
            raise RequestError(f'inputs "{name}" and "{first}" differ in their number of rows.')
    return feed


def _values(tensor: Json, entry: Input, binary: bytes | None) -> list[Any]:
    """Read a tensor's value for each row, from `binary` if there is any, or else from its JSON."""
    name = entry.name
    rows = _checked_rows(tensor.get("shape"), entry)
    width = math.prod(entry.row_shape)
    datatype = str(tensor.get("datatype"))
    if datatype != "BYTES" and datatype not in _NUMPY_TYPES:
        raise RequestError(f'input "{name}" has the unknown datatype {datatype:.20}.')
    values: Any
    if binary is None:
        values = tensor.get("data")
        if len(tensor["shape"]) > 1 and isinstance(values, list):  # It may be flat or nested.
            values = [item for x in values for item in (x if _has_length(x, width) else [x])]
    elif datatype == "BYTES":
        values = _decode_texts(binary, rows * width, name)
    else:
        fits = len(binary) == rows * width * np.dtype(_NUMPY_TYPES[datatype]).itemsize
        values = np.frombuffer(binary, _NUMPY_TYPES[datatype]) if fits else None
    if not _has_length(values, rows * width):
        raise RequestError(
            f'input "{name}": its data does not hold the {rows * width} values of its shape.'
        )
    # A vector's own conversion already rounds to FP32.
    is_narrow = datatype == "FP16" or (datatype == "FP32" and entry.dtype is not np.float32)
    if binary is None and is_narrow:
        values = _rounded(values, np.dtype(_NUMPY_TYPES[datatype]).type)
    if entry.row_shape:
        return [values[start : start + width] for start in range(0, len(values), width)]
    return list(values)


def _rounded(values: list[Any], float_type: type) -> list[Any]:
    """Round JSON's numbers to their tensor's type, so that they equal the binary form's.

    A client writes the float32 nearest to 0.1 as 0.10000000149011612, which as a double is not 0.1.
    """

    def round_one(value: object) -> object:
        try:
            return float_type(value) if isinstance(value, str) else value
        except ValueError:  # The column's own rules read it, or refuse it.
            return value

    with np.errstate(over="ignore"):
        return list(map(round_one, values))


def _checked_rows(shape: object, entry: Input) -> int:
    """The number of rows of a tensor, whose shape must be that of the graph's input."""
    row_shapes = [entry.row_shape] if entry.row_shape else [(), (1,)]
    # `parse_object` leaves numbers as strings.
    allowed = [list(map(str, row_shape)) for row_shape in row_shapes]
    if not isinstance(shape, list) or not shape or shape[1:] not in allowed:
        shapes = " or ".join(f"[{', '.join(['n', *sizes])}]" for sizes in allowed)
        raise RequestError(f'input "{entry.name}" must have the shape {shapes}.')
    rows = whole_number(shape[0], f'the shape of input "{entry.name}"')
    check_rows(rows)
    return rows


def _has_length(value: object, length: int) -> bool:
    return isinstance(value, list | np.ndarray) and len(value) == length


def _decode_texts(data: bytes, rows: int, name: str) -> list[str] | None:
    """Decode a BYTES tensor, where each text follows its 4-byte length. None if the size is off."""
    texts = []
    end = 0
    for row in range(rows):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        try:
            texts.append(data[start:end].decode())
        except UnicodeDecodeError:
            raise RequestError(f'input "{name}", row {row}: this is not UTF-8 text.') from None
    return texts if end == len(data) else None


def _parameters(holder: Json) -> Json:
    """Return the optional "parameters" of a request or a tensor."""
    parameters = holder.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise RequestError('"parameters" must be an object.')
    return parameters
