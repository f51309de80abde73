"""The OpenAPI description of /predict and /rank."""

from collections.abc import Sequence

from deepcross._runtime import Input
from deepcross._serve.body import MAX_ROWS, Json
from deepcross._serve.columns import json_types
from deepcross._serve.json_routes import predict_key
from deepcross._serve.order import MAX_NAMES
from deepcross._serve.served import ServedModel


def describe(model: ServedModel, name: str, *, has_token: bool) -> Json:
    """Describe /predict and /rank for this model's columns and outputs."""
    row = _object({entry.column: _column(entry) for entry in model.inputs})
    rows = _list(row) | {"maxItems": MAX_ROWS}
    number = {"type": "number"}
    count = {"type": "integer", "minimum": 0}
    text = {"type": "string"}

    def route(summary: str, request: Json, reply: Json, optional: Json) -> Json:
        always = reply | {"model_version": text}
        success = _object(always | optional, required=list(always))
        refusal = _object({"error": text}, required=["error"])
        responses = {
            "200": _content(success) | {"description": "Scores"},
            "default": _content(refusal) | {"description": "A refusal"},
        }
        body = _content(request) | {"required": True}
        return {"post": {"summary": summary, "requestBody": body, "responses": responses}}

    names = model.output_names
    ranked = {"index": count} | dict.fromkeys(names, number)
    request_keys: Json = {}
    entry_keys: Json = {}
    reply_keys: Json = {}
    # A file of the first format keeps the description that its clients were made from.
    if model.scorer.format_version > 1:
        request_keys = {
            "order": _order(names),
            "id": text | {"description": "The field of each candidate to echo."},
            "skip_invalid": {"type": "boolean"},
        }
        echoed = {"type": ["string", "number", "boolean", "null"]}
        entry_keys = {"id": echoed, "score": number}
        skipped = _object({"index": count, "id": echoed, "reason": text}, ["index", "reason"])
        reply_keys = {"skipped": _list(skipped)}
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": model.version},
        "paths": {
            "/predict": route(
                "Each row's click probability" if names == ["probability"] else "Each row's scores",
                request=_object({"rows": rows}, required=["rows"]),
                reply={predict_key(name): _list(number) for name in names},
                optional={},
            ),
            "/rank": route(
                "The candidates, best first",
                request=_object(
                    {"context": row, "candidates": rows, "top": count, **request_keys},
                    required=["candidates"],
                ),
                reply={"ranking": _list(_object(ranked | entry_keys, required=list(ranked)))},
                optional=reply_keys,
            ),
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if has_token else [],
    }


def _order(outputs: list[str]) -> Json:
    numbers = {
        "type": "object",
        "description": f"A number for some of {', '.join(outputs)}, or for numeric fields.",
        "additionalProperties": {"type": "number"},
        "minProperties": 1,
        "maxProperties": MAX_NAMES,
    }
    term = _object({"product": numbers, "weight": {"type": "number"}}, required=["product"])
    terms = _list(term) | {"minItems": 1, "maxItems": MAX_NAMES}
    return {
        "description": f"A sum has weights, and a product exponents. The default is {outputs[0]}.",
        "oneOf": [
            _object({"sum": {"oneOf": [numbers, terms]}}, required=["sum"]),
            _object({"product": numbers}, required=["product"]),
        ],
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
