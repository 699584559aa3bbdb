"""What passes through unchanged, and what bad input on either side comes to."""

import asyncio
import io
import json
import socket

import pytest

from curfew.gateway.buffers import MAX_MESSAGE_BYTES
from tests.support.client import MODERN, ending_of, has, text_of
from tests.support.waiting import until


async def test_unknown_fields_and_exact_numbers_are_kept_both_ways(run, server):
    _, agent = await run()
    odd = '{"big": 123456789012345678901234567890, "exact": 0.10000000000000000001}'
    params = f'{{"name": "work", "arguments": {odd}, "future": 1, "_meta": {{"x/y": 2}}}}'
    pending = agent.http("POST", f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}, "new": 3}}')
    request = await server.next()
    answer = f'{{"jsonrpc": "2.0",\n "id": 1, "result": {odd}, "newer": 4}}'.encode()
    request.respond(body=answer, content_type="application/json")
    await pending

    assert odd.encode() in request.body
    assert (request.params["future"], request.meta["x/y"], request.message["new"]) == (1, 2, 3)
    assert pending.body == answer


async def test_2026_headers_go_on_and_a_4xx_comes_back_as_it_is(run, server):
    gateway, agent = await run(revision=MODERN)
    pending = agent.call(headers={"Mcp-Param-Region": "eu"})
    request = await server.next()
    request.respond(status=400, body=b'{"error": {"code": -32022}}', content_type="application/json")
    await pending

    assert has(request.headers, **{"Mcp-Method": "tools/call", "Mcp-Name": "work", "Mcp-Param-Region": "eu"})
    assert request.headers["Host"] == f"127.0.0.1:{server.port}"
    assert (pending.status, pending.body) == (400, b'{"error": {"code": -32022}}')
    assert has(await gateway.line(tool="work"), outcome="ProtocolError", work="NotStarted")


async def test_each_request_of_a_batch_is_a_call_with_its_own_clock(run, server):
    _, agent = await run(revision="2025-03-26", tools=[{"name": "hang", "timeout": "1s"}])
    server.habits["tools/call"] = lambda request: request.params["name"] == "hang" or request.answer()
    batch = [
        {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {"name": name}} for name in ("hang", "ok")
    ]
    batch.append({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
    answers = await agent.http("POST", json.dumps(batch), {"Accept": "application/json"})

    assert {answer["id"]: answer["result"].get("isError", False) for answer in answers} == {"hang": True, "ok": False}
    assert server.all("notifications/roots/list_changed")


async def test_a_stream_that_the_server_closes_is_resumed_by_the_gateway(run, server):
    _, agent = await run()
    pending = agent.call()
    request = await server.next()
    request.write(b"id: e-1\nretry: 10\ndata:\n\n")
    request.end()
    (await server.next("GET")).end()
    resumed = await server.next("GET")
    resumed.send(id=request.id, result={"content": [{"type": "text", "text": "resumed"}]})

    assert text_of(await pending) == "resumed"
    assert resumed.headers["Last-Event-ID"] == "e-1"
    assert len(server.all("tools/call")) == 1


async def test_a_subscription_has_no_clock_and_ends_with_the_run(run, server):
    gateway, agent = await run(revision=MODERN, timeout="1s")
    listening = agent.request("subscriptions/listen", {"notifications": {}})
    stream = await server.next("subscriptions/listen")
    await agent.call("outlasts_the_timeout")
    stream.send(method="notifications/tools/list_changed")
    await listening.first("notifications/tools/list_changed")

    gateway.stop()
    await listening
    await stream.disconnected.wait()


LOST, BAD = ("UpstreamLost", "ConnectionLost"), ("ProtocolError", "BadAnswer")
MISBEHAVIOUR = {
    "ends_its_stream": (lambda request: (request.write(b": hi\n\n"), request.end()), LOST, "with no answer"),
    "resets": (lambda request: request.reset(), LOST, "was lost"),
    "fails": (lambda request: request.respond(status=504, text="gave up"), ("UpstreamLost", "ServerError"), "gave up"),
    "sends_html": (lambda request: request.respond(text="<html>", content_type="text/html"), BAD, "not JSON-RPC"),
    "sends_half_an_event": (lambda request: request.write(b'data: {"id": \n\n'), BAD, "not JSON-RPC"),
    "answers_another_id": (lambda request: request.respond(text='{"id": "x", "result": {}}'), BAD, "request's id"),
    "floods": (lambda request: request.write(b"data: " + b"x" * (MAX_MESSAGE_BYTES + 1)), BAD, "limit of 32 MiB"),
}


async def test_a_server_that_misbehaves_costs_one_call_which_is_never_repeated(run, server):
    gateway, agent = await run()
    for tool, (misbehave, (outcome, reason), words) in MISBEHAVIOUR.items():
        server.habits["tools/call"] = misbehave
        answer = await agent.call(tool)
        assert has(ending_of(answer), outcome=outcome, reason=reason, work="Unknown", sideEffect="Unknown")
        assert words in text_of(answer)
        assert has(ending_of(await agent.call(tool)), reason="RetryBlocked")

    server.answer_at_once()
    assert text_of(await agent.call()) == "done"
    assert len(server.all("tools/call")) == len(MISBEHAVIOUR) + 1
    await until(lambda: len(server.all("notifications/cancelled")) == len(MISBEHAVIOUR))
    assert "gave up" not in gateway.everything_written()


async def test_an_unreachable_server_is_named_and_the_call_may_be_made_again(start_gateway, connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/mcp?key=in-the-url"
        gateway = await start_gateway(toolServers=[{"name": "tools", "http": {"url": url}}])
        agent = await connect(gateway.url(), MODERN)
        for _ in range(2):
            answer = await agent.call()
            assert has(
                ending_of(answer), outcome="UpstreamLost", reason="Unreachable", work="NotStarted", sideEffect="None"
            )

    assert "the server tools" in text_of(answer)
    assert "connection refused" in text_of(answer)
    assert "in-the-url" not in text_of(answer) + gateway.everything_written()


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_a_large_result_with_half_an_emoji_is_delivered(run, server, content_type):
    _, agent = await run()
    pending = agent.call()
    request = await server.next()
    body = json.dumps({"id": request.id, "result": {"content": [{"text": "x" * 5_000_000 + "😀\\ud83d\ud83d"}]}})
    request.respond(text=body if "json" in content_type else f"data: {body}\r\n\r\n", content_type=content_type)

    assert text_of(await pending) == "x" * 5_000_000 + "😀\\ud83d\ufffd"


async def test_what_the_agent_sends_wrong_gets_a_clear_error_and_the_run_goes_on(run, server):
    _, agent = await run()
    call = b'{"jsonrpc": "2.0", "id": %b, "method": "tools/call", "params": %b}'
    mistakes = {
        b"": (400, "not valid JSON"),
        b'{"id": 1,': (400, "not valid JSON"),
        b"42": (400, "must be an object"),
        b"[]": (400, "1 to 100"),
        b"{}": (400, "needs a method"),
        b'{"a":' * 100_000: (400, "nested too deeply"),
        call % (b"null", b"{}"): (400, "string or an integer"),
        call % (b"1", b"[1]"): (400, "params must be an object"),
        call % (b'"%b"' % (b"i" * 300), b"{}"): (400, "256 characters"),
        call % (b"1", b"{}"): (200, "params.name"),
        call % (b"1", b'{"name": "t", "arguments": {"a": "\xff"}}'): (200, "params.arguments"),
        b" " * (MAX_MESSAGE_BYTES + 1): (413, "limit of 32 MiB"),
    }
    for body, (status, words) in mistakes.items():
        pending = agent.http("POST", io.BytesIO(body))
        assert words in (await pending)["error"]["message"]
        assert pending.status == status

    first = agent.call(id=1)
    request = await server.next()
    assert "still in flight" in (await agent.call(id=1))["error"]["message"]
    request.answer()
    assert text_of(await first) == "done"
    assert len(server.all("tools/call")) == 1


async def test_only_declared_servers_are_served_and_only_to_localhost(run, server):
    gateway, agent = await run()
    strangers = [agent.call(headers={"Host": "evil.example"}), agent.call(headers={"Origin": "https://evil.example"})]
    agent.url = f"http://{gateway.address}/mcp/other"
    undeclared = agent.call()
    await asyncio.gather(*strangers, undeclared)

    assert [pending.status for pending in (*strangers, undeclared)] == [403, 403, 404]
    assert b"/mcp/tools" in undeclared.body
    assert not server.all("tools/call")


async def test_an_agent_that_stops_reading_misses_notifications_but_no_clock(run, server):
    gateway, agent = await run(timeout="3s")
    _, writer = await asyncio.open_connection(*gateway.address.split(":"), limit=1024)
    body = b'{"id": 1, "method": "tools/call", "params": {"name": "flood"}}'
    writer.write(b"POST /mcp/tools HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n")
    writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    request = await server.next()
    for _ in range(300):
        request.send(method="notifications/message", params={"data": "x" * 100_000})

    assert has(await gateway.line(tool="flood"), outcome="TimedOut")
    assert "result" in await agent.request("tools/list")
    writer.transport.abort()


async def test_a_call_without_an_id_is_refused_with_all_of_its_batch(run, server):
    _, agent = await run()
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "order"}}
    for body in call, [call | {"id": 1}, call], call | {"method": "resources/read"}:
        assert "needs an id" in (await (pending := agent.http("POST", json.dumps(body))))["error"]["message"]
        assert pending.status == 400
    assert [request.method for request in server.heard] == ["initialize", "notifications/initialized"]


async def test_heartbeats_that_are_no_json_rpc_are_skipped_and_are_no_progress(run, server):
    gateway, agent = await run()
    pending = agent.call()
    request = await server.next()
    for heartbeat in b'{"type":"heartbeat"}', b"{}", b"[]", b"1735000000", b'"ping"', b"ping":
        request.write(b"data: %b\n\n" % heartbeat)
    request.answer()

    assert text_of(await pending) == "done"
    assert has(await gateway.line(tool="work"), outcome="Completed", progressCount=None)


@pytest.mark.parametrize("content_type", ["application/json", "application/x-ndjson"])
async def test_a_subscription_that_is_answered_as_json_lines_is_passed_on_as_it_comes(run, server, content_type):
    _, agent = await run(revision="2026-07-28")
    subscription = agent.request("subscriptions/listen")
    stream = await server.next("subscriptions/listen")
    stream.content_type = content_type
    stream.write(b'{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"}\r\n\n{"jsonrpc":')
    await subscription.first("notifications/subscriptions/acknowledged")
    stream.write(b'"2.0","id":%d,"result":{}}' % stream.id)
    stream.end()

    assert (await subscription)["result"] == {}
