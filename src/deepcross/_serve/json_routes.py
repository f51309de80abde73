"""The routes /predict and /rank, and their OpenAPI description."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from deepcross._runtime import Scorer
from deepcross._serve.body import (
    MAX_BODY_BYTES,
    MAX_ROWS,
    RequestError,
    check_rows,
    object_list,
    whole_number,
)
from deepcross._serve.columns import json_types, to_input

Json = dict[str, Any]
# `Scorer.score`, wrapped so that it also updates the server's metrics.
Score = Callable[[Mapping[str, np.ndarray]], tuple[np.ndarray, np.ndarray]]


def predict(request: Json, scorer: Scorer, score: Score) -> Json:
    """Answer /predict with each row's click probability."""
    rows = object_list(request.get("rows"), "rows")
    probabilities, _ = score(_feed(scorer, rows, context={}))
    return {"probabilities": probabilities.tolist(), "model_version": scorer.version}


def rank(request: Json, scorer: Scorer, score: Score) -> Json:
    """Answer /rank with the candidates, best first, each scored with the shared context."""
    context = request.get("context", {})
    if not isinstance(context, dict):
        raise RequestError('"context" must be an object.')
    top = None if request.get("top") is None else whole_number(request["top"], '"top"')
    candidates = object_list(request.get("candidates"), "candidates")
    keys = set().union(*candidates)
    if keys and keys.isdisjoint(entry.column for entry in scorer.inputs):
        raise RequestError(
            f'no key of the candidates, such as "{min(keys):.80}", is a column of the model, so '
            "all would score the same. /openapi.json lists the columns."
        )
    probabilities, _ = score(_feed(scorer, candidates, context))
    best = np.argsort(-probabilities, kind="stable")[:top]
    pairs = zip(best.tolist(), probabilities[best].tolist(), strict=True)
    ranking = [{"index": index, "probability": probability} for index, probability in pairs]
    return {"ranking": ranking, "model_version": scorer.version}


def _feed(scorer: Scorer, rows: list[Json], context: Json) -> dict[str, np.ndarray]:
    """Build the graph's inputs. A row's value overrides the context's.

    A column that is in neither the context nor any row is an error.
    """
    check_rows(len(rows))
    row_columns = set().union(*rows)
    feed = {}
    for entry in scorer.inputs:
        column = entry.column
        if column not in context and column not in row_columns and rows:
            raise RequestError(f'column "{column}" is absent. Send null for a missing value.')
        if column in context:
            value = to_input(entry, [context[column]], place="the context")
            feed[entry.name] = _repeated(column, value, len(rows))
        if column in row_columns or not rows:
            row_values = to_input(entry, [row.get(column) for row in rows])
            if column in context:
                lacks_value = np.array([column not in row for row in rows], bool)
                row_values = row_values.copy()  # It may be a view of Arrow's read-only memory.
                row_values[lacks_value] = value
            feed[entry.name] = row_values
    return feed


def _repeated(column: str, value: np.ndarray, rows: int) -> np.ndarray:
    """Repeat a context value for every row, unless the copies would pass the body's size limit."""
    if isinstance(value[0], str) and len(value[0]) * rows > MAX_BODY_BYTES:
        raise RequestError(
            f'column "{column}": repeated for each candidate, the context\'s value passes the '
            f"limit of {MAX_BODY_BYTES:,} characters. Send fewer candidates.",
            413,
        )
    return value.repeat(rows, axis=0)


def openapi(scorer: Scorer, name: str, *, has_token: bool) -> Json:
    """Describe /predict and /rank for this model's columns."""
    row = _object({entry.column: {"type": json_types(entry)} for entry in scorer.inputs})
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
        "info": {"title": name, "version": scorer.version},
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


def _object(properties: Json, required: Sequence[str] = ()) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
