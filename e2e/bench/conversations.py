"""The gateway under long conversations, with `costUSD` on."""

import asyncio
from contextlib import AsyncExitStack
from statistics import median

import aiohttp
import uvloop

from e2e.bench import model_load, subjects
from e2e.bench.load import Connection
from e2e.bench.model_load import MEGABYTE, body
from e2e.bench.pressure import HANG, lateness_ms
from e2e.bench.table import Row

TURNS = 50


def growing():
    """Each request is the one before it and a turn more."""

    async def waits_ms(url):
        async with aiohttp.ClientSession() as session:
            return [1000 * (await model_load.ask(session, url, data))[0] for data in bodies]

    bodies = [body(MEGABYTE + 1000 * turn) for turn in range(TURNS)]
    with model_load.mock() as mock, model_load.curfew(mock.url) as gateway:
        uvloop.run(model_load.waits_ms(gateway.url, body(), 5))
        direct, (first, *later) = median(uvloop.run(waits_ms(mock.url))), uvloop.run(waits_ms(gateway.url))
    added = median(later) - direct
    yield Row("Added to a turn of a 1 MB conversation", f"{added:.1f} ms", "10 ms", added < 10)
    yield Row("The same, where all of it is new", f"{first - direct:.1f} ms")


def large_requests():
    """While they pass, a tool call's clock is due every 5 ms."""

    async def time_out_again_and_again(offset, is_done):
        connection, late = await Connection.open(gateway.url.partition("/models/")[0] + "/mcp/tools"), []
        await asyncio.sleep(offset)
        while not is_done.is_set():
            late += await lateness_ms([connection.call("hang")], 1)
        return late

    async def scenario():
        is_done = asyncio.Event()
        clocks = asyncio.gather(*(time_out_again_and_again(number / 200, is_done) for number in range(200)))
        await asyncio.sleep(2)
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(model_load.ask(session, gateway.url, data) for data in bodies))
        is_done.set()
        return max(map(max, await clocks))

    bodies = [body(8 * MEGABYTE, name=str(number)) for number in range(16)]
    with subjects.mock() as tools, model_load.mock() as mock:
        server = {"name": "tools", "http": {"url": tools.url}, "tools": [HANG | {"timeout": "1s"}]}
        with model_load.curfew(mock.url, toolServers=[server]) as gateway:
            worst, peak = uvloop.run(scenario()), gateway.mebibytes("VmHWM")
    yield Row("16 new requests of 8 MB at once: the latest other clock", f"{worst:.0f} ms late", "50 ms", worst <= 50)
    yield Row("The same: peak memory", f"{peak:.0f} MiB", "300 MiB", peak < 300)


def large_answers():
    async def on_open_connections():
        async with AsyncExitStack() as stack:
            for _ in range(60):
                session = await stack.enter_async_context(aiohttp.ClientSession())
                await model_load.ask(session, gateway.url, body(user="large"))
                sizes.append(gateway.mebibytes())

    sizes = []
    with model_load.mock() as mock, model_load.curfew(mock.url) as gateway:
        uvloop.run(on_open_connections())
    measured, is_flat = f"{sizes[9]:.0f} MiB, then {sizes[-1]:.0f} MiB", sizes[-1] - sizes[9] < 20
    yield Row("Memory after 10 and 60 answers of 10 MB, on open connections", measured, "Flat", is_flat)
    with model_load.mock() as mock, model_load.curfew(mock.url) as gateway:
        before = gateway.mebibytes()
        uvloop.run(model_load.waits_ms(gateway.url, body(stream=True, max_tokens=2000, user="arguments"), 0))
        added = gateway.mebibytes("VmHWM") - before
    yield Row("Memory added by a stream with 200 MB of tool arguments", f"{added:.0f} MiB", "Flat", added < 20)


def measure():
    subjects.allow_many_files()
    return [*growing(), *large_requests(), *large_answers()]
