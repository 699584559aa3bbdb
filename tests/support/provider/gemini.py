"""Gemini's generateContent, whose calls have no ids."""

import json

from tests.support.provider.script import Answer, Seen, pieces, text_of

CHARGES_CACHE_WRITES = False


def prompt(body):
    return [*body.get("tools", ()), body.get("systemInstruction", {}), *body["contents"]]


def is_cached(seen: Seen):
    return True


def cap(body):
    return body.get("generationConfig", {}).get("maxOutputTokens")


def user_text(body):
    return "\n".join(text_of(content["parts"]) for content in body["contents"] if content["role"] == "user")


def results(body):
    parts = [part for content in body["contents"] for part in content["parts"] if "functionResponse" in part]
    return {f"{index:04}": json.dumps(part["functionResponse"]["response"]) for index, part in enumerate(parts)}


def whole(answer: Answer, seen: Seen):
    return _last(answer, seen, [{"text": answer.text}])


def opening(answer: Answer, seen: Seen):
    """Each event, with the output that it carries."""
    for piece in pieces(answer.text):
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}]}, piece


def closing(answer: Answer, seen: Seen):
    if answer.error:
        yield {"error": {"code": 503, "status": answer.error, "message": "as scripted"}}, ""
        return
    yield {"responseId": answer.id}, "".join(use.text for use in answer.uses.values())
    yield _last(answer, seen, []), ""


def _last(answer, seen, parts):
    parts = [*parts, *({"functionCall": {"name": use.name, "args": use.arguments}} for use in answer.uses.values())]
    reason = "MAX_TOKENS" if answer.is_capped else "STOP"
    usage = {
        "promptTokenCount": seen.input + seen.cache_read,
        "cachedContentTokenCount": seen.cache_read,
        "candidatesTokenCount": seen.output,
        "totalTokenCount": seen.tokens,
    }
    candidate = {"content": {"role": "model", "parts": parts or [{"text": ""}]}, "finishReason": reason}
    return {"responseId": answer.id, "candidates": [candidate], "usageMetadata": usage}
