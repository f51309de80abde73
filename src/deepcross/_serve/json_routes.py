"""The routes /predict and /rank, and their OpenAPI description."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepcross._runtime import Input
from deepcross._serve import spelling
from deepcross._serve.body import (
    MAX_ROWS,
    RequestError,
    absent,
    check_rows,
    object_list,
    whole_number,
)
from deepcross._serve.columns import json_types, to_input
from deepcross._serve.context import shared_value
from deepcross._serve.served import Scores, ServedModel

Json = dict[str, Any]


def predict(request: Json, model: ServedModel) -> Json:
    """Answer /predict with each row's click probability."""
    rows = object_list(request.get("rows"), "rows")
    warnings = spelling.unknown_keys(request, ["rows"]) + _check_rows(model, rows, context={})
    probabilities, _, history_warnings = _score(model, rows, context={})
    reply = {"probabilities": probabilities.tolist(), "model_version": model.version}
    return with_warnings(reply, warnings + history_warnings)


def rank(request: Json, model: ServedModel) -> Json:
    """Answer /rank with the candidates, best first, each scored with the shared context."""
    context = request.get("context", {})
    if not isinstance(context, dict):
        raise RequestError('"context" must be an object.')
    top = None if request.get("top") is None else whole_number(request["top"], '"top"')
    candidates = object_list(request.get("candidates"), "candidates")
    keys = set().union(*candidates)
    if keys and keys.isdisjoint(entry.column for entry in model.inputs):
        raise RequestError(
            f'no key of the candidates, such as "{min(keys):.80}", is a column of the model, so '
            "all would score the same. /openapi.json lists the columns."
        )
    warnings = spelling.unknown_keys(request, ["context", "candidates", "top"])
    warnings += _check_rows(model, candidates, context)
    probabilities, _, history_warnings = _score(model, candidates, context)
    best = np.argsort(-probabilities, kind="stable")[:top]
    pairs = zip(best.tolist(), probabilities[best].tolist(), strict=True)
    ranking = [{"index": index, "probability": probability} for index, probability in pairs]
    reply = {"ranking": ranking, "model_version": model.version}
    return with_warnings(reply, warnings + history_warnings)


def with_warnings(reply: Json, warnings: list[str]) -> Json:
    """Add the key "warnings" to a reply, if there are any."""
    return reply | {"warnings": warnings} if warnings else reply


def _check_rows(model: ServedModel, rows: list[Json], context: Json) -> list[str]:
    """Refuse too many rows, or columns that are nowhere. Return warnings of misspelt columns."""
    check_rows(len(rows))
    if not rows:
        return []
    columns = tuple(entry.column for entry in model.inputs)
    warnings = spelling.near_misses(rows, columns)
    if context:
        # The context does not lack a column that every candidate has.
        in_every_row = dict.fromkeys(key for key in columns if all(key in row for row in rows))
        warnings += spelling.near_misses([context | in_every_row], columns, place="the context")
    keys = set(context).union(*rows)
    if lacking := [e.column for e in model.inputs if not e.table and e.column not in keys]:
        message = f"{absent('column', lacking)} Send null for a missing value."
        raise RequestError(" In ".join([message, *warnings]))
    return warnings


def _score(model: ServedModel, rows: list[Json], context: Json) -> Scores:
    """A row's value overrides the context's."""
    scorer, row_keys = model.scorer, set().union(*rows)

    def read(entry: Input) -> np.ndarray:
        column = entry.column
        if column not in context:
            return _from_rows(entry, rows)
        if column not in row_keys:
            value = shared_value(scorer, entry, context[column], copies=len(rows))
            return np.broadcast_to(value, (len(rows), *entry.row_shape))
        lacks_value = np.array([column not in row for row in rows], bool)
        value = shared_value(scorer, entry, context[column], copies=int(lacks_value.sum()))
        # The rows' values may be a view of Arrow's read-only memory.
        tensor = np.require(_from_rows(entry, rows), requirements=["WRITEABLE"])
        tensor[lacks_value] = value
        return tensor

    return model.score(read, sent=row_keys.union(context))


def _from_rows(entry: Input, rows: list[Json]) -> np.ndarray:
    return to_input(entry, [row.get(entry.column) for row in rows])


def openapi(model: ServedModel, name: str, *, has_token: bool) -> Json:
    """Describe /predict and /rank for this model's columns."""
    row = _object({entry.column: _column(entry) for entry in model.inputs})
    rows = _list(row) | {"maxItems": MAX_ROWS}
    number = {"type": "number"}
    count = {"type": "integer", "minimum": 0}
    text = {"type": "string"}

    def route(summary: str, request: Json, reply: Json) -> Json:
        success = _object(reply | {"model_version": text}, required=[*reply, "model_version"])
        refusal = _object({"error": text}, required=["error"])
        responses = {
            "200": _content(success) | {"description": "Scores"},
            "default": _content(refusal) | {"description": "A refusal"},
        }
        body = _content(request) | {"required": True}
        return {"post": {"summary": summary, "requestBody": body, "responses": responses}}

    ranked = _object({"index": count, "probability": number}, required=["index", "probability"])
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": model.version},
        "paths": {
            "/predict": route(
                "Each row's click probability",
                request=_object({"rows": rows}, required=["rows"]),
                reply={"probabilities": _list(number)},
            ),
            "/rank": route(
                "The candidates, best first",
                request=_object(
                    {"context": row, "candidates": rows, "top": count}, required=["candidates"]
                ),
                reply={"ranking": _list(ranked)},
            ),
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if has_token else [],
    }


def _column(entry: Input) -> Json:
    note = {"description": f"Optional: {entry.table} has it."} if entry.table else {}
    return {"type": json_types(entry), **note}


def _object(properties: Json, required: Sequence[str] = ()) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
