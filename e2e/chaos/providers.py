"""The tests' mock provider, with a Visit for each request. A model's name says how it behaves."""

import time
from dataclasses import replace
from urllib.parse import quote

from e2e.chaos import stories
from e2e.chaos.jobs import Visit
from e2e.clusters.api import Object
from tests.support.model_agent import PATHS, request_body
from tests.support.provider import BEDROCK, CLAUDE, DEPLOYMENT, GEMINI, MockProvider, Seen, Turn

# As Google and AWS do.
BILL_AFTER_HANG_UP = ("gemini", "bedrock")
_CAP = 300
# Digits are a token each, which is the most that the gateway allows for.
_PROMPT = "1" * 300
# Fifty tokens a second.
_ANSWER = Turn(output=20, pace=0.02)
_BEHAVIOURS = {
    "answer": _ANSWER,
    "hang": replace(_ANSWER, hang_after=5),
    "reset": replace(_ANSWER, drop_after=5),
    "truncate": replace(_ANSWER, end_after=5),
    "error": replace(_ANSWER, error_after=5),
    "trickle": Turn(output=10 * _CAP, pace=0.3),
    "flood": Turn(output=10 * _CAP, repeat=1600, pace=0.005, hang_after=_CAP - 1),
}


def flat_price(microdollars: float) -> Object:
    """Every token costs the same, so that a check can turn tokens into dollars."""
    return {"model": "*"} | {f"{kind}USDPerMillionTokens": microdollars for kind in ("input", "output", "cacheWrite")}


def provider_of(endpoint: str) -> str:
    return PATHS[endpoint][0].partition("/")[0]


def request_to(endpoint: str) -> tuple[str, Object]:
    """Its path and body. The agent puts `TOOL_CALL` in place of MODEL."""
    model = {"gemini": "gemini", "invoke": "claude", "vertex": "claude"}.get(endpoint, "our") + "_MODEL"
    path, body = PATHS[endpoint][-1], request_body(endpoint, _PROMPT, _CAP, stream=True)
    for name in GEMINI, DEPLOYMENT, quote(BEDROCK, safe=""), CLAUDE:
        path = path.replace(name, model)
    if "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    return f"/models/{path}", body | ({"model": model} if "model" in body else {})


class Providers(MockProvider):
    def __init__(self, visits: list[Visit]) -> None:
        super().__init__()
        self._visits, self._open = visits, dict[Seen, Visit]()

    def turn_for(self, seen: Seen) -> Turn:
        family, tool, call = seen.model.split("_")
        self._open[seen] = Visit(call, stories.MODELS, tool, time.time())
        self._visits.append(self._open[seen])
        is_cloud = family == "gemini" or seen.path.startswith("/model/")
        return replace(_BEHAVIOURS[tool], bills_after_hang_up=is_cloud and tool not in ("error", "truncate"))

    def before_event(self, seen: Seen, turn: Turn, *, is_last: bool) -> str:
        """Each event follows a comment with its stamp."""
        visit = self._open[seen]
        stamp, visit.tokens = visit.stamp(), seen.tokens
        if is_last:
            visit.answer, visit.answered = "Completed" if turn.error_after is None else "ProtocolError", time.time()
        return f": {stamp}\n\n"

    def after_request(self, seen: Seen) -> None:
        super().after_request(seen)
        if visit := self._open.pop(seen, None):
            visit.tokens = seen.tokens
            if seen.was_cancelled:
                visit.told = time.time()
