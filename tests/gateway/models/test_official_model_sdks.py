"""The official SDKs, set up by nothing but the environment that a run gives its agent."""

import anthropic
import openai
import pytest

from tests.support.provider import CLAUDE, EMBEDDER, GPT, KEY, VERTEX_ROOT, behaviour

HELLO = [{"role": "user", "content": "Hello"}]
TEXT = " word" * 5
SDK_ERRORS = (openai.APIError, anthropic.APIError)


@pytest.fixture
async def sdks(run, monkeypatch):
    clients = []

    async def start(*arguments, **entry):
        gateway, _ = await run(*arguments, **entry)
        for name, value in (gateway.agent_env | {"no_proxy": "*", "NO_PROXY": "*"}).items():
            monkeypatch.setenv(name, value)
        clients.extend((openai.AsyncOpenAI(), anthropic.AsyncAnthropic()))
        return gateway, *clients[-2:]

    yield start
    for client in clients:
        await client.close()


def calls(gpt, claude, **options):
    return (
        lambda: gpt.chat.completions.create(model=GPT, messages=HELLO, **options),
        lambda: gpt.responses.create(model=GPT, input="Hello", **options),
        lambda: claude.messages.create(model=CLAUDE, messages=HELLO, max_tokens=100, **options),
    )


async def test_every_endpoint_works_and_is_billed_as_the_provider_bills_it(sdks, mock):
    gateway, gpt, claude = await sdks({"tokens": 100_000, "costUSD": 5})
    completion, response, message = [await call() for call in calls(gpt, claude)]
    assert completion.choices[0].message.content == response.output_text == message.content[0].text == TEXT
    assert completion._request_id == "req-1"
    assert (await gpt.embeddings.create(model=EMBEDDER, input=["one", "two"])).data[0].embedding == [0.5, 0.25]

    chunks = [chunk async for chunk in await gpt.chat.completions.create(model=GPT, messages=HELLO, stream=True)]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == TEXT
    assert chunks[-1].choices[0].finish_reason == "stop"
    with_usage = {"stream": True, "stream_options": {"include_usage": True}}
    chunks = [chunk async for chunk in await gpt.chat.completions.create(model=GPT, messages=HELLO, **with_usage)]
    assert chunks[-1].usage.completion_tokens == 5
    async with gpt.responses.stream(model=GPT, input="Hello") as stream:
        assert (await stream.get_final_response()).output_text == TEXT
    cached = {"cache_control": {"type": "ephemeral"}}
    async with claude.messages.stream(model=CLAUDE, messages=HELLO, max_tokens=100, **cached) as stream:
        assert await stream.get_final_text() == TEXT

    assert GPT in [model.id async for model in gpt.models.list()]
    assert (await claude.messages.count_tokens(model=CLAUDE, messages=HELLO)).input_tokens == 8

    usage = (await gateway.state())["usage"]
    assert (usage["tokens"], usage["costUSD"], usage["toolCalls"]) == (mock.tokens, float(mock.cost_usd), 0)
    await gateway.terminate()
    endings = gateway.ledger(event="call.ended")
    assert [(line["kind"], line["outcome"], "estimated" in line) for line in endings] == [
        ("Model", "Completed", False)
    ] * 10
    assert not any(text in gateway.everything_written() for text in (KEY, "Hello", " word"))


async def test_a_refusal_names_the_budget_and_is_not_retried(sdks, mock):
    gateway, gpt, claude = await sdks({"tokens": 500})
    await gpt.chat.completions.create(model=GPT, messages=HELLO, extra_headers=behaviour(output=1000))
    used = mock.tokens
    await gpt.chat.completions.create(model=GPT, messages=HELLO, extra_headers=behaviour(output=1000))
    for call in calls(gpt, claude):
        with pytest.raises(SDK_ERRORS) as refusal:
            await call()
        assert refusal.value.status_code == 402
        assert "budget.tokens is 500 and 500 is used" in refusal.value.message
    assert refusal.value.body["error"]["type"] == "billing_error"
    assert used < mock.tokens == 500
    await gateway.terminate()
    assert len(gateway.ledger(event="call.ended", outcome="Refused", reason="TokensExhausted")) == 3


async def test_a_timeout_raises_whole_or_streamed_and_is_not_retried(sdks, mock):
    _, gpt, claude = await sdks(idleTimeout="700ms")
    for call in calls(gpt, claude, extra_headers=behaviour(hang_after=0)):
        with pytest.raises(SDK_ERRORS, match="idle timeout of 700ms") as timeout:
            await call()
        assert timeout.value.status_code == 504
    for call in calls(gpt, claude, stream=True, extra_headers=behaviour(hang_after=4)):
        with pytest.raises(SDK_ERRORS, match="idle timeout of 700ms"):
            [event async for event in await call()]
    assert len(mock.received) == 6


async def test_a_stream_that_the_provider_breaks_never_looks_complete(sdks):
    _, gpt, claude = await sdks()
    for fault, text in (("drop_after", "was lost"), ("end_after", "ended before"), ("error_after", r"\[redacted\]")):
        for call in calls(gpt, claude, stream=True, extra_headers=behaviour(**{fault: 4})):
            stream = await call()
            with pytest.raises(SDK_ERRORS, match=text):
                [event async for event in stream]


@pytest.mark.parametrize("client", [anthropic.AsyncAnthropicVertex, anthropic.AsyncAnthropicFoundry])
async def test_claude_on_a_cloud_is_metered_with_no_credentials_in_the_agent(sdks, mock, client):
    gateway, *_ = await sdks({"costUSD": 5}, clouds=True)
    async with client() as claude:
        assert (await claude.messages.create(model=CLAUDE, messages=HELLO, max_tokens=100)).content[0].text == TEXT
        async with claude.messages.stream(model=CLAUDE, messages=HELLO, max_tokens=100) as stream:
            assert await stream.get_final_text() == TEXT
        assert (await claude.messages.count_tokens(model=CLAUDE, messages=HELLO)).input_tokens == 8
    usage = (await gateway.state_where(lambda state: not state["usage"]["inFlight"]))["usage"]
    assert (usage["tokens"], usage["costUSD"], usage["estimatedCostUSD"]) == (mock.tokens, float(mock.cost_usd), 0)
    assert all(seen.path.startswith(("/anthropic/", VERTEX_ROOT)) for seen in mock.received)
