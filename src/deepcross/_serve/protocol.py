"""The Open Inference Protocol, with its extension for binary tensors."""

import io
import json
from typing import Any

import numpy as np

from deepcross._runtime import Scorer
from deepcross._serve.body import RequestError, check_rows, objects, parse_object, whole_number
from deepcross._serve.columns import to_input
from deepcross._serve.json_routes import Json, Score

HEADER_LENGTH = "Inference-Header-Content-Length"
_NUMBERS = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}
_OUTPUT_TYPES = ("FP64", "INT32")


def metadata(scorer: Scorer, name: str) -> Json:
    shapes = [-1], [-1, len(scorer.inputs)]
    return {
        "name": name,
        "versions": [scorer.version],
        "platform": "onnx_onnxv1",
        "inputs": [
            {"name": entry.name, "datatype": "FP64" if entry.is_number else "BYTES", "shape": [-1]}
            for entry in scorer.inputs
        ],
        "outputs": [
            {"name": output, "datatype": kind, "shape": shape}
            for output, kind, shape in zip(scorer.outputs, _OUTPUT_TYPES, shapes, strict=True)
        ],
    }


def infer(
    body: bytes, header_length: str | None, scorer: Scorer, score: Score, name: str
) -> tuple[bytes, bytes]:
    """The reply's JSON, and the binary tensors that follow it."""
    split = len(body) if header_length is None else whole_number(header_length, HEADER_LENGTH)
    request = parse_object(body[:split])
    wanted = _wanted_outputs(request, scorer)
    results = score(_feed(request, io.BytesIO(body[split:]), scorer))

    outputs, binary = list[dict[str, Any]](), b""
    for output, is_binary in wanted:
        number = scorer.outputs.index(output)
        result, kind = results[number], _OUTPUT_TYPES[number]
        outputs.append({"name": output, "datatype": kind, "shape": result.shape})
        if is_binary:
            outputs[-1]["parameters"] = {"binary_data_size": result.nbytes}
            binary += result.astype(_NUMBERS[kind]).tobytes()
        else:
            outputs[-1]["data"] = result.ravel().tolist()
    reply = {"model_name": name, "model_version": scorer.version, "outputs": outputs}
    if isinstance(request.get("id"), str):
        reply["id"] = request["id"]
    return json.dumps(reply).encode(), binary


def _wanted_outputs(request: Json, scorer: Scorer) -> list[tuple[str, bool]]:
    is_binary = _parameters(request).get("binary_data_output", False)
    asked = objects(request.get("outputs") or [{"name": n} for n in scorer.outputs], "outputs")
    if any(output.get("name") not in scorer.outputs for output in asked):
        raise RequestError(f"the outputs are {' and '.join(scorer.outputs)}.")
    return list(
        {o["name"]: bool(_parameters(o).get("binary_data", is_binary)) for o in asked}.items()
    )


def _feed(request: Json, binary: io.BytesIO, scorer: Scorer) -> dict[str, np.ndarray]:
    entries, feed = {entry.name: entry for entry in scorer.inputs}, {}
    for tensor in objects(request.get("inputs"), "inputs"):
        name = str(tensor.get("name"))
        size = _parameters(tensor).get("binary_data_size")
        data = None if size is None else binary.read(whole_number(size, "binary_data_size"))
        if name in feed:
            raise RequestError(f'input "{name}" is given twice.')
        if name in entries:  # As in a file, a column that the model does not read is ignored.
            feed[name] = to_input(entries[name], _values(tensor, name, data))
    for name in entries:
        if name not in feed:
            raise RequestError(f'input "{name}" is absent. Send "" or NaN for a missing value.')
        if len(feed[name]) != len(feed[first := next(iter(feed))]):
            raise RequestError(f'inputs "{name}" and "{first}" differ in their number of rows.')
    return feed


def _values(tensor: Json, name: str, binary: bytes | None) -> list[Any]:
    shape, kind = tensor.get("shape"), str(tensor.get("datatype"))
    if not isinstance(shape, list) or not shape or shape[1:] not in ([], ["1"]):
        raise RequestError(f'input "{name}" must have the shape [n] or [n, 1].')
    if kind != "BYTES" and kind not in _NUMBERS:
        raise RequestError(f'input "{name}" has the unknown datatype {kind:.20}.')
    check_rows(rows := whole_number(shape[0], f'the shape of input "{name}"'))
    if binary is None:
        values = tensor.get("data")
        if shape[1:] and isinstance(values, list):
            values = [x[0] if isinstance(x, list) and len(x) == 1 else x for x in values]
    elif kind == "BYTES":
        values = _texts(binary, rows, name)
    else:
        fits = len(binary) == rows * np.dtype(_NUMBERS[kind]).itemsize
        values = list(np.frombuffer(binary, _NUMBERS[kind])) if fits else None
    if not isinstance(values, list) or len(values) != rows:
        raise RequestError(
            f'input "{name}": its data does not hold the {rows} values of its shape.'
        )
    return values


def _texts(data: bytes, rows: int, name: str) -> list[str] | None:
    """Each text follows its length in four bytes."""
    texts, end = [], 0
    for row in range(rows):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        try:
            texts.append(data[start:end].decode())
        except UnicodeDecodeError:
            raise RequestError(f'input "{name}", row {row}: this is not UTF-8 text.') from None
    return texts if end == len(data) else None


def _parameters(holder: Json) -> Json:
    parameters = holder.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise RequestError('"parameters" must be an object.')
    return parameters
