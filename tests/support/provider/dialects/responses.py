"""OpenAI's Responses API."""

import json

from tests.support.provider.dialects.base import OPENAI_BASE, Dialect, text_of
from tests.support.provider.seen import argument_pieces


class Responses(Dialect):
    path = OPENAI_BASE + "responses(?:/compact)?"
    counting = OPENAI_BASE + "responses/input_tokens"
    least_cap = 16
    too_large = "max_output_tokens is too large: {cap}. This model supports at most {most}."

    def prompt(self, body):
        return [{"text": body.get("instructions")}, *_items(body)]

    def cap(self, body):
        return body.get("max_output_tokens")

    def user_text(self, body):
        said = [item for item in _items(body) if item.get("role") == "user" or item.get("type") == "agent_message"]
        # What Codex tells a sub-agent is in `encrypted_content`, just as the script has written it.
        return json.dumps([item["content"] for item in said], ensure_ascii=False)

    def results(self, body):
        outputs = [item for item in _items(body) if item.get("type", "").endswith("_call_output")]
        return {item["call_id"]: text_of(item["output"]) for item in outputs}

    def usage(self, usage):
        return {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.thoughts},
            "total_tokens": usage.tokens,
        }

    def whole(self, answer):
        return _begun(answer) if answer.body.get("background") else self._finished(answer)

    def stored(self, answer):
        return self._finished(answer) if answer.status == "completed" else _begun(answer) | {"status": answer.status}

    def opening(self, answer):
        yield {"type": "response.created", "response": _begun(answer)}, 0
        if answer.pieces:
            message = _message(answer)
            yield _added(0, message | {"content": []}), 0
            part = message["content"][0] | {"text": ""}
            yield {"type": "response.content_part.added", **_place(0, message), "part": part}, 0
            yield from _filled(0, message, "output_text", answer.pieces)

    def closing(self, answer):
        for index, (id, use) in enumerate(answer.uses.items(), int(bool(answer.pieces))):
            item = _call(id, use)
            field = "input" if "input" in item else "arguments"
            yield _added(index, item | {field: ""}), 0
            yield from _filled(index, item, f"{item['type']}_{field}", argument_pieces(use.text))
        response = self._finished(answer)
        yield {"type": f"response.{response['status']}", "response": response}, 0

    def failure(self, answer):
        failed = {"status": "failed", "error": {"code": answer.turn.error, "message": "as scripted"}}
        return {"type": "response.failed", "response": _begun(answer) | failed}

    def _finished(self, answer):
        output = [_message(answer)] if answer.pieces else []
        output += [_call(id, use) for id, use in answer.uses.items()]
        ending = {"status": "completed"}
        if answer.is_capped:
            ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return _begun(answer) | ending | {"output": output, "usage": self.reported(answer)}


def _added(index, item):
    return {"type": "response.output_item.added", "output_index": index, "item": item | {"status": "in_progress"}}


def _filled(index, item, kind, pieces):
    for text, tokens in pieces:
        yield {"type": f"response.{kind}.delta", **_place(index, item), "delta": text}, tokens
    yield {"type": "response.output_item.done", "output_index": index, "item": item}, 0


def _place(index, item):
    return {"output_index": index, "content_index": 0, "item_id": item["id"]}


def _begun(answer):
    head = {"id": f"resp_{answer.id}", "object": "response", "created_at": 1, "model": answer.body["model"]}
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
