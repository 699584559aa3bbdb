"""JSON-RPC messages, read only as deep as the gateway needs. All else is passed on byte for byte."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from curfew.api.wire import encode

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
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
_decode_body = msgspec.json.Decoder(Fields | list[Raw]).decode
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
    __slots__ = ("fields", "id", "meta", "method", "params", "raw", "result")

    def __init__(self, fields: Fields, raw: bytes) -> None:
        self.fields, self.raw = fields, raw
        self.id = read_id(fields, "id")
        self.method = read(fields, "method", str)
        self.params = members(fields.get("params"))
        self.result = members(fields.get("result"))
        self.meta = members((self.params or self.result).get("_meta"))

    @property
    def is_request(self) -> bool:
        return self.method is not None and self.id is not None

    @property
    def is_answer(self) -> bool:
        return self.method is None

    @property
    def error(self) -> Fields | None:
        return members(self.fields["error"]) if "error" in self.fields and "result" not in self.fields else None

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
        if (mended := _without_half_characters(body)) != body:
            return parse(mended)
        raise Malformed(f"not valid JSON ({error})", PARSE_ERROR) from None
    if isinstance(top, dict):
        return _checked(Message(top, body))
    if not 0 < len(top) <= MAX_BATCH:
        raise Malformed(f"a batch must hold 1 to {MAX_BATCH} messages")
    return [_checked(Message(members(item), bytes(item))) for item in top]


def parse_all(body: bytes) -> list[Message]:
    parsed = parse(body)
    return parsed if isinstance(parsed, list) else [parsed]


def _checked(message: Message) -> Message:
    fields = message.fields
    if message.method is None:
        if "method" in fields or not ("result" in fields or "error" in fields):
            raise Malformed("a JSON-RPC message needs a method that is a string, a result or an error")
        return message
    if "id" in fields and message.id is None:
        raise Malformed("a request's id must be a string or an integer")
    if len(message.method) > MAX_NAME_LENGTH or len(fields.get("id", b"")) > MAX_NAME_LENGTH:
        raise Malformed(f"a method or id may be {MAX_NAME_LENGTH} characters at most")
    if "params" in fields and not message.params and bytes(fields["params"]).strip(b"{} \t\r\n") not in (b"", b"null"):
        raise Malformed("params must be an object")
    return message


def _without_half_characters(body: bytes) -> bytes:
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
