"""The gateway by itself, with many calls in flight, many calls in all, and large results."""

import asyncio
import json
import statistics
import time

import uvloop

from e2e.bench import subjects
from e2e.bench.load import Connection, calls_a_second
from e2e.bench.table import Row, percentile

MIB = 1024 * 1024
HANG = {"name": "hang", "semantics": "ReadOnly"}


async def hang(url, calls, *, pause, tool="hang"):
    """So many calls that get no answer, each on a connection of its own."""
    first = await Connection.open(url)
    connections = [await Connection.open(url, first.session) for _ in range(calls)]
    pending = []
    for number, connection in enumerate(connections):
        pending.append(asyncio.create_task(connection.call(tool, number=number)))
        await asyncio.sleep(pause)
    return pending


async def lateness_ms(pending, timeout):
    """By the gateway's own `durationMs`, which runs from a call's arrival to its ending."""
    endings = [json.loads(body)["result"]["_meta"]["dev.curfew/call"] for body in await asyncio.gather(*pending)]
    assert {ending["clock"] for ending in endings} == {"Total"}
    return [ending["durationMs"] - 1000 * timeout for ending in endings]


async def tally(mock):
    connection = await Connection.open(mock.url)
    body = await connection.call("tally")
    connection.close()
    return json.loads(json.loads(body)["result"]["content"][0]["text"])


async def until_tally(mock, name, count):
    async with asyncio.timeout(60):
        while (counts := await tally(mock))[name] < count:
            await asyncio.sleep(0.05)
    return counts


def clocks():
    """2,000 calls arrive about a millisecond apart, all are in flight together, and then all time out."""

    async def scenario():
        pending = await hang(gateway.url, 2000, pause=0.001)
        await until_tally(mock, "hanging", 2000)
        assert not any(call.done() for call in pending)
        return await lateness_ms(pending, 8)

    with subjects.mock() as mock, subjects.curfew(mock.url, tools=[HANG | {"timeout": "8s"}]) as gateway:
        p99 = percentile(uvloop.run(scenario()), 0.99)
    yield Row("A clock's lateness with 2,000 calls in flight, p99", f"{p99:.1f} ms", "10 ms", p99 <= 10)


def stop():
    """From the write of the stop to the server's receipt of the last `notifications/cancelled`."""

    async def scenario():
        pending = await hang(gateway.url, 1000, pause=0)
        await until_tally(mock, "hanging", 1000)
        began = time.time()
        (gateway.folder / "orders").write_text('curfew.dev/stop="measuring"')
        await asyncio.gather(*pending)
        return (await until_tally(mock, "cancelled", 1000))["lastCancellation"] - began

    with subjects.mock() as mock, subjects.curfew(mock.url, tools=[HANG]) as gateway:
        seconds = uvloop.run(scenario())
    yield Row("Cancelling 1,000 calls at a stop", f"{seconds:.2f} s", "0.5 s", seconds <= 0.5)


def stop_beside_approvals():
    """The same for one call in flight, which came after those that wait. The median of five."""

    async def scenario(gateway, mock, waiting):
        pending = await hang(gateway.url, waiting, pause=0, tool="ask")
        await asyncio.sleep(1)
        pending += await hang(gateway.url, 1, pause=0)
        await until_tally(mock, "hanging", 1)
        began = time.time()
        (gateway.folder / "orders").write_text('curfew.dev/stop="measuring"')
        endings = await asyncio.gather(*pending)
        assert sum(b"It was not sent" in ending for ending in endings) == waiting
        return 1000 * ((await until_tally(mock, "cancelled", 1))["lastCancellation"] - began)

    def once(waiting):
        tools = [HANG, {"name": "ask", "approval": "Required"}]
        with subjects.mock() as mock, subjects.curfew(mock.url, tools=tools) as gateway:
            return uvloop.run(scenario(gateway, mock, waiting))

    alone, beside = (statistics.median(once(waiting) for _ in range(5)) for waiting in (0, 500))
    what = "Cancelling a call at a stop, with none and with 500 that wait for approval"
    # Orders are read every 10 ms.
    yield Row(what, f"{alone:.0f}, {beside:.0f} ms", "no slower: within 10 ms", beside <= alone + 10)


def endurance():
    with subjects.mock() as mock, subjects.curfew(mock.url) as gateway:
        sizes = []
        for calls in (20_000, 180_000):
            uvloop.run(calls_a_second(gateway.url, calls=calls))
            sizes.append(gateway.mebibytes())
    measured = f"{sizes[0]:.1f} MiB, then {sizes[1]:.1f} MiB"
    yield Row("Memory after 20,000 and 200,000 calls", measured, "flat: within 1 MiB", sizes[1] - sizes[0] <= 1)


def large_results():
    """While one result passes, a clock is due every 2 ms. Memory is the peak, over what was held before."""

    async def scenario(shape):
        connection = await Connection.open(gateway.url)
        pending = await hang(gateway.url, 600, pause=0.002)
        before = gateway.mebibytes()
        await pending[0]
        assert len(await connection.call("big", shape=shape, size=16 * MIB)) > 15 * MIB
        return (gateway.mebibytes("VmHWM") - before) / 16, max(await lateness_ms(pending, 2))

    for shape, what in (("text", "one text"), ("rows", "650,000 small objects")):
        with subjects.mock() as mock, subjects.curfew(mock.url, tools=[HANG | {"timeout": "2s"}]) as gateway:
            times, worst = uvloop.run(scenario(shape))
        yield Row(f"A 16 MiB result of {what}: memory", f"{times:.1f} times its size", "4 times", times <= 4)
        yield Row(f"A 16 MiB result of {what}: the latest other clock", f"{worst:.0f} ms late", "10 ms", worst <= 10)


def measure():
    subjects.allow_many_files()
    return [*clocks(), *stop(), *stop_beside_approvals(), *large_results(), *endurance()]
