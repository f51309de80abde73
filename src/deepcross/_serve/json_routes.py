"""The routes /predict and /rank."""

from typing import Any

import numpy as np

from deepcross._serve import spelling
from deepcross._serve.body import Json, RequestError, check_rows, object_list, whole_number
from deepcross._serve.candidates import Candidates
from deepcross._serve.order import Order
from deepcross._serve.rows import Rows
from deepcross._serve.served import ServedModel

_RANK_KEYS = ("context", "candidates", "top", "order", "id", "skip_invalid")


def predict(request: Json, model: ServedModel) -> Json:
    """Answer /predict with each output's score for each row."""
    sent = object_list(request.get("rows"), "rows")
    check_rows(len(sent))
    rows = Rows(sent, context={})
    warnings = spelling.unknown_keys(request, ["rows"]) + rows.check_columns(model)
    scores = rows.score(model)
    reply: Json = {predict_key(name): values.tolist() for name, values in scores.outputs.items()}
    return with_warnings(reply | {"model_version": model.version}, warnings + scores.warnings)


def predict_key(output: str) -> str:
    """The key of an output's list in the reply of /predict. A lone output's is in the plural."""
    return {"probability": "probabilities", "prediction": "predictions"}.get(output, output)


def rank(request: Json, model: ServedModel, data: bytes = b"") -> Json:
    """Answer /rank with the candidates, best first, each scored with the shared context.

    `data` is the request before it was parsed, from which any ids are copied.
    """
    context = request.get("context", {})
    if not isinstance(context, dict):
        raise RequestError('"context" must be an object.')
    top = None if request.get("top") is None else whole_number(request["top"], '"top"')
    order = None
    if request.get("order") is not None:
        order = Order.parse(request["order"], model.output_names)
    candidates = Candidates(request, context)
    warnings = spelling.unknown_keys(request, _RANK_KEYS)
    warnings += candidates.check_keys(model, order.fields if order else [])
    if request.get("id") is not None:
        candidates.read_ids(request["id"], data)
    fields = {name: candidates.numbers(name) for name in order.fields} if order else {}

    indices, scores = candidates.score(model)
    columns = scores.outputs
    if order:
        values = columns | {name: numbers[indices] for name, numbers in fields.items()}
        score, faults = order.scores(values)
        for row, cause in faults.items():
            candidates.reject(int(indices[row]), '"order"', cause)
        columns = {"score": score} | columns
    # The first column is the score, or else the first output.
    best = np.argsort(-next(iter(columns.values())), kind="stable")
    best = best[candidates.is_valid[indices[best]]][:top]

    reply = {"ranking": _entries(indices[best], candidates.ids, columns, best)}
    if candidates.skips_invalid:
        reply["skipped"] = candidates.skipped()
    return with_warnings(reply | {"model_version": model.version}, warnings + scores.warnings)


def with_warnings(reply: Json, warnings: list[str]) -> Json:
    """Add the key "warnings" to a reply, if there are any."""
    return reply | {"warnings": warnings} if warnings else reply


def _entries(
    indices: np.ndarray, ids: dict[int, Any], columns: dict[str, np.ndarray], best: np.ndarray
) -> list[Json]:
    """The entries for the rows `best` of the columns, which are these candidates of the request."""
    entries: list[Json] = [{"index": index} for index in indices.tolist()]
    for entry in entries if ids else ():
        entry["id"] = ids[entry["index"]]
    for name, values in columns.items():
        for entry, value in zip(entries, values[best].tolist(), strict=True):
            entry[name] = value
    return entries
