"""OpenAI's Responses API."""

import json

from tests.support.provider.script import Answer, Seen, pieces, text_of

CHARGES_CACHE_WRITES = False


def prompt(body):
    return [*body.get("tools", ()), {"instructions": body.get("instructions")}, *_items(body)]


def is_cached(seen: Seen):
    return True


def cap(body):
    return body.get("max_output_tokens")


def user_text(body):
    said = [item for item in _items(body) if item.get("role") == "user" or item.get("type") == "agent_message"]
    # What Codex tells a sub-agent is in `encrypted_content`, just as the script has written it.
    return json.dumps([item["content"] for item in said], ensure_ascii=False)


def results(body):
    outputs = [item for item in _items(body) if item.get("type", "").endswith("_call_output")]
    return {item["call_id"]: text_of(item["output"]) for item in outputs}


def whole(answer: Answer, seen: Seen):
    output = [_message(answer)] if answer.text else []
    output += [_call(id, use) for id, use in answer.uses.items()]
    ending = {"status": "completed"}
    if answer.is_capped:
        ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    usage = {
        "input_tokens": seen.input + seen.cache_read,
        "input_tokens_details": {"cached_tokens": seen.cache_read},
        "output_tokens": seen.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": seen.tokens,
    }
    return _response(answer, seen) | ending | {"output": output, "usage": usage}


def opening(answer: Answer, seen: Seen):
    """Each event, with the output that it carries."""
    yield {"type": "response.created", "response": _response(answer, seen)}, ""
    if answer.text:
        yield from _item(0, _message(answer), {"content": []}, "output_text", answer.text)


def closing(answer: Answer, seen: Seen):
    if answer.error:
        failure = {"status": "failed", "error": {"code": answer.error, "message": "as scripted"}}
        yield {"type": "response.failed", "response": _response(answer, seen) | failure}, ""
        return
    for index, (id, use) in enumerate(answer.uses.items(), bool(answer.text)):
        item = _call(id, use)
        field = "input" if "input" in item else "arguments"
        yield from _item(index, item, {field: ""}, f"{item['type']}_{field}", use.text)
    response = whole(answer, seen)
    yield {"type": f"response.{response['status']}", "response": response}, ""


def _item(index, item, emptied, kind, text):
    begun = item | emptied | {"status": "in_progress"}
    yield {"type": "response.output_item.added", "output_index": index, "item": begun}, ""
    place = {"output_index": index, "content_index": 0, "item_id": item["id"]}
    for piece in pieces(text):
        yield {"type": f"response.{kind}.delta", **place, "delta": piece}, piece
    yield {"type": "response.output_item.done", "output_index": index, "item": item}, ""


def _response(answer, seen):
    head = {"id": f"resp_{answer.id}", "object": "response", "created_at": 1, "model": seen.body["model"]}
    return head | {"status": "in_progress", "output": [], "usage": None}


def _message(answer):
    content = [{"type": "output_text", "text": answer.text, "annotations": []}]
    return {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "status": "completed", "content": content}


def _call(id, use):
    kind, field = ("custom_tool_call", "input") if isinstance(use.arguments, str) else ("function_call", "arguments")
    item = {"type": kind, "id": f"item_{id}", "call_id": id, "name": use.name, field: use.text, "status": "completed"}
    return item | ({"namespace": use.namespace} if use.namespace else {})


def _items(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
