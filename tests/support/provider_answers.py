"""What the mock providers say. Each function gives an answer whole, and as a stream's events."""

from dataclasses import dataclass


@dataclass
class Usage:
    input: int = 0
    output: int = 0
    cache_write: int = 0


def chat(answer_id, body, usage, how):
    choices, head = range(body.get("n", 1)), {"id": answer_id, "created": 1, "model": body["model"]}
    length = usage.output // len(choices)
    counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
    counts = counts | {"total_tokens": usage.input + usage.output} if how.reports_usage else None

    def events():
        chunk = head | {"object": "chat.completion.chunk"}
        for index in choices:
            for _ in range(length):
                yield chunk | {"choices": [{"index": index, "delta": {"content": how.token}, "finish_reason": None}]}
            yield chunk | {"choices": [{"index": index, "delta": {}, "finish_reason": "stop"}]}
        if counts and body.get("stream_options", {}).get("include_usage"):
            yield chunk | {"choices": [], "usage": counts}
        yield "[DONE]"

    message = {"role": "assistant", "content": "" if body.get("stream") else how.token * length}
    whole = [{"index": index, "message": message, "finish_reason": "stop"} for index in choices]
    return head | {"object": "chat.completion", "choices": whole, "usage": counts}, events()


def response_object(response_id, status, usage, word):
    response = {"id": response_id, "object": "response", "status": status, "output": [], "usage": None}
    if status != "completed":
        return response
    content = [{"type": "output_text", "text": word * usage.output, "annotations": []}]
    return response | {
        "output": [{"type": "message", "id": f"msg_{response_id}", "role": "assistant", "content": content}],
        "usage": {"input_tokens": usage.input, "output_tokens": usage.output},
    }


def responses(answer_id, body, usage, how):
    begun, done = (response_object(answer_id, status, usage, how.token) for status in ("in_progress", "completed"))

    def events():
        place = {"output_index": 0, "content_index": 0}
        yield {"type": "response.created", "response": begun}
        yield {"type": "response.output_item.added", **place, "item": done["output"][0] | {"content": []}}
        yield {"type": "response.content_part.added", **place, "part": {"type": "output_text", "text": ""}}
        for _ in range(usage.output):
            yield {"type": "response.output_text.delta", **place, "delta": how.token}
        yield {"type": "response.completed", "response": done}

    return begun if body.get("background") else done, events()


def messages(answer_id, body, usage, how):
    counts = {"input_tokens": usage.input - usage.cache_write, "cache_creation_input_tokens": usage.cache_write}
    head, written = {"id": answer_id, "type": "message", "role": "assistant"}, {"output_tokens": usage.output}

    def events():
        yield {"type": "message_start", "message": head | {"content": [], "usage": counts | {"output_tokens": 1}}}
        yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        for _ in range(usage.output):
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": how.token}}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": written}
        yield {"type": "message_stop"}

    content = [{"type": "text", "text": how.token * usage.output}]
    return head | {"content": content, "stop_reason": "end_turn", "usage": counts | written}, events()


def embeddings(answer_id, body, usage, how):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
    return {"object": "list", "data": data, "usage": {"prompt_tokens": usage.input, "total_tokens": usage.input}}, ()


ANSWERS = {"chat/completions": chat, "responses": responses, "messages": messages, "embeddings": embeddings}
