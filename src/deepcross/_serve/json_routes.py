"""The two plain JSON routes, and their description in OpenAPI."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from deepcross._runtime import Scorer
from deepcross._serve.body import (
    MAX_BODY_BYTES,
    MAX_ROWS,
    RequestError,
    check_rows,
    objects,
    whole_number,
)
from deepcross._serve.columns import to_input

Json = dict[str, Any]
Score = Callable[[Mapping[str, np.ndarray]], tuple[np.ndarray, np.ndarray]]


def predict(request: Json, scorer: Scorer, score: Score) -> Json:
    probabilities, _ = score(_feed(scorer, objects(request.get("rows"), "rows"), {}))
    return {"probabilities": probabilities.tolist(), "model_version": scorer.version}


def rank(request: Json, scorer: Scorer, score: Score) -> Json:
    context = request.get("context", {})
    if not isinstance(context, dict):
        raise RequestError('"context" must be an object.')
    top = None if request.get("top") is None else whole_number(request["top"], '"top"')
    candidates = objects(request.get("candidates"), "candidates")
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
    """A row's own value overrides the context's. A column that nothing has is a mistake."""
    check_rows(len(rows))
    present, feed = set().union(*rows), {}
    for entry in scorer.inputs:
        column = entry.column
        if column in context:
            one = to_input(entry, [context[column]], "the context")
            feed[entry.name] = _repeated(column, one, len(rows))
        if column in present or not rows:
            shared = context.get(column)
            feed[entry.name] = to_input(entry, [row.get(column, shared) for row in rows])
        if entry.name not in feed:
            raise RequestError(f'column "{column}" is absent. Send null for a missing value.')
    return feed


def _repeated(column: str, one: np.ndarray, rows: int) -> np.ndarray:
    if isinstance(one[0], str) and len(one[0]) * rows > MAX_BODY_BYTES:
        raise RequestError(
            f'column "{column}": repeated for each candidate, the context\'s value passes the '
            f"limit of {MAX_BODY_BYTES:,} characters. Send fewer candidates.",
            413,
        )
    return one.repeat(rows)


def openapi(scorer: Scorer, name: str, *, has_token: bool) -> Json:
    types = {"numeric": ["number", "null"], "multi": ["array", "string", "null"]}
    other = ["string", "number", "boolean", "null"]
    row = _object({i.column: {"type": types.get(i.role, other)} for i in scorer.inputs})
    rows = _list(row) | {"maxItems": MAX_ROWS}
    number, count, text = {"type": "number"}, {"type": "integer", "minimum": 0}, {"type": "string"}

    def route(summary: str, request: Json, reply: Json) -> Json:
        replies = {
            "200": _content(_object(reply | {"model_version": text}, *reply, "model_version")),
            "default": _content(_object({"error": text}, "error")),
        }
        described = {
            c: b | {"description": "Scores" if c == "200" else "A refusal"}
            for c, b in replies.items()
        }
        body = _content(request) | {"required": True}
        return {"post": {"summary": summary, "requestBody": body, "responses": described}}

    ranked = _object({"index": count, "probability": number}, "index", "probability")
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": scorer.version},
        "paths": {
            "/predict": route(
                "Each row's click probability",
                _object({"rows": rows}, "rows"),
                {"probabilities": _list(number)},
            ),
            "/rank": route(
                "The candidates, best first",
                _object({"context": row, "candidates": rows, "top": count}, "candidates"),
                {"ranking": _list(ranked)},
            ),
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if has_token else [],
    }


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
