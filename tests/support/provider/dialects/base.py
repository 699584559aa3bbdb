"""What a dialect must know: where it is asked, how to read a request, and how to word an answer."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from urllib.parse import unquote

from yarl import URL

from tests.support.provider.bill import Usage
from tests.support.provider.prompts import Caching
from tests.support.provider.seen import Answer

# OpenAI's, Azure's with and without a deployment, and ChatGPT's.
OPENAI_BASE = r"/(?:openai/(?:deployments/(?P<model>[^/]+)/)?|backend-api/codex/)?(?:v1/)?"

# Each event of a stream, with the tokens of output that it carries.
Events = Iterable[tuple[object, int]]


class Dialect(ABC):
    # A pattern, whose groups `model` and `stream` say what other APIs say in the body.
    path: str
    # The path that counts a prompt's tokens for nothing, and the member of its answer.
    counting: str | None = None
    count_member = "input_tokens"
    least_cap = 1
    too_large = "max_tokens is too large: {cap}. This model supports at most {most} completion tokens."
    # An embedding has no output.
    writes = True
    # How many of a turn's `output` tokens are billed and not shown.
    thoughts = 0
    stream_type = "text/event-stream"

    def route(self, url: URL) -> dict | None:
        """What the path adds to the body. None if it is not this dialect's."""
        match = re.fullmatch(self.path, url.raw_path)
        if not match or ("/deployments/" in url.path and "api-version" not in url.query):
            return None
        groups = match.groupdict()
        model = {"model": unquote(groups["model"])} if groups.get("model") else {}
        return model | ({"stream": bool(groups["stream"])} if "stream" in groups else {})

    def tools(self, body: dict) -> list:
        return body.get("tools") or []

    @abstractmethod
    def prompt(self, body: dict) -> list:
        """Its parts after the tools, in the order in which they are cached."""

    def to_count(self, body: dict) -> dict:
        """The request inside one for a count."""
        return body

    def caching(self, raw: bytes) -> Caching:
        return Caching.AUTOMATIC if self.writes else Caching.NONE

    def cap(self, body: dict) -> int | None:
        return None

    def thinking(self, body: dict) -> int | None:
        """The budget, as Anthropic's API and proxies in front of it take one."""
        return body.get("thinking", {}).get("budget_tokens") or body.get("reasoning", {}).get("max_tokens")

    def problem(self, body: dict) -> str | None:
        """Why the API refuses the request."""
        if (budget := self.thinking(body)) and self.cap(body) and not 1024 <= budget < self.cap(body):
            return "thinking.budget_tokens must be from 1024 to below max_tokens"
        return None

    def user_text(self, body: dict) -> str:
        return "\n".join(text_of(one["content"]) for one in body.get("messages", ()) if one["role"] == "user")

    def results(self, body: dict) -> dict[str, str]:
        """What the request says of each tool call, by the call's id."""
        return {}

    @abstractmethod
    def usage(self, usage: Usage) -> dict: ...

    def reported(self, answer: Answer, usage: Usage | None = None) -> dict | None:
        """Every usage block comes from here, so that a turn can falsify any."""
        if answer.turn.usage is not None:
            return answer.turn.usage or None
        return self.usage(usage or answer.usage)

    @abstractmethod
    def whole(self, answer: Answer) -> dict: ...

    def opening(self, answer: Answer) -> Events:
        """A stream, up to the end of its text."""
        return ()

    def closing(self, answer: Answer) -> Events:
        """The rest: tool calls, and the end."""
        return ()

    def error(self, kind: str, message: str) -> object:
        """The event with which a stream breaks off."""
        return {"type": "error", "error": {"type": kind, "message": message}}

    def failure(self, answer: Answer) -> object:
        """The event for a turn's `error`."""
        return self.error(answer.turn.error, "as scripted")

    def frame(self, event: object, padding: str) -> bytes:
        if isinstance(event, str):
            return f"{padding}data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{padding}{name}data: {json.dumps(event)}\n\n".encode()


def text_of(content: str | list | None) -> str:
    """The text in a message's or a result's content."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""
