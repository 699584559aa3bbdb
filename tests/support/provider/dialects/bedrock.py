"""Amazon Bedrock's Converse, and InvokeModel for Anthropic's models."""

import base64
import json
import struct
import zlib

from tests.support.provider.dialects.base import Dialect, text_of
from tests.support.provider.dialects.messages import Messages, stop_reason
from tests.support.provider.prompts import Caching
from tests.support.provider.seen import argument_pieces

_MODEL = "/model/(?P<model>[^/]+)/"
_STREAM_TYPE = "application/vnd.amazon.eventstream"
_METRICS = {"metrics": {"latencyMs": 1}}
_EXCEPTION = "modelStreamErrorException"


class Converse(Dialect):
    """An event is its name and its payload."""

    path = _MODEL + "converse(?P<stream>-stream)?"
    too_large = "The maximum tokens you requested exceeds the model limit of {most}."
    stream_type = _STREAM_TYPE

    def tools(self, body):
        return body.get("toolConfig", {}).get("tools", [])

    def prompt(self, body):
        return [*body.get("system", ()), *body["messages"]]

    def caching(self, raw):
        return Caching.MARKED if b'"cachePoint"' in raw else Caching.NONE

    def cap(self, body):
        return body.get("inferenceConfig", {}).get("maxTokens")

    def thinking(self, body):
        extras = body.get("additionalModelRequestFields", {})
        return (extras.get("thinking") or extras.get("reasoning_config", {})).get("budget_tokens")

    def results(self, body):
        results = [block["toolResult"] for one in body["messages"] for block in one["content"] if "toolResult" in block]
        return {result["toolUseId"]: text_of(result["content"]) for result in results}

    def usage(self, usage):
        return {
            "inputTokens": usage.uncached,
            "cacheReadInputTokens": usage.cache_read,
            "cacheWriteInputTokens": usage.cache_write,
            "cacheReadInputTokenCount": usage.cache_read,
            "cacheWriteInputTokenCount": usage.cache_write,
            "serverToolUsage": {},
            "outputTokens": usage.output,
            "totalTokens": usage.tokens,
        }

    def whole(self, answer):
        uses = [_tool_use(id, use) | {"input": use.arguments} for id, use in answer.uses.items()]
        message = {"role": "assistant", "content": [{"text": answer.text}, *({"toolUse": use} for use in uses)]}
        ending = {"stopReason": stop_reason(answer), "usage": self.reported(answer), **_METRICS}
        return {"output": {"message": message}, **ending}

    def opening(self, answer):
        yield ("messageStart", {"role": "assistant"}), 0
        for text, tokens in answer.pieces:
            yield ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}), tokens
        yield ("contentBlockStop", {"contentBlockIndex": 0}), 0

    def closing(self, answer):
        for index, (id, use) in enumerate(answer.uses.items(), 1):
            place = {"contentBlockIndex": index}
            yield ("contentBlockStart", place | {"start": {"toolUse": _tool_use(id, use)}}), 0
            for text, tokens in argument_pieces(use.text):
                yield ("contentBlockDelta", place | {"delta": {"toolUse": {"input": text}}}), tokens
            yield ("contentBlockStop", place), 0
        yield ("messageStop", {"stopReason": stop_reason(answer)}), 0
        yield ("metadata", {"usage": self.reported(answer), **_METRICS}), 0

    def error(self, kind, message):
        return _EXCEPTION, {"message": message}

    def frame(self, event, padding):
        return aws_frame(*event)


class Invoke(Messages):
    """Each chunk holds an event of Anthropic's, in base64."""

    path = _MODEL + "invoke(?P<stream>-with-response-stream)?"
    # It counts for a model, and not for an inference profile.
    counting = r"/model/anthropic\.[^/]+/count-tokens"
    count_member = "inputTokens"
    stream_type = _STREAM_TYPE

    def to_count(self, body):
        return json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))

    def final_usage(self, answer):
        """The input is told only at the start."""
        return {name: count for name, count in (self.reported(answer) or {}).items() if name == "output_tokens"}

    def frame(self, event, padding):
        if event["type"] == "error":
            return aws_frame(_EXCEPTION, {"message": event["error"]["message"]})
        return aws_frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def _tool_use(id, use):
    return {"toolUseId": id, "name": use.name, "type": "tool_use"}


def aws_frame(name, payload):
    kind, headers = "exception" if name == _EXCEPTION else "event", b""
    for key, value in {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}.items():
        headers += bytes([len(key)]) + key.encode() + b"\x07" + len(value).to_bytes(2) + value.encode()
    data = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame += zlib.crc32(frame).to_bytes(4) + headers + data
    return frame + zlib.crc32(frame).to_bytes(4)
