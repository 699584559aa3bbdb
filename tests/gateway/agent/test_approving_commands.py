"""The agent's own tools, where they need approval."""

import asyncio
import json
import signal

from tests.gateway.agent.test_model_traffic import talk as talk
from tests.support.approvals import answers, waiting
from tests.support.client import has
from tests.support.provider import Use

TOOLS = [{"name": "Bash(touch *)", "approval": "Required"}, {"name": "Write", "approval": "Required"}]


def beside(work, *words, **named):
    return asyncio.create_task(asyncio.to_thread(work, *words, **named))


async def test_a_line_waits_if_any_of_its_entries_says_so_and_a_denial_is_read_by_the_model(preset, tmp_path):
    gateway, agent = await preset(tools=[{"name": "Bash(cd *)", "maxCalls": 9}, *TOOLS])
    touch = beside(agent.bash, line := f"cd {tmp_path} && touch made")
    [command] = await waiting(gateway)
    write = beside(agent.use, "Write", file_path="a")
    [_, other] = await waiting(gateway, 2)
    assert has(command, server="@agent", tool="Bash") and json.loads(command["arguments"]) == {"command": line}
    assert await beside(agent.bash, "echo free") == "free\n" and not (tmp_path / "made").exists()

    gateway.annotate(answers(command, denied=[other], reason="not that file"))

    assert await touch == "" and (tmp_path / "made").exists()
    assert "a person denied it: not that file" in await write


async def test_a_command_whose_hook_was_killed_does_not_run_not_even_on_anothers_ticket(preset, tmp_path):
    gateway, agent = await preset(tools=TOOLS)
    line, (host, port) = f"touch {tmp_path}/made", gateway.address.split(":")

    async def killed_hook(how):
        use = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": how.name}
        hook = await asyncio.create_subprocess_exec(
            *("bash", "-p", gateway.folder / "home/agent/hook", host, port, "/agent/hooks/PreToolUse", "2"),
            stdin=asyncio.subprocess.PIPE,
        )
        hook.stdin.write(json.dumps(use | {"tool_input": {"command": line}}).encode())
        hook.stdin.close()
        await waiting(gateway)
        hook.send_signal(how)
        await waiting(gateway, 0)
        return await hook.wait()

    assert await killed_hook(signal.SIGTERM) == 2, "which denies the tool"
    await killed_hook(signal.SIGKILL)
    assert "no hook let this one pass" in agent.start(line).communicate()[0]
    assert not agent.ask("Bash", command="echo due")["denial"]
    assert "was not run" in agent.start(line).communicate()[0]
    assert agent.start("echo due").communicate()[0] == "due\n" and not (tmp_path / "made").exists()


async def test_a_run_whose_hooks_are_off_is_stopped_since_no_tool_could_wait(preset, talk):
    gateway, _ = await preset(tools=TOOLS, spec=talk.spec)
    assert not await talk.turn(gateway, Use("Write", {"file_path": "a"})), "the agent never hears of the tool"
    assert has(cause := (await gateway.state())["cause"], reason="GatewayBypassed")
    assert "no tool can wait for approval" in cause["message"]


async def test_where_every_command_needs_approval_so_does_one_that_another_tool_runs(preset):
    _, agent = await preset(tools=[{"name": "Bash", "approval": "Required", "approvalTimeout": "10ms"}])
    assert "nobody answered within 10ms" in agent.ask("Monitor", command="true")["denial"]
