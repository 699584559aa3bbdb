import asyncio
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase

from aiohttp import web

from tests.support.provider import chat, gemini, messages, responses
from tests.support.provider.script import BYTES_PER_TOKEN, Answer, Seen, Turn, tokens_in

KEY = "a-made-up-key"
_APIS = {"/v1/messages": messages, "/v1/responses": responses, "/v1/chat/completions": chat}
_GEMINI = re.compile(r"/v1beta/models/(.+):(streamG|g)enerateContent")
_LAST_WORD = Turn("Done.")

# A function gets the request that it is to answer.
Turns = Iterable[Turn | Callable[[Seen], Turn]]


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float = 3
    output: float = 15
    cache_read: float = 0.3
    cache_write: float = 3.75

    def of(self, seen: Seen) -> Decimal:
        return sum(Decimal(str(rate)) * getattr(seen, part) for part, rate in vars(self).items()) / 1_000_000


class ScriptedProvider:
    """`script` has the turns of each conversation, under words of its prompt. Each request takes the next, a retry too.

    A request that offers no tools, such as one for a title, takes none. `prices` are by a model's name or glob.
    """

    def __init__(self, script: Mapping[str, Turns], prices: Mapping[str, Price] | None = None) -> None:
        self.requests: list[Seen] = []
        self.unknown_routes: list[str] = []
        # What the model read of each tool call, by the call's id. Ids sort in the order of their making.
        self._results: dict[str, str] = {}
        self._script = {words: iter(turns) for words, turns in script.items()}
        self._prices = prices or {"*": Price()}
        self._cache: set[bytes] = set()

    @property
    def cost_usd(self) -> Decimal:
        return sum((seen.cost_usd for seen in self.requests), Decimal(0))

    @property
    def tokens(self) -> int:
        return sum(seen.tokens for seen in self.requests)

    @property
    def results(self) -> list[str]:
        return [text for _, text in sorted(self._results.items())]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        raw = await request.content.read()
        keys = (
            request.headers.get(name, "").split(" ")[-1] for name in ("x-api-key", "x-goog-api-key", "Authorization")
        )
        if KEY not in keys:
            return _error(401, "the key is wrong")
        if request.path == "/v1/messages/count_tokens":
            parts = messages.prompt(json.loads(raw))
            return web.json_response({"input_tokens": sum(tokens_in(_canonical(part)) for part in parts)})
        in_path = _GEMINI.fullmatch(request.path)
        if request.method != "POST" or not (api := gemini if in_path else _APIS.get(request.path)):
            self.unknown_routes.append(f"{request.method} {request.path_qs}")
            return _error(404, "there is no such route")
        self.requests.append(seen := Seen(request.path_qs, dict(request.headers), raw, json.loads(raw)))
        if in_path:
            seen.body |= {"model": in_path[1], "stream": in_path[2] == "streamG"}
        self._results |= api.results(seen.body)
        try:
            return await self._answer(request, api, seen, f"{len(self.requests):04}")
        finally:
            seen.is_open = False

    async def _answer(self, request: web.BaseRequest, api, seen: Seen, id: str) -> web.StreamResponse:
        turn = self._next_turn(api, seen)
        await asyncio.sleep(turn.delay)
        if turn.status != 200 or (turn.error and not seen.body.get("stream")):
            return _error(529 if turn.error else turn.status, "as scripted")
        answer = _within(api.cap(seen.body), turn, id)
        self._read_prompt(api, seen)
        if not seen.body.get("stream"):
            self._charge(seen, answer.text, *(use.text for use in answer.uses.values()))
            await asyncio.sleep(turn.stall)
            return web.json_response(api.whole(answer, seen))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for events, pause in (api.opening(answer, seen), turn.stall), (api.closing(answer, seen), 0):
            for event, output in events:
                self._charge(seen, output)
                await response.write(_frame(event))
            await asyncio.sleep(pause)
        return response

    def _next_turn(self, api, seen: Seen) -> Turn:
        said = api.user_text(seen.body)
        # The last, since a sub-agent may inherit its parent's conversation.
        words = max(self._script, key=said.rfind)
        if words not in said or not (seen.body.get("tools") or b'"additional_tools"' in seen.raw):
            return _LAST_WORD
        seen.conversation = words
        turn = next(self._script[words], _LAST_WORD)
        return turn if isinstance(turn, Turn) else turn(seen)

    def _read_prompt(self, api, seen: Seen) -> None:
        """The longest run of leading parts that an earlier request had comes from the cache."""
        prefix, is_cached = hashlib.sha256(seen.body["model"].encode()), api.is_cached(seen)
        for part in map(_canonical, api.prompt(seen.body)):
            prefix.update(part.encode())
            if is_cached and prefix.digest() in self._cache:
                seen.cache_read += tokens_in(part)
            elif is_cached and api.CHARGES_CACHE_WRITES:
                seen.cache_write += tokens_in(part)
            else:
                seen.input += tokens_in(part)
            if is_cached:
                self._cache.add(prefix.digest())

    def _charge(self, seen: Seen, *output: str) -> None:
        seen.output += sum(map(tokens_in, output))
        price = next(price for glob, price in self._prices.items() if fnmatchcase(seen.body["model"], glob))
        seen.cost_usd = price.of(seen)


def _within(cap: int | None, turn: Turn, id: str) -> Answer:
    if cap is not None and tokens_in(turn.text) + sum(tokens_in(use.text) for use in turn.uses) > cap:
        return Answer(id, turn.text[: cap * BYTES_PER_TOKEN], {}, True, turn.error)
    uses = {f"call_{id}_{index:02}": use for index, use in enumerate(turn.uses)}
    return Answer(id, turn.text, uses, False, turn.error)


def _canonical(part: dict) -> str:
    return json.dumps({name: value for name, value in part.items() if name != "cache_control"}, ensure_ascii=False)


def _frame(event: dict | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"type": "error", "error": {"type": "api_error", "message": message}}, status=status)
