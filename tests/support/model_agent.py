"""An agent that speaks the model APIs in plain HTTP, for tests that need many calls or exact bytes."""

import json
import re
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
from yarl import URL

from curfew.rules.spec.environment import PLACEHOLDER_KEY
from tests.support.provider import BEDROCK, CLAUDE, DEPLOYMENT, GEMINI, GPT, VERTEX_ROOT, behaviour

ENDPOINTS = ("chat/completions", "responses", "messages")
_MODEL = f"bedrock/model/{quote(BEDROCK, safe='')}"
# Every way to ask a model: the path below `/models/`, and where it differs, the path for a stream.
PATHS = {
    "chat/completions": ("openai/v1/chat/completions",),
    "responses": ("openai/v1/responses",),
    "messages": ("anthropic/v1/messages",),
    "azure": (f"azure/openai/deployments/{DEPLOYMENT}/chat/completions?api-version=2024-10-21",),
    "gemini": tuple(
        f"gemini/v1beta/models/{GEMINI}:{verb}" for verb in ("generateContent", "streamGenerateContent?alt=sse")
    ),
    "converse": (f"{_MODEL}/converse", f"{_MODEL}/converse-stream"),
    "invoke": (f"{_MODEL}/invoke", f"{_MODEL}/invoke-with-response-stream"),
    "vertex": tuple(
        f"vertex{VERTEX_ROOT}/publishers/anthropic/models/{CLAUDE}:{verb}"
        for verb in ("rawPredict", "streamRawPredict")
    ),
}


def request_body(endpoint, text="Say something.", cap=100, **fields):
    """`text` is one message's content, or a list of messages."""
    messages = text
    if isinstance(text, str):
        content = {"gemini": {"parts": [{"text": text}]}, "converse": {"content": [{"text": text}]}}
        messages = [{"role": "user"} | content.get(endpoint, {"content": text})]
    body = {
        "chat/completions": {"model": GPT, "messages": messages, "max_completion_tokens": cap},
        "responses": {"model": GPT, "input": messages, "max_output_tokens": cap},
        "messages": {"model": CLAUDE, "messages": messages, "max_tokens": cap},
        "azure": {"messages": messages, "max_completion_tokens": cap},
        "gemini": {"contents": messages, "generationConfig": cap and {"maxOutputTokens": cap}},
        "converse": {"messages": messages, "inferenceConfig": cap and {"maxTokens": cap}},
        "invoke": {"anthropic_version": "bedrock-2023-05-31", "messages": messages, "max_tokens": cap},
        "vertex": {"anthropic_version": "vertex-2023-10-16", "messages": messages, "max_tokens": cap},
    }[endpoint]
    if len(PATHS[endpoint]) > 1 and endpoint != "vertex":
        fields["stream"] = None
    return {name: value for name, value in (body | fields).items() if value is not None}


def tool_result(endpoint, call_id, name, text):
    """The message that gives a model the result of its tool call."""
    block = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}
    return {
        "responses": {"type": "function_call_output", "call_id": call_id, "output": text},
        "messages": block,
        "invoke": block,
        "vertex": block,
        "gemini": {"role": "user", "parts": [{"functionResponse": {"name": name, "response": {"output": text}}}]},
        "converse": {"role": "user", "content": [{"toolResult": {"toolUseId": call_id, "content": [{"text": text}]}}]},
    }.get(endpoint, {"role": "tool", "tool_call_id": call_id, "content": text})


@dataclass
class Answer:
    status: int
    headers: object
    data: bytes

    @property
    def text(self):
        return self.data.decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def message(self):
        return self.json.get("error", self.json)["message"]


class ModelAgent:
    def __init__(self, gateway):
        self._gateway = gateway
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers={"Authorization": f"Bearer {PLACEHOLDER_KEY}"}
        )

    def url(self, path):
        """`path` follows `/v1/`, or where it names a provider, `/models/`."""
        if not path.startswith(("openai/", "anthropic/", "azure/", "gemini/", "bedrock/", "vertex/")):
            path = f"{'anthropic' if path.startswith('messages') else 'openai'}/v1/{path}"
        return URL(f"http://{self._gateway.address}/models/{path}", encoded=True)

    def open(self, endpoint, *arguments, how=None, headers=None, named=None, **fields):
        """The response, to read at leisure. `how` holds the fields of the mock's Turn, and `named` another model."""
        path, body = PATHS[endpoint][-1 if fields.get("stream") else 0], request_body(endpoint, *arguments, **fields)
        if named:
            path = re.sub(r"(?<=models/)[^/:]+|(?<=model/)[^/]+|(?<=deployments/)[^/]+", named, path)
            body |= {"model": named} if "model" in body else {}
        return self.session.post(self.url(path), json=body, headers=(behaviour(**how) if how else {}) | (headers or {}))

    async def ask(self, endpoint, *arguments, **fields):
        return await _read(self.open(endpoint, *arguments, **fields))

    async def send(self, method, path, **options):
        return await _read(self.session.request(method, self.url(path), **options))


async def _read(request):
    async with request as response:
        return Answer(response.status, response.headers, await response.read())
