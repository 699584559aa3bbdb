"""OpenAI's Chat Completions API."""

from tests.support.provider.script import Answer, Seen, pieces, text_of

CHARGES_CACHE_WRITES = False


def prompt(body):
    return [*body.get("tools", ()), *body["messages"]]


def is_cached(seen: Seen):
    return True


def cap(body):
    return body.get("max_completion_tokens") or body.get("max_tokens")


def user_text(body):
    return "\n".join(text_of(message["content"]) for message in body["messages"] if message["role"] == "user")


def results(body):
    return {one["tool_call_id"]: text_of(one["content"]) for one in body["messages"] if one["role"] == "tool"}


def whole(answer: Answer, seen: Seen):
    calls = [_call(id, use.name, use.text) for id, use in answer.uses.items()]
    message = {"role": "assistant", "content": answer.text} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
    return _head(answer, seen) | {"object": "chat.completion", "choices": [choice], "usage": _usage(seen)}


def opening(answer: Answer, seen: Seen):
    """Each event, with the output that it carries."""
    for piece in ["", *pieces(answer.text)]:
        yield _chunk(answer, seen, {"role": "assistant", "content": piece}), piece


def closing(answer: Answer, seen: Seen):
    if answer.error:
        yield {"error": {"type": answer.error, "message": "as scripted"}}, ""
        return
    for index, (id, use) in enumerate(answer.uses.items()):
        yield _chunk(answer, seen, {"tool_calls": [{"index": index, **_call(id, use.name, "")}]}), ""
        for piece in pieces(use.text, 8):
            yield _chunk(answer, seen, {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}), piece
    yield _chunk(answer, seen, {}, _finish_reason(answer)), ""
    if seen.body.get("stream_options", {}).get("include_usage"):
        yield _chunk(answer, seen, {}) | {"choices": [], "usage": _usage(seen)}, ""
    yield "[DONE]", ""


def _head(answer, seen):
    return {"id": f"chatcmpl-{answer.id}", "created": 1, "model": seen.body["model"]}


def _chunk(answer, seen, delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return _head(answer, seen) | {"object": "chat.completion.chunk", "choices": [choice]}


def _call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _finish_reason(answer):
    return "length" if answer.is_capped else "tool_calls" if answer.uses else "stop"


def _usage(seen):
    return {
        "prompt_tokens": seen.input + seen.cache_read,
        "prompt_tokens_details": {"cached_tokens": seen.cache_read},
        "completion_tokens": seen.output,
        "total_tokens": seen.tokens,
    }
