"""Input past a limit is refused, by a gateway that could not hold it if it tried."""

import asyncio
import json
import resource
import zlib

import psutil

from curfew.gateway.buffers import MAX_BUFFERED_BYTES, MIB
from curfew.rules.call.admission import MAX_CALLS_IN_FLIGHT
from tests.support.client import MODERN, ending_of, has, text_of
from tests.support.waiting import until


def cap_memory(gateway, more):
    most = psutil.Process(gateway.process.pid).memory_info().data + more
    resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (most, most))


async def post(gateway, framing):
    reader, writer = await asyncio.open_connection(*gateway.address.split(":"))
    writer.write(b"POST /mcp/tools HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\n" % framing)
    return asyncio.create_task(reader.readline()), writer


async def test_a_request_that_never_ends_or_says_it_is_huge_is_refused(run, server):
    gateway, agent = await run()
    cap_memory(gateway, 100 * MIB)
    declared, declaring = await post(gateway, b"Content-Length: 10000000000")
    endless, writer = await post(gateway, b"Transfer-Encoding: chunked")
    while not endless.done():
        writer.write(b"%x\r\n%b\r\n" % (MIB, b" " * MIB))
        await writer.drain()
        await asyncio.sleep(0)

    assert b" 413 " in await endless
    assert b" 413 " in await declared
    server.answer_at_once()
    assert text_of(await agent.call()) == "done"
    for connection in (declaring, writer):
        connection.transport.abort()


async def test_a_small_answer_that_unpacks_to_a_huge_one_is_refused(run, server):
    gateway, agent = await run()
    cap_memory(gateway, 100 * MIB)
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join(packer.compress(bytes(MIB)) for _ in range(300)) + packer.flush()
    server.habits["tools/call"] = lambda request: request.respond(body=bomb, headers={"Content-Encoding": "gzip"})

    assert "limit of 32 MiB" in text_of(await agent.call())


async def test_large_answers_together_are_held_to_a_total_and_small_ones_still_pass(run, server):
    gateway, agent = await run()
    cap_memory(gateway, 2 * MAX_BUFFERED_BYTES)
    unfinished = b"data: " + b"x" * (30 * MIB)
    server.habits["tools/call"] = lambda request: request.write(unfinished)
    calls = [agent.call(arguments={"n": number}) for number in range(12)]
    await until(lambda: sum(pending.is_done for pending in calls) >= 8)

    for pending in [pending for pending in calls if pending.is_done]:
        assert has(ending_of(await pending), outcome="UpstreamLost", reason="Overloaded")
    server.answer_at_once()
    assert text_of(await agent.call()) == "done"


async def test_the_call_past_the_most_in_flight_is_refused(start_gateway, connect):
    silent = {"name": "tools", "stdio": {"command": ["sleep", "600"]}}
    gateway = await start_gateway(toolServers=[silent])
    agent = await connect(gateway.url(), MODERN)
    calls = [{"id": number, "method": "tools/call", "params": {"name": "t"}} for number in range(MAX_CALLS_IN_FLIGHT)]
    for start in range(0, len(calls), 100):
        agent.http("POST", json.dumps(calls[start : start + 100]))
    await gateway.state_where(lambda state: state["usage"]["inFlight"] == MAX_CALLS_IN_FLIGHT)

    assert has(ending_of(await agent.call()), outcome="Refused", reason="Overloaded")
