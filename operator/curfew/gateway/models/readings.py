"""Follows an answer, whole or streamed, for its usage and its end. Nothing else of it is read."""

from enum import Enum, auto
from typing import Any

import msgspec

from curfew.gateway.sse import Event

_FINAL_STATUSES = ("completed", "incomplete", "failed", "cancelled")


class Step(Enum):
    """What becomes of one event of a stream."""

    SEND = auto()
    # Sent, but no sign of progress.
    PING = auto()
    # Sent with the next: an agent that hangs up on seeing it would leave before the usage comes.
    HOLD = auto()
    HIDE = auto()


class Item(msgspec.Struct):
    id: Any = None
    type: Any = None


class _Choice(msgspec.Struct):
    finish_reason: Any = None


class _Body(msgspec.Struct):
    """The members that matter, of any of the APIs' answers and events."""

    type: Any = None
    id: Any = None
    status: Any = None
    error: Any = None
    delta: Any = None
    service_tier: Any = None
    usage: dict[str, Any] | None = None
    choices: list[_Choice] | None = None
    output: list[Item] | None = None
    response: "_Body | None" = None
    message: "_Body | str | None" = None


_decode = msgspec.json.Decoder(_Body).decode


def _read(data: bytes) -> _Body:
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _Body()


class Reading:
    def __init__(self) -> None:
        # Only once it is final.
        self.usage: dict[str, Any] | None = None
        self.service_tier: Any = None
        self.is_over = False
        self.has_failed = False
        # Of the Responses API.
        self.id: str | None = None
        self.status: Any = None
        self.output: list[Item] = []

    def whole(self, data: bytes) -> None:
        body = _read(data)
        self.usage, self.service_tier = body.usage, body.service_tier
        self.is_over, self.has_failed = True, bool(body.error)

    def event(self, event: Event) -> Step:
        body = _read(event.data)
        self.service_tier = body.service_tier or self.service_tier
        if body.error or body.type == "error" or event.name == b"error":
            self.is_over = self.has_failed = True
        elif body.type in ("ping", "keepalive"):
            return Step.PING
        return self._follow(event, body)

    def end_of_stream(self) -> None:
        """The server has closed the stream in good order."""

    def _follow(self, event: Event, body: _Body) -> Step:
        return Step.SEND


class ChatReading(Reading):
    def __init__(self, choices: int, *, hides_usage: bool) -> None:
        super().__init__()
        self._unfinished, self._hides_usage = choices, hides_usage

    def end_of_stream(self) -> None:
        # Some compatible servers send no `[DONE]`.
        self.is_over = self._unfinished <= 0

    def _follow(self, event: Event, body: _Body) -> Step:
        if event.data.startswith(b"[DONE]"):
            self.is_over = True
        self._unfinished -= sum(bool(choice.finish_reason) for choice in body.choices or ())
        # Some report a running total with each chunk.
        if body.usage and (self._unfinished <= 0 or not body.choices):
            self.usage = body.usage
        if body.usage and not body.choices and self._hides_usage and not self.has_failed:
            return Step.HIDE
        return Step.HOLD if body.choices and self._unfinished <= 0 and not self.usage else Step.SEND


class ResponsesReading(Reading):
    @property
    def has_ended(self) -> bool:
        """Whether the response itself has. A background one outlives the answer to its request."""
        return self.status in _FINAL_STATUSES

    def whole(self, data: bytes) -> None:
        self._note(_read(data))
        self.is_over = True

    def _follow(self, event: Event, body: _Body) -> Step:
        if body.response:
            self._note(body.response)
            self.is_over |= self.has_ended
        return Step.SEND

    def _note(self, response: _Body) -> None:
        if isinstance(response.id, str) and 0 < len(response.id) <= 1024:
            self.id = response.id
        self.status, self.service_tier, self.output = response.status, response.service_tier, response.output or []
        self.has_failed |= self.status == "failed" or bool(response.error)
        if self.status not in ("queued", "in_progress"):
            self.usage = response.usage


class MessagesReading(Reading):
    def __init__(self) -> None:
        super().__init__()
        self._so_far: dict[str, Any] = {}

    def _follow(self, event: Event, body: _Body) -> Step:
        if body.type == "message_start" and isinstance(body.message, _Body):
            self._so_far = body.message.usage or {}
        elif body.type == "message_delta" and body.usage:
            self._so_far |= {name: count for name, count in body.usage.items() if count}
            if isinstance(body.delta, dict) and body.delta.get("stop_reason"):
                self.usage = self._so_far
        elif body.type == "message_stop":
            self.is_over = True
        return Step.SEND
