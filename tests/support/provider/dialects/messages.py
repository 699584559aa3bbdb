"""Anthropic's Messages API."""

from dataclasses import replace

from tests.support.provider.dialects.base import Dialect, text_of
from tests.support.provider.prompts import Caching
from tests.support.provider.seen import argument_pieces

_VERTEX = "/v1/projects/ours/locations/[^/]+/publishers/anthropic/models/"


class Messages(Dialect):
    # Anthropic's and Foundry's, or Vertex's.
    path = f"(?:/anthropic)?/v1/messages|{_VERTEX}(?P<model>claude[^/]+):(?:rawPredict|streamRawPredict)"
    counting = f"(?:/anthropic)?/v1/messages/count_tokens|{_VERTEX}count-tokens:rawPredict"
    too_large = "max_tokens: {cap} > {most}, which is the maximum allowed number of output tokens"

    def prompt(self, body):
        parts = [*_blocks(body.get("system", []))]
        for message in body["messages"]:
            parts += [{"role": message["role"]}, *_blocks(message["content"])]
        return parts

    def caching(self, raw):
        return Caching.MARKED if b'"cache_control"' in raw else Caching.NONE

    def cap(self, body):
        return body.get("max_tokens")

    def problem(self, body):
        return super().problem(body) if "max_tokens" in body else "max_tokens is required"

    def results(self, body):
        blocks = [block for block in self.prompt(body) if block.get("type") == "tool_result"]
        return {block["tool_use_id"]: text_of(block.get("content")) for block in blocks}

    def usage(self, usage):
        return {
            "input_tokens": usage.uncached,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_creation": {"ephemeral_5m_input_tokens": usage.cache_write, "ephemeral_1h_input_tokens": 0},
            "output_tokens": usage.output,
            "service_tier": "standard",
        }

    def whole(self, answer):
        content = [{"type": "text", "text": answer.text}] if answer.pieces else []
        content += [_tool_use(id, use.name, use.arguments) for id, use in answer.uses.items()]
        return _message(answer) | {
            "content": content,
            "stop_reason": stop_reason(answer),
            "usage": self.reported(answer),
        }

    def opening(self, answer):
        usage = self.reported(answer, replace(answer.usage, output=min(1, answer.usage.output)))
        yield {"type": "message_start", "message": _message(answer) | {"usage": usage}}, 0
        if answer.pieces:
            yield from _block(0, {"type": "text", "text": ""}, "text_delta", "text", answer.pieces)

    def closing(self, answer):
        for index, (id, use) in enumerate(answer.uses.items(), int(bool(answer.pieces))):
            start = _tool_use(id, use.name, {})
            yield from _block(index, start, "input_json_delta", "partial_json", argument_pieces(use.text))
        delta = {"stop_reason": stop_reason(answer), "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": self.final_usage(answer)}, 0
        yield {"type": "message_stop"}, 0

    def final_usage(self, answer):
        return self.reported(answer)


def stop_reason(answer):
    return "max_tokens" if answer.is_capped else "tool_use" if answer.uses else "end_turn"


def _block(index, start, kind, field, pieces):
    yield {"type": "content_block_start", "index": index, "content_block": start}, 0
    for text, tokens in pieces:
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: text}}, tokens
    yield {"type": "content_block_stop", "index": index}, 0


def _tool_use(id, name, arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def _message(answer):
    head = {"id": f"msg_{answer.id}", "type": "message", "role": "assistant", "model": answer.body["model"]}
    return head | {"content": [], "stop_reason": None, "stop_sequence": None}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
