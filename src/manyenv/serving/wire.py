"""What both ends agree on: JSON bodies, and the names and statuses of errors."""

import codecs
import json
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from gymnasium.spaces import GraphInstance

from manyenv.core.errors import Unsupported
from manyenv.sources.external.errors import Closed, Expired, Full

PREFIX = "/v1/"
MAX_DEPTH = 32
CONFLICT = 409

# A subclass comes before its base.
ERRORS: dict[str, tuple[int, type[Exception]]] = {
    "unsupported": (400, Unsupported),
    "invalid": (400, ValueError),
    "unauthorized": (401, PermissionError),
    "forbidden": (403, PermissionError),
    "not_found": (404, ValueError),
    "conflict": (CONFLICT, ValueError),
    "expired": (410, Expired),
    "too_large": (413, ValueError),
    "not_json": (415, ValueError),
    "full": (429, Full),
    "closed": (503, Closed),
    "timeout": (504, TimeoutError),
    "internal": (500, RuntimeError),
}

_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
# UTF-32 comes first, as one of its marks starts with one of UTF-16's.
_BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF8,), "utf-8-sig"),
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)

# A status and a body.
Reply = tuple[int, bytes]


class Refusal(Exception):
    """A request that is turned away before it reaches the `External`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def error_reply(error: Exception) -> Reply:
    if isinstance(error, Refusal):
        code = error.code
    else:
        code = next((c for c, (_, kind) in ERRORS.items() if isinstance(error, kind)), "internal")
    return ERRORS[code][0], encode({"error": code, "message": str(error)[:2000]})


def encode(value: Any) -> bytes:
    """Raises `ValueError` for what JSON cannot hold."""
    try:
        return _ENCODER.encode(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"a value cannot be sent as JSON: {error}") from None


def with_named_graphs(value: Any) -> Any:
    """JSON would make a list of a `GraphInstance`, as of any tuple."""
    if isinstance(value, GraphInstance):
        return {key: with_named_graphs(part) for key, part in value._asdict().items()}
    if isinstance(value, Mapping):
        return {key: with_named_graphs(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [with_named_graphs(part) for part in value]
    return value


def decode(body: bytes) -> dict[str, Any]:
    if not body.startswith(b"{"):
        body = _without_byte_order_mark(body)
    if body.count(b"[") + body.count(b"{") > MAX_DEPTH and _depth(body) > MAX_DEPTH:
        raise Refusal("too_large", f"the body is nested more than {MAX_DEPTH} deep")
    try:
        value = _DECODER.decode(body.decode())
    except ValueError as error:
        raise ValueError(f"the body is not JSON in UTF-8: {error}") from None
    if not isinstance(value, dict):
        raise ValueError("the body must be a JSON object")
    return value


def read_token(token: Any) -> str | None:
    if token is not None and not (
        isinstance(token, str) and token and all("!" <= character <= "~" for character in token)
    ):
        raise ValueError("a token must be a str of printable ASCII, not empty and without spaces")
    return token


def _without_byte_order_mark(body: bytes) -> bytes:
    """As UTF-8. .NET and PowerShell put such a mark before the text that they encode."""
    for marks, encoding in _BYTE_ORDER_MARKS:
        if body.startswith(marks):
            try:
                return body.decode(encoding).encode()
            except ValueError as error:
                raise ValueError(f"the body does not match its byte-order mark: {error}") from None
    return body


def _depth(body: bytes) -> int:
    """In linear time, and before the parser can recurse."""
    outside_strings = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]
    brackets = b"".join(outside_strings).translate(None, _NOT_BRACKETS)
    return int(_DEPTH_CHANGE[np.frombuffer(brackets, np.uint8)].cumsum().max(initial=0))


def _as_plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it is a {type(value).__name__}")
    return value.tolist()


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_plain)
_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
