"""JSON-RPC messages, read only as deep as the gateway needs. All else is passed on byte for byte."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw

from curfew.api.wire.base import encode

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
REQUEST_CANCELLED = -32800
HEADER_MISMATCH = -32020
UNSUPPORTED_REVISION = -32022
# MCP has no code for a request that a gateway ended, and keeps -32768..-32000 for itself.
ENDED_BY_CURFEW = -31000

MAX_BATCH = 100
# For ids and for names of methods and tools, which go into the ledger.
MAX_NAME_LENGTH = 256

RequestId = int | str
Fields = dict[str, Raw]
Value = TypeVar("Value")

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_fields = msgspec.json.Decoder(Fields).decode
# Two levels deep in one pass: a large result is skimmed once, and never built.
_Envelope = dict[str, Fields | list[Raw] | str | int | float | bool | None]
_decode_body = msgspec.json.Decoder(_Envelope | list[Raw]).decode
_ESCAPE = re.compile(rb"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..)|.)", re.DOTALL)


class Malformed(Exception):
    def __init__(self, problem: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(problem)
        self.code = code


def members(raw: Raw | None) -> Fields:
    """An object's members, unread. Anything else has none."""
    try:
        return {} if raw is None else _decode_fields(raw)
    except _UNREADABLE:
        return {}


def read(fields: Fields, name: str, kind: type[Value]) -> Value | None:
    """A member's value, if it is there and of that kind."""
    try:
        return msgspec.json.decode(fields[name], type=kind) if name in fields else None
    except _UNREADABLE:
        return None


def read_id(fields: Fields, name: str) -> RequestId | None:
    """Ids `7` and `"7"` differ."""
    number = read(fields, name, int)
    return read(fields, name, str) if number is None else number


class Message:
    __slots__ = ("error", "fields", "id", "is_answer", "is_request", "meta", "method", "params", "raw", "result")

    def __init__(self, fields: dict[str, Any], raw: bytes) -> None:
        """Raises Malformed."""
        if problem := _problem(fields):
            raise Malformed(problem)
        self.fields, self.raw = fields, raw
        self.id: RequestId | None = fields["id"] if type(fields.get("id")) in (int, str) else None
        self.method: str | None = fields.get("method")
        self.is_request, self.is_answer = self.method is not None and self.id is not None, self.method is None
        self.params, self.result = _object(fields.get("params")), _object(fields.get("result"))
        # Some servers write both members, with a null for the one that they do not mean.
        is_error = "error" in fields and fields.get("result") is None
        self.error = _object(fields["error"]) if is_error else None
        self.meta = members((self.params or self.result).get("_meta"))

    def with_id(self, request_id: RequestId | None) -> bytes:
        return self.raw if request_id == self.id else self.rewritten(id=request_id)

    def rewritten(self, **changes: Any) -> bytes:
        return encode({**self.fields, **changes})


def parse(body: bytes) -> Message | list[Message]:
    """One message, or a batch. Raises Malformed."""
    try:
        top = _decode_body(body)
    except msgspec.ValidationError:
        raise Malformed("a JSON-RPC message must be an object") from None
    except RecursionError:
        raise Malformed("the JSON is nested too deeply", PARSE_ERROR) from None
    except _UNREADABLE as error:
        if (mended := without_half_characters(body)) != body:
            return parse(mended)
        raise Malformed(f"not valid JSON ({error})", PARSE_ERROR) from None
    if isinstance(top, dict):
        return Message(top, body)
    if not 0 < len(top) <= MAX_BATCH:
        raise Malformed(f"a batch must hold 1 to {MAX_BATCH} messages")
    batch = [parse(bytes(item)) if memoryview(item)[0] == ord("{") else None for item in top]
    if not all(batch):
        raise Malformed("a JSON-RPC message must be an object")
    return cast(list[Message], batch)


def parse_all(body: bytes) -> list[Message]:
    parsed = parse(body)
    return parsed if isinstance(parsed, list) else [parsed]


def _problem(fields: dict[str, Any]) -> str | None:
    method = fields.get("method")
    if not isinstance(method, str):
        is_answer = "method" not in fields and ("result" in fields or "error" in fields)
        return None if is_answer else "a JSON-RPC message needs a method that is a string, a result or an error"
    request_id = fields.get("id", "")
    if type(request_id) not in (int, str):
        return "a request's id must be a string or an integer"
    if len(method) > MAX_NAME_LENGTH or len(str(request_id)) > MAX_NAME_LENGTH:
        return f"a method or id may be {MAX_NAME_LENGTH} characters at most"
    return None if isinstance(fields.get("params"), dict | None) else "params must be an object"


def _object(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def without_half_characters(body: bytes) -> bytes:
    """JavaScript servers that shorten text can cut an emoji in two, and then write half of it as an escape."""
    if not re.search(rb"\\u[dD]", body):
        return body
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], body)


def one_line(message: bytes) -> bytes:
    """For SSE and stdio. In JSON a line break can only be white space."""
    return message.replace(b"\n", b" ").replace(b"\r", b" ")


def request(request_id: RequestId, method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def notification(method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def result(request_id: RequestId | None, content: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "result": content})


def error(request_id: RequestId | None, code: int, text: str, data: object = None) -> bytes:
    details = {"code": code, "message": text} | ({} if data is None else {"data": data})
    return encode({"jsonrpc": "2.0", "id": request_id, "error": details})
