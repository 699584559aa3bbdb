import json

import pytest
from mcp import Client

from tests.support.client import MODERN, has


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_an_agent_reads_its_budget_and_reports_for_free(run, server, mode):
    gateway, agent = await run(budget={"toolCalls": 5})
    server.answer_at_once()
    await agent.call()

    async with Client(gateway.url("curfew"), mode=mode) as curfew:
        assert [tool.name for tool in (await curfew.list_tools()).tools] == [
            "run_status",
            "call_status",
            "report_result",
        ]
        status = (await curfew.call_tool("run_status")).structured_content
        assert has(status, run="test", budget={"toolCalls": 5}, remaining={"toolCalls": 4}, wrappingUp=False)
        assert 0 < status["timeLeftMs"] <= 600_000

        assert (await curfew.call_tool("call_status", {"call": 99})).is_error
        assert "achieved" in (await curfew.call_tool("report_result", {"summary": "?"})).content[0].text
        await curfew.call_tool("report_result", {"achieved": False, "summary": "No\x1b[0m\ndata. " + "é" * 5000})

    await gateway.restart()
    state = await gateway.state()
    assert state["usage"]["toolCalls"] == 1
    assert state["report"]["achieved"] is False
    assert state["report"]["summary"].startswith("No\\x1b[0m data. éé")
    assert len(json.dumps(state["report"], ensure_ascii=False).encode()) <= 1024


async def test_headers_that_disagree_with_the_body_are_refused(start_gateway, connect):
    agent = await connect((await start_gateway()).url("curfew"), MODERN)
    version, header = "io.modelcontextprotocol/protocolVersion", "MCP-Protocol-Version"

    def call(revision=MODERN, **headers):
        meta = {version: revision, "io.modelcontextprotocol/clientCapabilities": {}} if revision else {}
        headers = {"Mcp-Method": "tools/call", "Mcp-Name": "run_status"} | headers
        return agent.send(headers, id=1, method="tools/call", params={"name": "run_status", "_meta": meta})

    assert "result" in await call(**{"Mcp-Name": "=?base64?cnVuX3N0YXR1cw==?="})
    for pending, code in [
        (call(**{"Mcp-Method": "tools/list"}), -32020),
        (call(**{"Mcp-Name": "report_result"}), -32020),
        (call(**{header: "2025-11-25"}), -32020),
        (call("2099-01-01"), -32020),
        (call(None), -32602),
        (call("2099-01-01", **{header: "2099-01-01"}), -32022),
        (call(None, **{header: "1900-01-01"}), -32022),
    ]:
        assert ((await pending)["error"]["code"], (await pending)["id"], pending.status) == (code, 1, 400)
