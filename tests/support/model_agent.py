"""An agent that speaks the model APIs in plain HTTP, for tests that need many calls or exact bytes."""

import json
from dataclasses import dataclass

import aiohttp
from yarl import URL

from curfew.rules.environment import PLACEHOLDER_KEY
from tests.support.providers import CLAUDE, GPT, behaviour

ENDPOINTS = ("chat/completions", "responses", "messages")


def request_body(endpoint, text="Say something.", cap=100, **fields):
    """`text` is one message's content, or a list of messages."""
    messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
    body = {
        "chat/completions": {"model": GPT, "messages": messages, "max_completion_tokens": cap},
        "responses": {"model": GPT, "input": messages, "max_output_tokens": cap},
        "messages": {"model": CLAUDE, "messages": messages, "max_tokens": cap},
    }[endpoint]
    return {name: value for name, value in (body | fields).items() if value is not None}


@dataclass
class Answer:
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def message(self):
        return self.json["error"]["message"]


class ModelAgent:
    def __init__(self, gateway):
        self._gateway = gateway
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers={"Authorization": f"Bearer {PLACEHOLDER_KEY}"}
        )

    def url(self, path):
        provider = "anthropic" if path.startswith("messages") else "openai"
        return URL(f"http://{self._gateway.address}/models/{provider}/v1/{path}", encoded=True)

    def open(self, endpoint, *arguments, how=None, **fields):
        """The response, to read at leisure. `how` holds the fields of a mock's Behaviour."""
        body = request_body(endpoint, *arguments, **fields)
        return self.session.post(self.url(endpoint), json=body, headers=how and behaviour(**how))

    async def ask(self, endpoint, *arguments, **fields):
        return await _read(self.open(endpoint, *arguments, **fields))

    async def send(self, method, path, **options):
        return await _read(self.session.request(method, self.url(path), **options))


async def _read(request):
    async with request as response:
        return Answer(response.status, response.headers, await response.text())
