from pathlib import Path

from tests.support.client import has


async def test_a_commands_count_is_its_own_and_outlasts_a_restart_and_the_shells_holds_too(preset):
    tools = [{"name": "Bash(echo deploy *)", "maxCalls": 1}, {"name": "Bash", "maxCalls": 3}]
    gateway, agent = await preset(tools=tools)
    assert agent.bash("echo deploy") == "deploy\n"
    await gateway.restart()

    refusal = agent.bash("true && echo deploy again")
    assert "the maxCalls of Bash(echo deploy *) is 1" in refusal and "Do not call this tool" not in refusal
    assert [agent.bash("echo other") for _ in range(2)] == ["other\n"] * 2
    assert "its maxCalls is 3" in agent.bash("echo other")


async def test_a_command_has_the_shells_clocks_unless_its_entry_writes_others(preset):
    tools = [
        {"name": "Bash", "timeout": "2m"},
        {"name": "Bash(echo *)", "timeout": "20m"},
        {"name": "Bash(true)", "costPerCallUSD": 1},
    ]
    gateway, agent = await preset(timeout="1m", tools=tools)
    agent.bash("true")
    agent.bash("true; echo tests")

    assert has(await gateway.line(event="call.started", call=1), timeoutMs=120_000, feeUSD=1)
    assert has(await gateway.line(event="call.started", call=2), timeoutMs=1_200_000, feeUSD=1)
    assert int(agent.env["BASH_MAX_TIMEOUT_MS"]) > 1_200_000


async def test_only_a_run_with_such_entries_loads_the_parser(preset):
    for tools in [], [{"name": "Bash(git push *)", "maxCalls": 0}]:
        gateway, agent = await preset(budget={"maxRepeats": 5}, tools=tools)
        agent.bash("true")
        assert ("tree_sitter" in Path(f"/proc/{gateway.process.pid}/maps").read_text()) is bool(tools)
