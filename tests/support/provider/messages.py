"""Anthropic's Messages API."""

from tests.support.provider.script import Answer, Seen, pieces, text_of

CHARGES_CACHE_WRITES = True


def prompt(body):
    return [*body.get("tools", ()), *_blocks(body.get("system", [])), *_all_blocks(body)]


def is_cached(seen: Seen):
    return b'"cache_control"' in seen.raw


def cap(body):
    return body["max_tokens"]


def user_text(body):
    return "\n".join(text_of(message["content"]) for message in body["messages"] if message["role"] == "user")


def results(body):
    blocks = [block for block in _all_blocks(body) if block["type"] == "tool_result"]
    return {block["tool_use_id"]: text_of(block.get("content")) for block in blocks}


def whole(answer: Answer, seen: Seen):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    content += [_tool_use(id, use.name, use.arguments) for id, use in answer.uses.items()]
    return _message(answer, seen) | {"content": content, "stop_reason": _stop_reason(answer)}


def opening(answer: Answer, seen: Seen):
    """Each event, with the output that it carries."""
    yield {"type": "message_start", "message": _message(answer, seen)}, ""
    if answer.text:
        yield from _block(0, {"type": "text", "text": ""}, "text_delta", "text", answer.text)


def closing(answer: Answer, seen: Seen):
    if answer.error:
        yield {"type": "error", "error": {"type": answer.error, "message": "as scripted"}}, ""
        return
    for index, (id, use) in enumerate(answer.uses.items(), bool(answer.text)):
        yield from _block(index, _tool_use(id, use.name, {}), "input_json_delta", "partial_json", use.text)
    delta = {"stop_reason": _stop_reason(answer), "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": _usage(seen)}, ""
    yield {"type": "message_stop"}, ""


def _block(index, start, kind, field, text):
    yield {"type": "content_block_start", "index": index, "content_block": start}, ""
    for piece in pieces(text):
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}, piece
    yield {"type": "content_block_stop", "index": index}, ""


def _tool_use(id, name, arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def _message(answer, seen):
    head = {"id": f"msg_{answer.id}", "type": "message", "role": "assistant", "model": seen.body["model"]}
    return head | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _usage(seen)}


def _stop_reason(answer):
    return "max_tokens" if answer.is_capped else "tool_use" if answer.uses else "end_turn"


def _usage(seen):
    return {
        "input_tokens": seen.input,
        "cache_read_input_tokens": seen.cache_read,
        "cache_creation_input_tokens": seen.cache_write,
        "output_tokens": seen.output,
    }


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _all_blocks(body):
    return [block for message in body["messages"] for block in _blocks(message["content"])]
