"""Gemini's generateContent, whose calls have no ids, and its embeddings."""

import json
from dataclasses import replace

from tests.support.provider.dialects.base import Dialect, text_of

_MODEL = r"/v1(?:beta1?)?(?:/projects/ours/locations/[^/]+)?(?:/publishers/google)?/models/(?P<model>.+):"


class Gemini(Dialect):
    path = _MODEL + "(?:generateContent|(?P<stream>streamGenerateContent))"
    counting = _MODEL + "countTokens"
    count_member = "totalTokens"
    thoughts = 1
    too_large = "It has a maxOutputTokens value of {cap} but the supported range is from 1 to {most}."

    def route(self, url):
        in_path = super().route(url)
        return None if in_path and in_path["stream"] and url.query.get("alt") != "sse" else in_path

    def prompt(self, body):
        return [body.get("systemInstruction", {}), *body["contents"]]

    def to_count(self, body):
        return body.get("generateContentRequest", body)

    def cap(self, body):
        return body.get("generationConfig", {}).get("maxOutputTokens")

    def thinking(self, body):
        return body.get("generationConfig", {}).get("thinkingConfig", {}).get("thinkingBudget")

    def problem(self, body):
        return None

    def user_text(self, body):
        return "\n".join(text_of(content["parts"]) for content in body["contents"] if content["role"] == "user")

    def results(self, body):
        parts = [part for content in body["contents"] for part in content["parts"] if "functionResponse" in part]
        return {f"{index:04}": json.dumps(part["functionResponse"]["response"]) for index, part in enumerate(parts)}

    def usage(self, usage):
        return {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.thoughts,
            "thoughtsTokenCount": usage.thoughts,
            "totalTokenCount": usage.tokens,
            "promptTokensDetails": [{"modality": "TEXT", "tokenCount": usage.input}],
        }

    def whole(self, answer):
        return self._last(answer, [{"text": answer.text}])

    def opening(self, answer):
        """Each chunk has a running total. The thoughts come before the first word."""
        written = 0
        for text, tokens in answer.pieces:
            tokens += 0 if written else answer.usage.thoughts
            written += tokens
            yield self._chunk(answer, [{"text": text}], replace(answer.usage, output=written)), tokens

    def closing(self, answer):
        written = sum(tokens for _, tokens in answer.pieces)
        yield self._last(answer, []), answer.usage.output - written

    def error(self, kind, message):
        return {"error": {"code": 503, "status": kind, "message": message}}

    def frame(self, event, padding):
        return f"{padding}data: {json.dumps(event)}\r\n\r\n".encode()

    def _last(self, answer, parts):
        parts = [*parts, *({"functionCall": {"name": use.name, "args": use.arguments}} for use in answer.uses.values())]
        reason = "MAX_TOKENS" if answer.is_capped else "STOP"
        return self._chunk(answer, parts or [{"text": ""}], answer.usage, finishReason=reason)

    def _chunk(self, answer, parts, usage, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        return {"responseId": answer.id, "candidates": [candidate], "usageMetadata": self.reported(answer, usage)}


class GeminiEmbeddings(Dialect):
    path = _MODEL + "(?:embedContent|batchEmbedContents|predict)"
    writes = False

    def prompt(self, body):
        return [body.get(name) for name in ("content", "requests", "instances")]

    def usage(self, usage):
        return {"promptTokenCount": usage.input}

    def whole(self, answer):
        vector, usage = {"values": [0.5, 0.25]}, self.reported(answer)
        if "instances" in answer.body:
            statistics = {"token_count": (usage or {}).get("promptTokenCount")}
            return {"predictions": [{"embeddings": vector | {"statistics": statistics}}]}
        vectors = {"embedding": vector} if "content" in answer.body else {"embeddings": [vector]}
        return vectors | {"usageMetadata": usage}
