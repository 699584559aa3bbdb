"""OpenAI's Chat Completions and embeddings."""

from tests.support.provider.bill import DEPLOYMENT
from tests.support.provider.dialects.base import OPENAI_BASE, Dialect, text_of
from tests.support.provider.seen import argument_pieces


class Chat(Dialect):
    path = OPENAI_BASE + "chat/completions"

    def prompt(self, body):
        return body["messages"]

    def cap(self, body):
        """Like some compatible servers, it ignores `max_completion_tokens` for models that are not OpenAI's."""
        is_openais = body["model"].startswith("gpt-") or body["model"] == DEPLOYMENT
        return (body.get("max_completion_tokens") if is_openais else None) or body.get("max_tokens")

    def results(self, body):
        return {one["tool_call_id"]: text_of(one["content"]) for one in body["messages"] if one["role"] == "tool"}

    def usage(self, usage):
        return {
            "prompt_tokens": usage.input,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "completion_tokens": usage.output,
            "total_tokens": usage.tokens,
        }

    def whole(self, answer):
        calls = [_call(id, use.name, use.text) for id, use in answer.uses.items()]
        message = {"role": "assistant", "content": answer.text} | ({"tool_calls": calls} if calls else {})
        choice = {"message": message, "finish_reason": _finish_reason(answer)}
        choices = [{"index": index, **choice} for index in range(answer.choices)]
        return _head(answer) | {"object": "chat.completion", "choices": choices, "usage": self.reported(answer)}

    def opening(self, answer):
        for choice in range(answer.choices):
            for number, (text, tokens) in enumerate(answer.pieces or [("", 0)]):
                yield _chunk(answer, choice, ({} if number else {"role": "assistant"}) | {"content": text}), tokens

    def closing(self, answer):
        for choice in range(answer.choices):
            for index, (id, use) in enumerate(answer.uses.items()):
                yield _chunk(answer, choice, {"tool_calls": [{"index": index, **_call(id, use.name, "")}]}), 0
                for text, tokens in argument_pieces(use.text):
                    call = {"index": index, "function": {"arguments": text}}
                    yield _chunk(answer, choice, {"tool_calls": [call]}), tokens
            yield _chunk(answer, choice, {}, _finish_reason(answer)), 0
        if answer.body.get("stream_options", {}).get("include_usage") and (usage := self.reported(answer)):
            yield _chunk(answer, 0, {}) | {"choices": [], "usage": usage}, 0
        yield "[DONE]", 0

    def error(self, kind, message):
        return {"error": {"type": kind, "message": message}}


class Embeddings(Dialect):
    path = OPENAI_BASE + "embeddings"
    writes = False

    def prompt(self, body):
        return [body["input"]]

    def usage(self, usage):
        return {"prompt_tokens": usage.input, "total_tokens": usage.input}

    def whole(self, answer):
        data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
        return {"object": "list", "data": data, "usage": self.reported(answer)}


def _head(answer):
    return {"id": f"chatcmpl-{answer.id}", "created": 1, "model": answer.body["model"]}


def _chunk(answer, index, delta, finish_reason=None):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
    return _head(answer) | {"object": "chat.completion.chunk", "choices": [choice]}


def _call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _finish_reason(answer):
    return "length" if answer.is_capped else "tool_calls" if answer.uses else "stop"
