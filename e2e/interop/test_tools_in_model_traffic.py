"""Agents with no hooks: their own tools are read from the model traffic, and those of the run's servers are not."""

import json
from pathlib import Path

import pytest

from e2e.interop import toolchains
from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, OPENCODE, PROMPT, Run, model_provider
from e2e.interop.orders import ORDERS, TOOLS_PORT, orders
from tests.support.provider import ScriptedProvider, Turn, Use

FRAMEWORKS = Path(__file__).parent / "frameworks"


async def tool_calls(run, command, provider, api):
    spec = {"agent": {}, "toolServers": [ORDERS], "modelProviders": [model_provider(api)]}
    async with run.started(command, provider, spec, {TOOLS_PORT: orders}):
        pass
    assert run.exit_code == 0, run.stderr
    calls = run.ledger(event="call.ended", method="tools/call")
    assert run.status["usage"]["toolCalls"] == len(calls)
    return sorted((call["server"], call["tool"], call["outcome"]) for call in calls)


@pytest.mark.parametrize(("script", "pins"), [("langgraph_tools.py", "mcp1"), ("agents_sdk_tools.py", "mcp2")])
async def test_a_frameworks_function_tools_count_once_streamed_or_not(tmp_path, script, pins):
    add = Use("add", {"a": 20, "b": 22})
    task = [Turn(uses=[add, Use("place", {"seconds": 0})]), Turn(uses=[add]), Turn("Done.")]
    provider = ScriptedProvider({PROMPT: task * 2})

    calls = await tool_calls(Run(tmp_path), [toolchains.python(pins), FRAMEWORKS / script, PROMPT], provider, "OpenAI")

    assert [bool(seen.body.get("stream")) for seen in provider.requests] == [False] * 3 + [True] * 3
    assert provider.results == ["42", "the order is placed", "42"] * 2
    assert calls == [("@agent", "add", "Completed")] * 4 + [("my-orders", "place", "Completed")] * 2


async def test_opencodes_own_tools_count_once(tmp_path):
    uses = [OPENCODE.shell("echo hello"), Use("my-orders_place", {"seconds": 0}), Use("read", {"filePath": "missing"})]
    provider = ScriptedProvider({PROMPT: [Turn(uses=uses)]})
    run = Run(tmp_path)
    servers = {"mcp": {"my-orders": {"type": "remote", "url": "{env:CURFEW_MCP_MY_ORDERS_URL}"}}}
    (run.project / "opencode.json").write_text(json.dumps(servers))

    calls = await tool_calls(run, OPENCODE.by_hand, provider, OPENCODE.api)

    assert provider.results[:2] == ["hello\n", "the order is placed"]
    assert calls == [
        ("@agent", "bash", "Completed"),
        ("@agent", "read", "ToolError"),
        ("my-orders", "place", "Completed"),
    ]


@pytest.mark.parametrize(
    ("agent", "flags"), [(CLAUDE_CODE, ["--bare"]), (CODEX, ["--disable", "hooks"])], ids=["ClaudeCode", "Codex"]
)
async def test_a_preset_whose_hooks_are_turned_off_says_so_and_still_counts(tmp_path, agent, flags):
    provider = ScriptedProvider({PROMPT: [Turn(uses=[agent.shell(f"touch {number}")]) for number in range(9)]})
    spec = {"agent": {"preset": agent.name}, "modelProviders": [model_provider(agent.api)]}
    run = Run(tmp_path)

    await run.to_its_end([*agent.command, *flags], provider, spec | {"budget": {"toolCalls": 2, "gracePeriod": "2s"}})

    assert f"the hooks of the preset {agent} do not work" in run.stderr
    assert "HooksNotCalled" in [warning["reason"] for warning in run.status["warnings"]]
    assert (run.status["reason"], run.status["usage"]["toolCalls"]) == ("ToolCallsExhausted", 3)
    assert len(provider.requests) == 3
