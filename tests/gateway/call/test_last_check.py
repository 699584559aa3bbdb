"""A stop that comes after a call was admitted, and before its body leaves, keeps it from the server.

Each test stops the run at the last moment, from inside the transport. The call's task is cancelled then, but
only hears of that at its next wait, so nothing but the check keeps the body back.
"""

import asyncio
import json
import sys

import pytest

from curfew.api.codes import Reason
from curfew.gateway.mcp.upstreams.stdio_links import PipeLink
from curfew.gateway.network import _GatedBody
from tests.support.client import ending_of, has
from tests.support.inline import inline_gateway
from tests.support.manifests import ROOT


@pytest.fixture
def stop_before(monkeypatch):
    def arm(calls, owner, method):
        original = getattr(owner, method)

        async def stopping(*args):
            calls.stop(Reason.STOP_REQUESTED, "just in time")
            await original(*args)

        monkeypatch.setattr(owner, method, stopping)

    return arm


def speak_sse(server):
    def listen(stream):
        stream.write(b"event: endpoint\ndata: /mcp\n\n")
        server.habits["initialize"] = lambda request: (
            stream.send(id=request.id, result={}),
            request.respond(status=202),
        )

    server.habits["GET"] = listen


@pytest.mark.parametrize("transport", ["StreamableHTTP", "SSE"])
async def test_over_http(tmp_path, server, stop_before, transport):
    speak_sse(server)
    async with inline_gateway(tmp_path, toolServers=[server.entry(http={"transport": transport})]) as (calls, agent):
        stop_before(calls, _GatedBody, "write_with_length")
        assert has(ending_of(await agent.call()), reason="StopRequested", work="NotStarted")
        await asyncio.sleep(0.2)
    assert not server.all("tools/call")


async def test_over_stdio(tmp_path, stop_before):
    command = [sys.executable, "-S", str(ROOT / "tests/support/stdio_server.py"), str(tmp_path / "heard")]
    server = {"name": "tools", "stdio": {"command": command}}
    async with inline_gateway(tmp_path, toolServers=[server]) as (calls, agent):
        await agent.call("pid")
        stop_before(calls, PipeLink, "send")
        assert has(ending_of(await agent.call("order")), reason="StopRequested", work="NotStarted")
        await asyncio.sleep(0.2)
    assert "order" not in (tmp_path / "heard").read_text()


async def test_to_a_model_provider(tmp_path, server, stop_before):
    provider = {"name": "llm", "api": "OpenAI", "url": server.url}
    async with inline_gateway(tmp_path, toolServers=[server.entry()], modelProviders=[provider]) as (calls, agent):
        stop_before(calls, _GatedBody, "write_with_length")
        agent.url = agent.url.replace("mcp/tools", "models/llm/v1/chat/completions")
        answer = await agent.http("POST", json.dumps({"model": "gpt-4o", "messages": []}))
        assert answer["error"]["code"] == "StopRequested"
        await asyncio.sleep(0.2)
    assert not [request for request in server.heard if "model" in request.message]
