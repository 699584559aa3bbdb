"""Every API on one port.

    async with MockProvider() as mock:
        gateway = await start_gateway(modelProviders=mock.entries(), secrets=SECRETS)

An accepted request is billed for its input. A stream is billed for the output that was sent, and anything else for all
of it, however its answer fares.
"""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from aiohttp import web

from tests.support.provider.bill import DEPLOYMENT, GPT, LIST_PRICES, MOST_OUTPUT, Price, look_up
from tests.support.provider.credentials import AWS, KEY, KEY_SOURCE, OAUTH_TOKEN, Issued, wrong_credential
from tests.support.provider.dialects import DIALECTS, RESPONSES
from tests.support.provider.dialects.base import OPENAI_BASE, Dialect
from tests.support.provider.prompts import Counted, PromptCache, harsh
from tests.support.provider.seen import Answer, Seen
from tests.support.provider.turn import FIVE_WORDS, Turn, turn_in

VERTEX_ROOT = "/v1/projects/ours/locations/global"
_REQUEST_ID = {"X-Request-Id": "req-1"}


class MockProvider:
    """The header that `behaviour(...)` makes steers one request, and `default` all others."""

    def __init__(self, prices: Mapping[str, Price] = LIST_PRICES, tokenizer=harsh) -> None:
        self.default = FIVE_WORDS
        self.release = asyncio.Event()
        self.received: list[Seen] = []
        # By id. A background one stays `in_progress` until `complete` or a cancellation.
        self.responses: dict[str, Answer] = {}
        # By token. `TokenServices` fills it, and brings the handler of Anthropic's own.
        self.issued: dict[str, Issued] = {}
        self.federation = None
        self.in_flight = self.most_in_flight = 0
        self._prices, self._tokenizer, self._cache = prices, tokenizer, PromptCache()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def entries(self, **fields) -> list[dict]:
        """`spec.modelProviders`, named `openai` and `anthropic`."""
        return [
            {"name": "openai", "api": "OpenAI", "url": f"{self.url}/v1", "apiKey": KEY_SOURCE, **fields},
            {"name": "anthropic", "api": "Anthropic", "url": self.url, "apiKey": KEY_SOURCE, **fields},
        ]

    def cloud_entries(self, **fields) -> list[dict]:
        """Those, and `azure`, `gemini`, `bedrock`, and for Claude `vertex` and `foundry`."""
        clouds = [
            {"name": "azure", "api": "OpenAI", "deployments": {DEPLOYMENT: GPT}, "apiKey": KEY_SOURCE},
            {"name": "gemini", "api": "Gemini", "apiKey": KEY_SOURCE},
            {"name": "bedrock", "api": "Bedrock", "aws": AWS},
            {"name": "vertex", "api": "Anthropic", "url": self.url + VERTEX_ROOT, "apiKey": KEY_SOURCE},
            {"name": "foundry", "api": "Anthropic", "url": f"{self.url}/anthropic", "apiKey": KEY_SOURCE},
        ]
        return self.entries(**fields) + [{"url": self.url} | cloud | fields for cloud in clouds]

    @property
    def requests(self) -> list[Seen]:
        """Those of `received` that reached a model."""
        return [seen for seen in self.received if seen.dialect]

    @property
    def tokens(self) -> int:
        return sum(seen.tokens for seen in self.received)

    @property
    def cost_usd(self) -> Decimal:
        return sum((seen.cost_usd for seen in self.received), Decimal(0))

    def complete(self, response_id: str) -> None:
        self.responses[response_id].status = "completed"

    def turn_for(self, seen: Seen) -> Turn:
        return turn_in(seen.headers) or self.default

    def before_event(self, seen: Seen, turn: Turn, *, is_last: bool) -> str:
        """What a stream has before its next event, where its format has room for that."""
        return turn.padding

    def after_request(self, seen: Seen) -> None:
        seen.is_open = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.federation and request.path == "/v1/oauth/token":
            return await self.federation(request)
        raw = await request.content.read()
        if request.path == "/token":
            return web.json_response({"access_token": OAUTH_TOKEN})
        self.received.append(
            seen := Seen(request.method, request.raw_path, request.headers, raw, json.loads(raw or "{}"))
        )
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if key := wrong_credential(request, raw, self.issued):
                return _error(401, f"Incorrect API key provided: {key}")
            for dialect in DIALECTS if request.method == "POST" else ():
                if (in_path := dialect.route(request.rel_url)) is not None:
                    seen.dialect, seen.body = dialect, seen.body | in_path
                    return await self._generate(request, seen)
            await self._goes_on(request, seen, turn_in(seen.headers) or self.default)
            return self._serve_free(request.rel_url.raw_path, seen.body)
        except (asyncio.CancelledError, ConnectionError):
            seen.was_cancelled = True
            return web.Response()
        finally:
            self.in_flight -= 1
            self.after_request(seen)

    async def _generate(self, request: web.BaseRequest, seen: Seen) -> web.StreamResponse:
        dialect, body, turn = seen.dialect, seen.body, self.turn_for(seen)
        if problem := _problem(seen, turn):
            return _error(400, problem)
        status = 529 if turn.error and not body.get("stream") else turn.status
        if status == 200 or turn.billed:
            answer = self._accept(seen, turn)
        await asyncio.sleep(turn.delay)
        if status != 200:
            return _error(status, "the provider has a problem", turn.code)
        if not await self._goes_on(request, seen, turn):
            return web.Response()
        if body.get("stream"):
            return await self._stream(request, seen, answer)
        await asyncio.sleep(turn.stall)
        return web.json_response(dialect.whole(answer) | turn.says, headers=_REQUEST_ID)

    def _accept(self, seen: Seen, turn: Turn) -> Answer:
        body = seen.body
        prompt = self._cache.read(seen.model, self._prompt(seen.dialect, body), seen.dialect.caching(seen.raw))
        answer = Answer(f"{len(self.responses) + 1:04}", seen, turn, prompt)
        self.responses[f"resp_{answer.id}"] = answer
        pays_as_it_goes = body.get("stream") and not (body.get("background") or turn.bills_after_hang_up)
        seen.usage = replace(answer.usage, output=0) if pays_as_it_goes else replace(answer.usage)
        seen.price = look_up(self._prices, seen.model)
        return answer

    def _prompt(self, dialect: Dialect, body: dict) -> Iterator[Counted]:
        if previous := self.responses.get(body.get("previous_response_id")):
            yield previous.id, previous.usage.tokens
        yield from self._tokenizer(dialect.tools(body), dialect.prompt(body))

    async def _goes_on(self, request: web.BaseRequest, seen: Seen, turn: Turn) -> bool:
        if seen.events_sent == turn.hang_after:
            await self.release.wait()
        if seen.events_sent == turn.drop_after:
            request.transport.close()
        return seen.events_sent not in (turn.drop_after, turn.end_after)

    async def _stream(self, request: web.BaseRequest, seen: Seen, answer: Answer) -> web.StreamResponse:
        dialect, turn = seen.dialect, answer.turn
        opening = list(dialect.opening(answer))
        events = [*opening, *([(dialect.failure(answer), 0)] if turn.error else dialect.closing(answer))]
        if turn.error_after is not None and turn.error_after < len(events):
            events[turn.error_after :] = [(dialect.error("overloaded_error", f"overloaded for {KEY}"), 0)]
        response = web.StreamResponse(headers={"Content-Type": dialect.stream_type, **_REQUEST_ID})
        await response.prepare(request)
        for number, (event, tokens) in enumerate(events):
            if number == len(opening):
                await asyncio.sleep(turn.stall)
            padding = self.before_event(seen, turn, is_last=number == len(events) - 1)
            seen.usage.output = min(answer.usage.output, seen.usage.output + tokens)
            await response.write(dialect.frame(event, padding))
            seen.events_sent += 1
            await asyncio.sleep(turn.pace)
            if not await self._goes_on(request, seen, turn):
                break
        with suppress(ConnectionError):
            await response.write_eof()
        return response

    def _serve_free(self, path: str, body: dict) -> web.Response:
        for dialect in DIALECTS:
            if dialect.counting and re.fullmatch(dialect.counting, path):
                tokens = sum(tokens for _, tokens in self._prompt(dialect, dialect.to_count(body)))
                return web.json_response({dialect.count_member: tokens})
        match re.sub(f"^{OPENAI_BASE}", "", path).split("/"):
            case ["models"]:
                return web.json_response(
                    {"object": "list", "data": [{"id": name} for name in LIST_PRICES if name != "*"]}
                )
            case ["alpha", "search"] | ["files"] | ["realtime", "client_secrets"]:
                return web.json_response({"data": []})
            case ["images", "generations"]:
                return web.json_response({"created": 1, "data": [{"b64_json": "cGl4ZWxz"}]})
            case ["responses", response_id, *action] if answer := self.responses.get(response_id):
                if action == ["cancel"] and answer.status == "completed":
                    return _error(400, "Cannot cancel a completed response.")
                if action == ["cancel"]:
                    answer.status = "cancelled"
                return web.json_response(RESPONSES.stored(answer))
        return _error(404, "no such endpoint")


def _problem(seen: Seen, turn: Turn) -> str | None:
    if complaints := [text for member, text in turn.rejects.items() if member in seen.body]:
        return complaints[0]
    if seen.cap is not None and seen.cap < seen.dialect.least_cap:
        return f"a cap of {seen.cap} is below the minimum"
    if (seen.cap or 0) > (most := look_up(MOST_OUTPUT, seen.model)):
        return seen.dialect.too_large.format(cap=seen.cap, most=most)
    return seen.dialect.problem(seen.body)


def _error(status: int, message: str, code: str | None = None) -> web.Response:
    error = {"type": "api_error", "message": message, "code": code}
    return web.json_response({"type": "error", "error": error}, status=status)
