"""Google's Gemini API, and the same models on Vertex."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.text import clip
from curfew.api.wire.base import encode
from curfew.rules.dialects.base import (
    METHODS_WITHOUT_BODY,
    CapPlaces,
    Content,
    Count,
    Dialect,
    Endpoint,
    Intent,
    Route,
    RouteAccess,
    ToolResult,
    Wording,
    other_route,
    segments_of,
    tier_of,
    vertex_tier,
)
from curfew.rules.dialects.document import Document, elements
from curfew.rules.dialects.keys import fold
from curfew.rules.dialects.reading import NOTHING, Reading, Step, ToolUse, as_object, reader, text_bytes
from curfew.rules.dialects.usage import BilledUsage, UsageFields, count_at, extract

_STATUSES = {
    400: "INVALID_ARGUMENT",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    426: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_PATH = re.compile(r"v1(?:alpha|beta)?\d*/(?:projects/[^/]+/locations/[^/]+/)?(.*)")
_COUNTED = ("contents", "tools", "systemInstruction", "system_instruction", "generationConfig", "generation_config")
_FORMAT = "sse|json(;enum-encoding=int)?"
# As `fold` gives them: the tools that cost only their tokens, and the searches, which an answer tells of.
_WITHOUT_OWN_FEE = (
    *("functiondeclarations", "codeexecution", "computeruse", "filesearch", "mcpservers", "urlcontext"),
    *("googlesearch", "googlesearchretrieval"),
)
_BY_MODALITY = ("promptTokens", "promptToken", "cacheTokens", "candidatesTokens", "toolUsePromptTokens")


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def _spelling(document: Document, name: str) -> str:
    """Google's JSON takes each name in two spellings. This is the one in use."""
    return other if (other := _snake_case(name)) in document.members else name


def _object(document: Document, name: str) -> Document:
    return document.object(_spelling(document, name))


class _FunctionCall(msgspec.Struct):
    id: str = ""
    name: str = ""
    args: Raw = NOTHING


class _Part(msgspec.Struct, rename="camel"):
    text: Raw = NOTHING
    function_call: _FunctionCall | None = None


class _Content(msgspec.Struct):
    parts: list[_Part] = []


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: Any = None
    grounding_metadata: dict[str, Any] | None = None


class _Answer(msgspec.Struct, rename="camel"):
    """An answer, or a chunk of its stream."""

    response_id: str = ""
    error: Any = None
    candidates: list[_Candidate] = []
    prompt_feedback: dict[str, Any] = {}
    usage_metadata: Any = None
    # Vertex's embeddings.
    predictions: list["_Answer"] = []
    embeddings: Raw = NOTHING
    statistics: dict[str, Any] = {}


_read = reader(_Answer)


class GeminiReading(Reading):
    fields = UsageFields(
        "promptTokenCount",
        "candidatesTokenCount",
        "totalTokenCount",
        others="cachedContentTokenCount thoughtsTokenCount toolUsePromptTokenCount "
        + " ".join(f"{name}Details.tokenCount" for name in _BY_MODALITY),
    )

    def __init__(self, model: str, candidates: int = 1, paid_tools: Collection[str] = ()) -> None:
        """An answer does not show how often `paid_tools` were used, so each counts once."""
        super().__init__()
        self._model, self._unfinished, self._calls = model, candidates, 0
        self.paid_tools.update(paid_tools)

    def whole(self, data: bytes) -> None:
        # Without `alt=sse`, a stream is one JSON list.
        try:
            chunks = elements(Raw(data.strip()))
        except (msgspec.DecodeError, RecursionError):
            return
        for chunk in chunks:
            self._follow(_read(chunk))
        self.has_final_usage = bool(self.reported)

    def frame(self, name: bytes, data: bytes) -> Step:
        self._follow(_read(data))
        return Step.SEND

    def parts(self, counts: dict[str, Any]) -> list[BilledUsage]:
        # Embeddings spell it without the `s`.
        by_modality = {"promptTokensDetails": counts.get("promptTokenDetails", [])}
        return [BilledUsage(extract("google", "default", {"usageMetadata": by_modality | counts}))]

    def _follow(self, answer: _Answer) -> None:
        if answer.error:
            self.fail()
        for candidate in answer.candidates:
            self._unfinished -= bool(candidate.finish_reason)
            queries = (candidate.grounding_metadata or {}).get("webSearchQueries")
            if queries and isinstance(queries, list):
                # Before Gemini 3, a grounded prompt was one fee however often it searched.
                self.note_paid("web_searches", 1 if re.search(r"gemini-[12]", self._model) else len(queries))
            for part in candidate.content.parts if candidate.content else ():
                self._follow_part(part, answer.response_id)
        if answer.predictions:
            tokens = (count_at(_read(one.embeddings).statistics, "token_count") for one in answer.predictions)
            answer.usage_metadata = {"promptTokenCount": sum(tokens)}
        # Each chunk has a running total, and nothing marks the last but the end of the stream.
        self.is_blocked |= "blockReason" in answer.prompt_feedback and not self.content_bytes
        self.is_finished |= self._unfinished <= 0 or self.is_blocked
        if usage := as_object(answer.usage_metadata):
            self.reported, self.has_final_usage = usage, self.is_finished
            self.tier |= tier_of(service_tier=usage.get("serviceTier"))
            if isinstance(traffic := usage.get("trafficType"), str):
                told = traffic.removeprefix("ON_DEMAND_").removeprefix("TRAFFIC_TYPE_")
                self.tier |= tier_of(platform="vertex", service_tier=told)

    def _follow_part(self, part: _Part, response_id: str) -> None:
        self.content_bytes += text_bytes(part.text)
        if call := part.function_call:
            self._calls += 1
            self.content_bytes += len(call.args)
            # A call may have no id, and its result then has only its name.
            call_id = call.id or f"{call.name}#{response_id or id(self)}#{self._calls}"
            self.tool_uses.append(ToolUse(call_id, call.name, bytearray(call.args)))


class Generation(Endpoint):
    items = "contents"
    settings = ("safetySettings", "safety_settings", "labels", "serviceTier", "service_tier")
    nested = ("parts", "content", "systemInstruction", "system_instruction", "functionResponse", "function_response")

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        config = _object(request, "generationConfig")
        has_media = _spelling(config, "responseModalities") in config or "image" in model or "tts" in model
        return Intent(
            model=model,
            delegates_by="routingConfig" if _spelling(config, "routingConfig") in config else "",
            choices=max(1, config.count(_spelling(config, "candidateCount")) or 1),
            is_streamed=route.is_streamed,
            # Gemini shows that it has searched only once it is done.
            is_open_ended=any(_spelling(request, name) in request for name in ("cachedContent", "continuationToken"))
            or any(map(_is_hosted, self.tools(request))),
            tier=tier_of(service_tier=request.text(_spelling(request, "serviceTier"))),
            unused_rates=("cache_write", *(() if has_media else ("output_audio", "output_image", "output_video"))),
        )

    def classify(self, part: Document) -> Content:
        for name in ("inlineData", "fileData"):
            if _spelling(part, name) in part:
                media = _object(part, name)
                is_image = media.text(_spelling(media, "mimeType")).startswith("image/")
                return Content.IMAGE if is_image else Content.UNSEEN
        return Content.TEXT

    def cap_places(self, request: Document, intent: Intent) -> CapPlaces | None:
        config = request.object(name := _spelling(request, "generationConfig"))
        thinking = config.object(inner := _spelling(config, "thinkingConfig"))
        return CapPlaces(
            caps=((name, _spelling(config, "maxOutputTokens")),),
            thinking=((name, inner, _spelling(thinking, "thinkingBudget")),),
            least_thinking=512,
            must_fit_thinking=False,
        )

    def reading(self, request: Document, intent: Intent) -> Reading:
        tools = {name for tool in self.tools(request) for name in tool.members if fold(name) not in _WITHOUT_OWN_FEE}
        return GeminiReading(intent.model, intent.choices, tools)

    def count(self, request: Document, route: Route) -> Count | None:
        path = re.sub(r"(:|%3[aA])\w+$", ":countTokens", route.path)
        body: dict[str, Any] = {name: raw for name, raw in request.members.items() if name in _COUNTED}
        if "/publishers/" not in path:
            body = {"generateContentRequest": {"model": f"models/{route.model}", **body}}
        return Count(Route(name="countTokens", path=path), encode(body), "totalTokens")

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        for part in item.objects("parts"):
            if name := (result := _object(part, "functionResponse")).text("name"):
                given = result.text("id")
                unnamed = (call_id for call_id in awaited if call_id.startswith(f"{name}#"))
                call_id = given if given in awaited else next(unnamed, given)
                yield ToolResult(call_id, result.raw("response"), "error" in result.keys_of("response"))


def _is_hosted(tool: Document) -> bool:
    return bool(tool.members.keys() - {"functionDeclarations", "function_declarations"})


class Embedding(Generation):
    items = "requests"
    is_batch = True

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        return Intent(model=model, unused_rates=("cache_write",))

    def cap_places(self, request: Document, intent: Intent) -> None:
        return None

    def reading(self, request: Document, intent: Intent) -> Reading:
        return GeminiReading(intent.model, candidates=0)

    def count(self, request: Document, route: Route) -> Count | None:
        return None


class Gemini(Dialect):
    sellers = ("google",)
    metered = "generateContent, streamGenerateContent, embedContent, batchEmbedContents"
    query = {"alt": _FORMAT, "$alt": _FORMAT, "key": r"[\w.-]*", "prettyPrint": "false", "$prettyPrint": "false"}
    # Like `?fields=`, it can take the usage out of an answer.
    refused_headers = ("X-Goog-FieldMask",)
    tier_headers = {"X-Vertex-AI-LLM-Shared-Request-Type": "service_tier"}

    def default_url(self) -> str:
        return "https://generativelanguage.googleapis.com"

    def variables(self, url: str, key: str) -> dict[str, str]:
        if "/projects/" in self.root or self.root.endswith("/v1beta1") or "aiplatform." in self.url.netloc:
            # With a key the clients look for no credentials of their own, and the project is the URL's.
            # google-genai reads Vertex's URL only where it is told in code to use Vertex.
            urls = dict.fromkeys(("GOOGLE_VERTEX_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), url)
            return urls | {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": key}
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key}

    def key_header(self) -> tuple[str, str]:
        return "X-Goog-Api-Key", ""

    def route(self, method: str, path: str) -> Route | None:
        segments_of(path)
        if not (match := _PATH.fullmatch(path)):
            return None
        # A URL that names a version, and on Vertex a project, stands for the agent's.
        path = f"{self.root}/{match[1] if re.search(r'/v1[a-z0-9]*(/|$)', self.root) else path}"
        segments = segments_of(match[1].removeprefix("publishers/google/"))
        model, _, verb = segments[-1].rpartition(":")
        if method in METHODS_WITHOUT_BODY and (model or "operations" in segments):
            # Below `models`, but no list of them.
            return replace(other_route(method, segments, path), access=RouteAccess.FREE)
        if method != "POST" or len(segments) != 2 or segments[0] != "models":
            return other_route(method, segments, path)
        metered = Route(name=verb, path=path, model=model, tier=vertex_tier(path) if "/publishers/" in path else {})
        if verb in ("generateContent", "streamGenerateContent"):
            return replace(metered, endpoint=Generation(), is_streamed=verb[0] == "s")
        if verb in ("embedContent", "batchEmbedContents") or (verb == "predict" and "embedding" in model):
            return replace(metered, endpoint=Embedding())
        access = RouteAccess.ESSENTIAL if verb in ("countTokens", "computeTokens") else RouteAccess.UNMETERED
        return Route(name=clip(verb, 64), path=path, access=access)

    def error(self, status: int, message: str, code: str | None) -> Wording:
        details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code, "domain": "curfew.dev"}]
        error = {"code": status, "message": message, "status": _STATUSES[status], "details": details if code else []}
        body = encode({"error": error})
        return Wording(status, body, b"data: %b\n\n" % body)


DIALECT = Gemini
