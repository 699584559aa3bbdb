import json

import pytest
from mcp import Client

from tests.support.client import has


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
