"""Decompress and parse a request's body within the limits on its size, and write a reply's."""

import json
import secrets
import zlib
from typing import Any

MAX_BODY_BYTES = 8 << 20
MAX_ROWS = 10_000
BODY_TIMEOUT_SECONDS = 30

Json = dict[str, Any]

# Numbers are parsed as strings, as the JSON Lines reader does, so that a float cannot round an id.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float).decode
_decode_verbatim = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode).decode
# Holds a verbatim number's place while a reply is written. No client ever sees it.
_PLACEHOLDER = secrets.token_hex(16)


class RequestError(Exception):
    """A refused request. The client gets the message, with `status` as the HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RequestError(
            f"the body passes the limit of {MAX_BODY_BYTES:,} bytes. Send less.", 413
        )


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise RequestError(f"the request has {rows:,} rows, and the limit is {MAX_ROWS:,}.", 413)


def absent(noun: str, names: list[str]) -> str:
    """Say that a request lacks all of these columns or inputs.

    >>> absent("column", ["ad", "site", "price"])
    'column "ad" is absent, and so are "site", "price".'
    """
    first, *others = (f'"{name}"' for name in names)
    if not others:
        return f"{noun} {first} is absent."
    verb = "is" if len(others) == 1 else "are"
    return f"{noun} {first} is absent, and so {verb} {', '.join(others)}."


def decompress(body: bytes, encoding: str) -> bytes:
    """Decode a body by its Content-Encoding. Stop as soon as it passes the size limit."""
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise RequestError("Content-Encoding must be gzip or deflate.", 415)
    stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # 32 accepts a gzip or a zlib header.
    try:
        data = stream.decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error as error:
        raise RequestError(f"the body is not {encoding} data ({error}).") from None
    check_size(len(data))
    if not stream.eof:
        raise RequestError(f"the {encoding} data is cut short.")
    return data


def parse_object(data: bytes, *, verbatim: bool = False) -> Json:
    """Parse a JSON object. Its numbers come back as strings.

    With `verbatim` they come back as bytes, which tell 7 from "7", and which `to_json` copies.
    """
    try:
        parsed = (_decode_verbatim if verbatim else _decode)(data.decode("utf-8-sig"))
    except ValueError as error:
        raise RequestError(f"the body is not UTF-8 JSON: {error}") from None
    except RecursionError:
        raise RequestError(
            "the body is nested too deeply. A value is at most a flat list."
        ) from None
    if not isinstance(parsed, dict):
        raise RequestError("the body must be a JSON object.")
    return parsed


def to_json(content: object) -> str:
    """Write JSON, in which bytes are the text of a number.

    >>> to_json(parse_object(b'{"ids": [7, "7", 1.50]}', verbatim=True))
    '{"ids": [7, "7", 1.50]}'
    """
    numbers: list[str] = []

    def hold_place(number: bytes) -> str:
        numbers.append(number.decode())
        return _PLACEHOLDER

    text = json.dumps(content, default=hold_place)
    if not numbers:
        return text
    pieces = text.split(f'"{_PLACEHOLDER}"')
    return "".join(piece + number for piece, number in zip(pieces, [*numbers, ""], strict=True))


def object_list(value: object, name: str) -> list[Json]:
    """Return `value` if it is a list of JSON objects. `name` is its key, for the error."""
    if not isinstance(value, list) or not set(map(type, value)) <= {dict}:
        raise RequestError(f'"{name}" must be a list of objects.')
    return value


def whole_number(value: object, name: str) -> int:
    """Convert a header or a parsed JSON number to an int of at least 0 that fits 64 bits."""
    if not (isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19):
        raise RequestError(f"{name} must be a whole number of at least 0.")
    return int(value)
