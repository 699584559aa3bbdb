"""The Python SDK's client and server talk through the gateway, on each wire and in each mode."""

import asyncio
import json
import socket
import subprocess
import sys
from uuid import uuid4

import pytest
from mcp import Client, types

from tests.support.client import MODERN, has
from tests.support.manifests import ROOT
from tests.support.waiting import matching, until

SERVER = [sys.executable, str(ROOT / "tests/support/sdk_server.py")]
OLD = "2025-11-25"


@pytest.fixture(scope="module")
def sdk_server(tmp_path_factory):
    log = tmp_path_factory.mktemp("sdk") / "log"
    log.touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen([*SERVER, log, str(listener.fileno())], pass_fds=[listener.fileno()])
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", log
        process.kill()
        process.wait()


async def say_yes(context, params):
    return types.ElicitResult(action="accept", content={"sure": True})


@pytest.mark.parametrize(
    ("mode", "revision"),
    [
        *[(mode, OLD) for mode in ("sessions", "stateless", "json", "legacy", "stdio")],
        *[(mode, MODERN) for mode in ("sessions", "stdio")],
    ],
)
async def test_calls_pass_and_a_hung_handler_is_cancelled(sdk_server, start_gateway, mode, revision):
    origin, log = sdk_server
    link = {
        "stdio": {"stdio": {"command": [*SERVER, str(log)]}},
        "legacy": {"http": {"url": f"{origin}/legacy/sse", "transport": "SSE"}},
    }.get(mode, {"http": {"url": f"{origin}/{mode}/mcp"}})
    gateway = await start_gateway(toolServers=[{"name": "tools", **link, "tools": [{"name": "hang", "timeout": "2s"}]}])
    progress, tag = [], uuid4().hex

    async def note(*report):
        progress.append(report)

    def logged(event):
        return matching(map(json.loads, log.read_text().split("\n")[:-1]), event=event, tag=tag)

    client_mode = "legacy" if revision == OLD else revision
    async with Client(gateway.url(), mode=client_mode, elicitation_callback=say_yes) as client:
        assert client.protocol_version == revision
        added = await client.call_tool("add", {"a": 2, "b": 3}, progress_callback=note)
        assert added.structured_content == {"result": 5}
        if mode != "json":
            assert await until(lambda: progress) == [(1, 2, "halfway")]

        timed_out = await client.call_tool("hang", {"tag": tag})
        assert timed_out.is_error
        assert "total timeout of 2s" in timed_out.content[0].text
        await until(lambda: logged("cancelled"))

        if mode not in ("json", "stateless"):
            assert (await client.call_tool("confirm")).content[0].text.startswith("sure: True")
            assert has(await gateway.line(tool="confirm"), outcome="Completed")

    assert has(await gateway.line(tool="add"), outcome="Completed", serverVersion="7.1")


@pytest.mark.parametrize("client_mode", ["legacy", "auto"])
async def test_the_clients_own_cancellation_reaches_the_handler(sdk_server, start_gateway, client_mode):
    origin, log = sdk_server
    gateway = await start_gateway(toolServers=[{"name": "tools", "http": {"url": f"{origin}/sessions/mcp"}}])
    tag = uuid4().hex
    async with Client(gateway.url(), mode=client_mode) as client:
        call = asyncio.create_task(client.call_tool("hang", {"tag": tag}))
        await until(lambda: tag in log.read_text())
        call.cancel()
        await until(lambda: log.read_text().count(tag) == 2)

    assert has(await gateway.line(tool="hang"), outcome="Cancelled", reason="AgentCancelled")


async def test_a_2026_client_falls_back_for_a_2024_server(sdk_server, start_gateway):
    http = {"url": f"{sdk_server[0]}/legacy/sse", "transport": "SSE"}
    gateway = await start_gateway(toolServers=[{"name": "tools", "http": http}])
    async with Client(gateway.url()) as client:
        assert (await client.call_tool("add", {"a": 1, "b": 1})).structured_content == {"result": 2}
