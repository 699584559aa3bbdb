"""What passes to a provider, what does not, and at what price."""

import io
import socket
import subprocess
import sys

import pytest

from curfew.gateway.buffers import MAX_MESSAGE_BYTES
from curfew.rules.spec.environment import PLACEHOLDER_KEY
from tests.support.model_agent import request_body
from tests.support.provider import GPT, KEY


async def test_the_key_replaces_the_placeholder_and_never_comes_back(run, mock):
    gateway, agent = await run(headers=[{"name": "X-Team", "value": "search"}])
    for endpoint in ("chat/completions", "messages"):
        assert (await agent.ask(endpoint)).status == 200
    openai, anthropic = (one.headers for one in mock.received)
    assert (openai["Authorization"], anthropic["X-Api-Key"], openai["X-Team"]) == (f"Bearer {KEY}", KEY, "search")
    assert PLACEHOLDER_KEY not in str([openai, anthropic])
    gateway.set_secret("models/KEY", "sk-a-rotated-key")
    answer = await agent.ask("messages")
    assert (answer.status, answer.message) == (401, "Incorrect API key provided: [redacted]")


async def test_with_no_budget_requests_pass_as_they_are(run, mock):
    gateway, agent = await run(otherEndpoints="Pass")
    await agent.ask("chat/completions", cap=None, model="my-llama", novelty={"a": [1.5, None]})
    assert mock.received[0].body == request_body(
        "chat/completions", cap=None, model="my-llama", novelty={"a": [1.5, None]}
    )
    assert (await gateway.state())["usage"]["tokens"] == mock.tokens
    image = await agent.send("POST", "images/generations?quality=low", json={"prompt": "a cat"})
    assert image.json["data"] and mock.received[1].path == "/v1/images/generations?quality=low"


async def test_what_cannot_be_metered_is_refused_and_the_run_goes_on(run, mock):
    gateway, agent = await run({"costUSD": 1})
    for path in ("images/generations", "messages/batches", "chat%2Fcompletions"):
        refusal = await agent.send("POST", path, json={})
        assert refusal.status == 403 and "budget.costUSD is set" in refusal.message
        assert "cannot be metered" in refusal.message
    refusal = await agent.ask("chat/completions", model="my-llama")
    assert "(my-llama)" in refusal.message and '`prices: [{model: "my-llama", ' in refusal.message
    assert not mock.received
    assert (await agent.send("GET", "models")).status == (await agent.ask("responses")).status == 200
    assert (await gateway.line())["reason"] == "Unmetered"


async def test_the_manifests_prices_add_to_the_list_and_override_it(run):
    prices = [
        {"model": "my-*", "inputUSDPerMillionTokens": 100, "outputUSDPerMillionTokens": 1000},
        {"model": GPT, "inputUSDPerMillionTokens": 0, "outputUSDPerMillionTokens": 0},
    ]
    gateway, agent = await run({"costUSD": 1}, prices=prices)
    for model in ("my-llama", GPT):
        await agent.ask("chat/completions", "Hello", model=model, cap=None)
    paid, free = await gateway.line(call=1), await gateway.line(call=2)
    assert (paid["costUSD"], free["costUSD"], "outputCap" in free) == (0.0058, 0, False)


async def test_bad_requests_get_a_clear_error_and_are_not_sent(run, mock):
    _, agent = await run({"tokens": 1000})
    for path in ("../admin", "models/%2e%2e/%2e%2e/admin", "models/..%2F..%2Fadmin", "/admin", "models/%252e%252e"):
        answer = await agent.send("GET", path)
        assert answer.status == 400 and "below the provider's URL" in answer.message
    bodies = {
        b"{": "must be a JSON object",
        b"[]": "must be a JSON object",
        b'{"model": 7}': "model must be a name",
        b'{"model": "gpt-4o", "n": "9"}': "n must be a whole number",
        b'{"model": "gpt-4o", "max_tokens": 1e99}': "max_tokens must be a whole number",
        b'{"messages": %b%b}' % (b"[" * 100_000, b"]" * 100_000): "nested too deeply",
        b'{"messages": [%b0]}' % (b"0," * 100_000): "100000 items at most",
        b'{"tools": [%b0]}' % (b"0," * 1_000_001): "commas at most",
    }
    for body, problem in bodies.items():
        answer = await agent.send("POST", "chat/completions", data=io.BytesIO(body))
        assert answer.status == 400 and problem in answer.message
    answer = await agent.send("POST", "messages", data=io.BytesIO(bytes(MAX_MESSAGE_BYTES + 1)))
    assert (answer.status, answer.json["error"]["type"]) == (413, "request_too_large")
    assert not mock.received


async def test_a_provider_that_cannot_be_reached_costs_nothing(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gateway, agent = await run({"tokens": 1000}, url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        answer = await agent.ask("messages")
    assert answer.status == 502 and "cannot be reached" in answer.message and "x-should-retry" not in answer.headers
    assert (await gateway.state())["usage"]["tokens"] == 0


async def test_the_calls_span_is_passed_on(run, mock):
    _, agent = await run(env={"OTEL_EXPORTER_OTLP_ENDPOINT": mock.url.replace("127.0.0.1", "localhost")})
    trace, span = "ab" * 16, "cd" * 8
    await agent.send("GET", "models", headers={"traceparent": f"00-{trace}-{span}-00"})
    _, passed_trace, passed_span, _ = mock.received[0].headers["traceparent"].split("-")
    assert passed_trace == trace and passed_span != span


@pytest.mark.parametrize("module", ["genai_prices", "curfew.rules.dialects.base", "curfew.gateway.agent"])
def test_a_gateway_does_not_load_what_only_providers_and_presets_need(module):
    script = f"import sys, curfew.gateway.app; print({module!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
