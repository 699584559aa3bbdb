"""Ties a 2026 `input_required` round to its call, through the state that the client must echo."""

import re
from typing import Any

from curfew.gateway.mcp.jsonrpc import Fields, Message, read

_STATE = "requestState"
# The call's number, then the server's own state if it gave one.
_MARKED = re.compile(r"curfew\.(\d{1,15})(?::(.*))?", re.DOTALL)


def asks_for_input(answer: Message) -> bool:
    return read(answer.result, "resultType", str) == "input_required"


def marked(result: Fields, call: int) -> dict[str, Any]:
    servers = read(result, _STATE, str)
    return {**result, _STATE: f"curfew.{call}" + ("" if servers is None else f":{servers}")}


def call_continued_by(request: Message) -> int | None:
    mark = _mark(request.params)
    return int(mark[1]) if mark else None


def unmarked(params: Fields) -> dict[str, Any]:
    restored: dict[str, Any] = dict(params)
    if mark := _mark(params):
        del restored[_STATE]
        if mark[2] is not None:
            restored[_STATE] = mark[2]
    return restored


def _mark(params: Fields) -> re.Match[str] | None:
    return _MARKED.fullmatch(read(params, _STATE, str) or "") if _STATE in params else None
