"""What works against a provider directly works, and looks the same, through the gateway."""

import asyncio
import gzip
import io
import json

import aiohttp
from backports import zstd
from yarl import URL

from curfew.gateway.buffers import MAX_MESSAGE_BYTES
from tests.support.model_agent import PATHS, request_body
from tests.support.provider import KEY, Use, behaviour
from tests.support.waiting import until

# The differences that docs/providers.md lists.
REQUEST_HEADERS = {
    "host",
    "accept-encoding",
    "content-length",
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
}
SIGNATURE = {"x-amz-date", "x-amz-security-token"}
DIRECT = {"Authorization": f"Bearer {KEY}", "Api-Key": KEY, "X-Goog-Api-Key": KEY}
ODD = {"novelty": {"a": [1.5, None, "\U0001f600"], "big": 2**70}}


def headers_of(message, left_out):
    return {name.lower(): value for name, value in message.headers.items() if name.lower() not in left_out}


async def test_provider_and_client_see_what_they_would_see_without_the_gateway(run, mock):
    for budget in (None, {"costUSD": 5}):
        _, agent = await run(budget, clouds=True)
        for endpoint, stream, status in ((a, b, c) for a in PATHS for b in (False, True) for c in (200, 429)):
            path = PATHS[endpoint][-stream]
            data = json.dumps(request_body(endpoint, stream=stream, **ODD), indent=1).encode()
            padding = ": keep going\nid: 7\n" + ("" if "chat" in path else "\n")
            how = behaviour(status=status, uses=[Use("look", {"city": "Oslo"})], padding=padding)
            headers, seen = how | {"Content-Type": "application/json", "X-Custom": "kept"}, []
            for url, more in (
                (URL(f"{mock.url}/{path.partition('/')[2]}", encoded=True), DIRECT),
                (agent.url(path), {}),
            ):
                mock.responses.clear()
                async with agent.session.post(url, data=data, headers=headers | more) as answer:
                    seen.append((answer.status, headers_of(answer, {"date"}), await answer.read()))
            direct, relayed = mock.received[-2:]
            asks_for_usage = stream and "chat" in path
            assert seen[0][:2] == seen[1][:2], endpoint
            assert seen[0][2] == seen[1][2], endpoint
            assert direct.path == relayed.path
            assert headers_of(direct, REQUEST_HEADERS) == headers_of(relayed, REQUEST_HEADERS | SIGNATURE)
            assert relayed.body == direct.body | ({"stream_options": {"include_usage": True}} if asks_for_usage else {})
            assert asks_for_usage or relayed.raw == direct.raw


async def test_each_event_goes_on_before_the_provider_sends_the_next(run, mock):
    _, agent = await run({"costUSD": 5}, clouds=True)
    for endpoint in PATHS:
        whole = len((await agent.ask(endpoint, stream=True, how={"output": 2})).data)
        events, sizes = mock.received[-1].events_sent, []
        for count in range(1, events):
            url = URL(f"{mock.url}/{PATHS[endpoint][-1].partition('/')[2]}", encoded=True)
            how, body = {"output": 2, "hang_after": count}, request_body(endpoint, stream=True)
            mock.responses.clear()
            async with agent.session.post(
                url, json=body, headers=DIRECT | behaviour(output=2, end_after=count)
            ) as direct:
                expected = (await direct.read()).removesuffix(b"data: [DONE]\n\n")
            mock.responses.clear()
            async with agent.open(endpoint, stream=True, how=how) as relayed:
                assert await relayed.content.readexactly(len(expected)) == expected, (endpoint, count)
                relayed.close()
            sizes.append(len(expected))
        assert sizes and 0 < sizes[0] <= sizes[-1] < whole
    mock.release.set()


async def test_a_compressed_request_is_metered_and_relayed(run, mock):
    gateway, agent = await run({"costUSD": 5})
    body = request_body("responses", "word " * 1000)
    for name, compress in (("zstd", zstd.compress), ("gzip", gzip.compress)):
        headers = {"Content-Encoding": name, "Content-Type": "application/json"}
        answer = await agent.send("POST", "responses", data=compress(json.dumps(body).encode()), headers=headers)
        assert answer.status == 200 and mock.received[-1].body == body
        for data, status in ((b"not compressed", 400), (compress(b" " * (MAX_MESSAGE_BYTES + 1)), 413)):
            async with aiohttp.request("POST", agent.url("messages"), data=io.BytesIO(data), headers=headers) as bad:
                assert (bad.status, (await bad.json())["type"]) == (status, "error")
    assert len(mock.received) == 2 and (await gateway.state())["usage"]["costUSD"] == float(mock.cost_usd)


async def test_a_change_that_the_server_rejects_is_taken_back(run, mock):
    gateway, agent = await run({"tokens": 100_000})
    window = "This model's maximum context length is 2048 tokens. However, you requested 4106 tokens."
    servers = [
        ({"stream_options": "Extra inputs are not permitted: stream_options"}, {"stream": True}, {"max_tokens"}),
        ({"max_tokens": "Unknown parameter: max_tokens"}, {}, {"max_completion_tokens"}),
        ({"max_completion_tokens": "Unknown: max_completion_tokens"}, {"model": "gpt-4o", "cap": None}, {"max_tokens"}),
        ({"max_tokens": window}, {"cap": None}, set()),
    ]
    for rejects, fields, members in servers:
        answer = await agent.ask("chat/completions", **{"model": "my-llama"} | fields, how={"rejects": rejects})
        assert answer.status == 200
        assert mock.received[-1].body.keys() - {"model", "messages", "stream"} == members
    own = await agent.ask("chat/completions", model="my-llama", how={"rejects": {"max_tokens": window}})
    assert (own.status, own.message) == (400, window), "the agent's own cap is its own business"
    await gateway.line(call=5)
    assert (await gateway.state())["usage"]["tokens"] >= mock.tokens


async def test_an_agent_that_leaves_before_the_usage_comes_pays_only_that(run, mock):
    gateway, agent = await run({"tokens": 10_000}, clouds=True)
    for call, (endpoint, events, last) in enumerate(
        (("chat/completions", 6, b'"stop"'), ("converse", 8, b"end_turn")), 1
    ):
        mock.release.clear()
        async with agent.open(endpoint, stream=True, how={"hang_after": events}) as stream:
            await stream.content.readuntil(last)
            stream.close()
        await agent.send("GET", "models")
        mock.release.set()
        line, billed = await gateway.line(call=2 * call - 1), mock.received[-2].usage
        assert (line["inputTokens"], line["outputTokens"], line["outcome"]) == (billed.input, 5, "Completed")


async def test_a_websocket_is_told_to_use_http(run, mock):
    _, agent = await run()
    answer = await agent.send("GET", "responses", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    assert (answer.status, mock.received) == (426, [])


async def test_anthropics_base_url_works_with_and_without_v1(run, mock):
    gateway, agent = await run({"costUSD": 1})
    for path in ("anthropic/v1/messages", "anthropic/messages"):
        assert (await agent.send("POST", path, json=request_body("messages"))).status == 200
    assert [one.path for one in mock.received] == ["/v1/messages"] * 2
    assert (await gateway.line(call=2))["method"] == "messages"


async def test_codexs_compaction_and_search_run_under_a_budget(run, mock):
    gateway, agent = await run({"costUSD": 1})
    body = request_body("responses", cap=None)
    assert (await agent.send("POST", "responses/compact", json=body)).status == 200
    assert mock.received[0].body == body and (await gateway.line(call=1))["costUSD"] == float(mock.cost_usd)
    assert (await agent.send("POST", "alpha/search", json={"commands": {}})).status == 200
    search = await gateway.line(call=2)
    assert (search["costUSD"], search["estimated"]) == (0.05, True)


async def test_large_requests_wait_their_turn_and_all_pass(run, mock):
    _, agent = await run(clouds=True)
    how = {"hang_after": 0}
    calls = asyncio.gather(*(agent.ask("messages", "Hi", how=how, novelty="x" * 20 * 2**20) for _ in range(3)))
    await until(lambda: mock.in_flight == 2)
    assert (await agent.ask("responses")).status == 200 and len(mock.received) == 3
    mock.release.set()
    assert {answer.status for answer in await calls} == {200}
