"""Google's Gemini API, and the same models on Vertex."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.text import clip
from curfew.api.wire.base import encode
from curfew.rules.dialects.base import (
    METHODS_WITHOUT_BODY,
    NO_OUTPUT,
    Cap,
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
)
from curfew.rules.dialects.document import Document, elements
from curfew.rules.dialects.reading import (
    NOTHING,
    BilledUsage,
    Reading,
    Step,
    ToolUse,
    count_at,
    extract,
    reader,
    text_bytes,
)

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
_DEFAULT_CAP = 32_768
_SMALL_MODELS = ("gemini-1", "gemini-2.0", "gemma")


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
    usage_metadata: dict[str, Any] | None = None
    # Vertex's embeddings.
    predictions: list["_Answer"] = []
    embeddings: Raw = NOTHING
    statistics: dict[str, Any] = {}


_read = reader(_Answer)


class GeminiReading(Reading):
    def __init__(self, model: str, candidates: int = 1) -> None:
        super().__init__()
        self._model, self._unfinished = model, candidates
        self._usage: dict[str, Any] = {}
        self._searches = self._calls = 0

    def whole(self, data: bytes, headers: Mapping[str, str]) -> None:
        # Without `alt=sse`, a stream is one JSON list.
        try:
            chunks = elements(Raw(data.strip()))
        except (msgspec.DecodeError, RecursionError):
            return
        for chunk in chunks:
            self._follow(_read(chunk))
        self.has_final_usage = bool(self._usage)

    def frame(self, name: bytes, data: bytes) -> Step:
        self._follow(_read(data))
        return Step.SEND

    def usage(self) -> list[BilledUsage]:
        # Before Gemini 3, a grounded prompt was one fee however often it searched.
        searches = min(self._searches, 1) if re.match(r"gemini-[12]", self._model) else self._searches
        return [
            BilledUsage(extract("google", "default", {"usageMetadata": self._usage}) + Counter(web_searches=searches))
        ]

    def _follow(self, answer: _Answer) -> None:
        if answer.error:
            self.fail()
        for candidate in answer.candidates:
            self._unfinished -= bool(candidate.finish_reason)
            queries = (candidate.grounding_metadata or {}).get("webSearchQueries")
            self._searches = max(self._searches, len(queries) if isinstance(queries, list) else 0)
            for part in candidate.content.parts if candidate.content else ():
                self._follow_part(part, answer.response_id)
        if answer.predictions:
            tokens = (count_at(_read(one.embeddings).statistics, "token_count") for one in answer.predictions)
            answer.usage_metadata = {"promptTokenCount": sum(tokens)}
        # Each chunk has a running total, and nothing marks the last but the end of the stream.
        self.is_finished |= self._unfinished <= 0 or "blockReason" in answer.prompt_feedback
        if answer.usage_metadata:
            self._usage, self.has_final_usage = answer.usage_metadata, self.is_finished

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

    def describe(self, request: Document, route: Route, body: bytes) -> Intent:
        model, config = route.model or "", _object(request, "generationConfig")
        cap, candidates = (config.count(_spelling(config, name)) for name in ("maxOutputTokens", "candidateCount"))
        default = 8192 if model.startswith(_SMALL_MODELS) else _DEFAULT_CAP
        has_media = _spelling(config, "responseModalities") in config or "image" in model or "tts" in model
        return Intent(
            model=model,
            cap=Cap(cap if cap and cap > 0 else None, 1, max(1, candidates or 1), default),
            is_streamed=route.is_streamed,
            # Gemini shows that it has searched only once it is done.
            is_open_ended=_spelling(request, "cachedContent") in request or any(map(_is_hosted, self.tools(request))),
            tier=tier_of(service_tier=request.text(_spelling(request, "serviceTier")).lower()),
            unused_rates=() if has_media else ("output_audio", "output_image", "output_video"),
        )

    def classify(self, part: Document) -> Content:
        for name in ("inlineData", "fileData"):
            if _spelling(part, name) in part:
                media = _object(part, name)
                is_image = media.text(_spelling(media, "mimeType")).startswith("image/")
                return Content.IMAGE if is_image else Content.UNSEEN
        return Content.TEXT

    def write_cap(self, request: Document, intent: Intent, tokens: int) -> None:
        config = _object(request, "generationConfig")
        config.lower(_spelling(config, "maxOutputTokens"), tokens)
        if config.is_changed:
            request.set(_spelling(request, "generationConfig"), config)

    def reading(self, request: Document, intent: Intent) -> Reading:
        return GeminiReading(intent.model, intent.cap.choices)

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

    def describe(self, request: Document, route: Route, body: bytes) -> Intent:
        return Intent(model=route.model or "", cap=NO_OUTPUT)

    def write_cap(self, request: Document, intent: Intent, tokens: int) -> None:
        return

    def count(self, request: Document, route: Route) -> Count | None:
        return None


class Gemini(Dialect):
    sellers = ("google",)
    metered = "generateContent, streamGenerateContent, embedContent, batchEmbedContents"
    query = {"alt": _FORMAT, "$alt": _FORMAT, "key": r"[\w.-]*", "prettyPrint": "false", "$prettyPrint": "false"}
    # Like `?fields=`, it can take the usage out of an answer.
    refused_headers = ("X-Goog-FieldMask",)

    def default_url(self) -> str:
        return "https://generativelanguage.googleapis.com"

    def variables(self, url: str, key: str) -> dict[str, str]:
        if "/projects/" in self.root or "aiplatform." in self.url.netloc:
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
        if verb in ("generateContent", "streamGenerateContent"):
            return Route(name=verb, path=path, endpoint=Generation(), model=model, is_streamed=verb[0] == "s")
        if verb in ("embedContent", "batchEmbedContents") or (verb == "predict" and "embedding" in model):
            return Route(name=verb, path=path, endpoint=Embedding(), model=model)
        access = RouteAccess.ESSENTIAL if verb in ("countTokens", "computeTokens") else RouteAccess.UNMETERED
        return Route(name=clip(verb, 64), path=path, access=access)

    def error(self, status: int, message: str, code: str | None) -> Wording:
        details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code, "domain": "curfew.dev"}]
        error = {"code": status, "message": message, "status": _STATUSES[status], "details": details if code else []}
        body = encode({"error": error})
        return Wording(status, body, b"data: %b\n\n" % body)


DIALECT = Gemini
